//! What a server answers on HTTP beside its bindings' own paths: the base URL, CORS and further routes.

use a2akit::prelude::*;
use a2akit::{BearerTokens, json};
use a2akit_tests::*;
use axum::Router;
use axum::routing::get;
use reqwest::Method;

const PAGE: &str = "https://app.example";

fn named(name: &str) -> A2AServer {
    A2AServer::new(executor_fn(scripted::execute), AgentCard::new(name, "", "1"))
}

#[tokio::test]
async fn the_base_url_takes_json_rpc_and_gives_the_card() {
    let server = start(named("Main").mount("sales/east", named("East"))).await;
    let raw = Raw::new(server.url());
    for path in ["/", "/a2a/", "/sales/east", "/sales/east/", "/sales/east/a2a/"] {
        let request = raw.request(Method::POST, path).header("A2A-Version", "1.0");
        let reply = Raw::reply(request.json(&envelope("SendMessage", user_message("echo")))).await;
        assert_eq!(reply["result"]["message"]["parts"][0]["text"], "echo", "{path}");
    }
    for (path, name) in [("/", "Main"), ("/sales/east/", "East")] {
        assert_eq!(Raw::reply(raw.request(Method::GET, path)).await["name"], name);
    }
    for (path, status) in [("/sales", 404), ("/sales/eastern", 404), ("/a2ab", 404), ("/a2a", 405)]
    {
        assert_eq!(raw.probe(path).await, status, "{path}");
    }
}

#[tokio::test]
async fn a_refused_stream_of_0_3_gets_its_error_as_an_event() {
    let (usual, new_only) = (start(named("A")).await, start(named("B").without_v0_3()).await);
    let message = |task_id: Option<&str>| {
        let parts = json!([{"kind": "text", "text": "task"}]);
        json!({"message": {"messageId": "m", "role": "user", "taskId": task_id, "parts": parts}})
    };
    for (server, method, params, code) in [
        (&usual, "message/stream", message(Some("missing")), -32001),
        (&usual, "message/stream", json!({"message": 5}), -32602),
        (&usual, "tasks/resubscribe", json!({"id": "missing"}), -32001),
        (&new_only, "message/stream", message(None), -32009),
    ] {
        let request = Raw::new(server.url()).request(Method::POST, "/a2a");
        let response = request.json(&envelope(method, params)).send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let text = response.text().await.unwrap();
        let event = text.strip_prefix("data: ").unwrap().strip_suffix("\n\n").unwrap();
        let reply: serde_json::Value = event.parse().unwrap();
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&json!(1), &json!(code)), "{text}");
    }
}

/// Serves a router as an application would, and gives its URL.
async fn serve(application: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, application).await });
    url
}

#[tokio::test]
async fn only_pages_of_the_named_origins_may_read_replies() {
    let settings = || {
        let tokens = BearerTokens::new([("ann", "secret")]);
        named("Main")
            .authenticator(tokens)
            .cors(["HTTPS://App.Example:443/", "http://localhost:5173"])
    };
    let server = start(settings()).await;
    for url in [server.url(), serve(settings().router().unwrap()).await] {
        let raw = Raw::new(url);
        let send = || raw.post(envelope("SendStreamingMessage", user_message("task")));
        let preflight = || {
            raw.request(Method::OPTIONS, "/a2a")
                .header("Access-Control-Request-Method", "POST")
                .header("Access-Control-Request-Headers", "a2a-version,authorization,content-type")
        };
        for origin in [PAGE, "https://app.example.evil.example", "http://app.example", "null"] {
            for (request, status) in [
                (preflight(), 200),
                (raw.card(), 200),
                (send(), 401),
                (send().bearer_auth("secret"), 200),
            ] {
                let response = request.header("Origin", origin).send().await.unwrap();
                let headers = response.headers();
                assert_eq!(response.status(), status);
                let allowed = headers.get("access-control-allow-origin");
                assert_eq!(
                    allowed.map(|it| it.to_str().unwrap()),
                    (origin == PAGE).then_some(PAGE)
                );
                assert!(!headers.contains_key("access-control-allow-credentials"));
            }
        }
        let answer = preflight().header("Origin", PAGE).send().await.unwrap();
        assert!(
            format!("{:?}", answer.headers()["access-control-allow-headers"])
                .contains("a2a-version")
        );
        let refusal = send().header("Origin", PAGE).send().await.unwrap();
        assert!(
            format!("{:?}", refusal.headers()["access-control-expose-headers"])
                .contains("retry-after")
        );
    }
}

#[tokio::test]
async fn an_origin_that_no_browser_would_send_is_an_error_at_start() {
    for origin in ["*", "app.example", "https://*.example", "https://app.example/chat", "null"] {
        let error = named("Main").cors([origin]).start("127.0.0.1:0").await.unwrap_err();
        assert!(error.message().contains("must be like https://app.example"), "{origin}: {error}");
    }
}

#[tokio::test]
async fn further_routes_share_the_port_and_its_check_of_the_host() {
    let pages =
        Router::new().route("/", get(async || "\"home\"")).route("/about", get(async || "1"));
    let server = start(named("Main").routes(pages)).await;
    let raw = Raw::new(server.url());
    assert_eq!(Raw::reply(raw.request(Method::GET, "/")).await, "home");
    assert_eq!(
        [raw.probe("/about").await, raw.probe("/readyz").await, raw.probe("/x").await],
        [200, 200, 404]
    );
    let rebound = raw.request(Method::GET, "/about").header("Host", "rebound.example");
    assert_eq!(rebound.send().await.unwrap().status(), 403);
    A2AClient::connect(server.url()).await.unwrap().ask("task").await.unwrap();
}

#[tokio::test]
async fn a_router_leaves_the_front_page_to_its_application() {
    let application = named("Main").router().unwrap().fallback(async || "\"home\"");
    let raw = Raw::new(serve(application).await);
    assert_eq!(Raw::reply(raw.request(Method::GET, "/")).await, "home");
}
