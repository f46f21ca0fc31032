//! Finding a card from a URL.

use a2akit::prelude::*;
use a2akit_tests::*;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use serde_json::json;

/// A site with a card at each of these paths. A card's name is its path.
async fn site(paths: &'static [&'static str]) -> FakeAgent {
    FakeAgent::start(move |request, _| match request.uri.path() {
        "/moved.json" => Redirect::permanent("/cards/a.json").into_response(),
        "/page/.well-known/agent-card.json" => "<html>".into_response(),
        path if paths.contains(&path) => {
            axum::Json(json!({"name": path, "url": "https://a.example"})).into_response()
        }
        _ => StatusCode::NOT_FOUND.into_response(),
    })
    .await
}

async fn found(site: &FakeAgent, path: &str) -> Result<String, A2AError> {
    let resolver = UrlAgentCardResolver::new(format!("{}{path}", site.url()))?;
    Ok(resolver.fetch(&Default::default()).await?.into_card().name)
}

#[tokio::test]
async fn the_base_path_comes_first_then_the_older_name_then_the_root() {
    const ROOT: &str = "/.well-known/agent-card.json";
    let site = site(&[
        ROOT,
        "/new/.well-known/agent-card.json",
        "/old/.well-known/agent.json",
        "/cards/a.json",
    ])
    .await;
    for (given, expected) in [
        ("", ROOT),
        ("/new/", "/new/.well-known/agent-card.json"),
        ("/old", "/old/.well-known/agent.json"),
        ("/a2a", ROOT),
        ("/cards/a.json", "/cards/a.json"),
        ("/moved.json", "/cards/a.json"),
    ] {
        assert_eq!(found(&site, given).await.unwrap(), expected);
    }
    assert_eq!(found(&site, "/cards/b.json").await.unwrap_err().kind(), ErrorKind::AgentNotFound);
}

#[tokio::test]
async fn each_failure_names_its_cause_and_no_secret() {
    let site = site(&[]).await;
    let (refusing, _socket) = refusing_url();
    for (url, kind, cause) in [
        (
            format!("{}/none?key=s3cret", site.url()),
            ErrorKind::AgentNotFound,
            "/none/.well-known/agent-card.json",
        ),
        (format!("{}/page", site.url()), ErrorKind::InvalidCard, "line 1 column 1"),
        (refusing.replace("//", "//me:s3cret@"), ErrorKind::Unreachable, "refused"),
        ("localhost:8080".to_owned(), ErrorKind::InvalidConfig, "http://localhost:8080"),
    ] {
        let error = A2AClient::connect(url).await.unwrap_err();
        assert_eq!(error.kind(), kind);
        assert!(
            error.to_string().contains(cause) && !format!("{error:?}").contains("s3cret"),
            "{error:?}"
        );
    }
}

#[tokio::test]
async fn a_card_may_have_4_mib_and_be_behind_five_redirects() {
    let site = FakeAgent::start(|request, _| {
        let numbers = request.uri.path().split(['/', '.']).filter_map(|it| it.parse().ok());
        let [hops, bytes]: [usize; 2] = numbers.collect::<Vec<_>>().try_into().unwrap();
        if hops > 0 {
            return Redirect::temporary(&format!("/{}/{bytes}.json", hops - 1)).into_response();
        }
        let card = json!({"name": "Large", "url": "https://a.example"}).to_string();
        (" ".repeat(bytes - card.len()) + &card).into_response()
    })
    .await;
    assert_eq!(found(&site, "/5/4194304.json").await.unwrap(), "Large");
    for (path, limit) in [("/6/100.json", "5 redirects"), ("/0/4194305.json", "4194304 bytes")] {
        let error = found(&site, path).await.unwrap_err();
        assert!(error.message().contains(limit), "{error}");
    }
}

#[tokio::test]
async fn a_card_behind_a_temporary_redirect_is_not_kept_past_it() {
    let site = FakeAgent::start(|request, earlier| match request.uri.path() {
        "/card.json" => Redirect::temporary(&format!("/v{}", earlier / 4)).into_response(),
        _ if request.headers.contains_key("if-none-match") => {
            StatusCode::NOT_MODIFIED.into_response()
        }
        path => {
            let card = axum::Json(json!({"name": path, "url": "https://a.example"}));
            ([("cache-control", "max-age=86400"), ("etag", "\"1\"")], card).into_response()
        }
    })
    .await;
    let resolver = UrlAgentCardResolver::new(format!("{}/card.json", site.url())).unwrap();
    for name in ["/v0", "/v0", "/v1"] {
        assert_eq!(resolver.fetch(&Default::default()).await.unwrap().card().name, name);
    }
    assert_eq!(site.received()[3].headers["if-none-match"], "\"1\"");
}
