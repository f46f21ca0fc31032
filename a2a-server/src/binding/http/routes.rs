//! Which agent and which binding a request's path is for.

use std::net::SocketAddr;
use std::sync::Arc;

use a2akit_core::protocol::{CARD_PATH, OLD_CARD_PATH};
use axum::Router;
use axum::extract::{ConnectInfo, Request};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use http::header::ALLOW;
use http::{Method, StatusCode};

use super::exchange::{Exchange, Site};
use super::{card, json_rpc, rest};
use crate::card::RPC_PATH;
use crate::endpoint::Endpoint;

/// An agent, and what a request asks of it.
pub(crate) struct Route {
    agent: Arc<Endpoint>,
    resource: Resource,
}

enum Resource {
    JsonRpc,
    /// The operation's own path is the last `length` bytes of the request's.
    Rest {
        length: usize,
    },
    #[cfg(feature = "grpc")]
    Grpc,
    Card,
    /// The path is known, and takes only these methods.
    WrongMethod(&'static str),
}

impl Resource {
    /// `path` is what follows the agent's base URL.
    fn find(method: &Method, path: &str) -> Option<Self> {
        let is_post = method == Method::POST;
        let below_rpc = path.strip_prefix(RPC_PATH);
        match below_rpc {
            Some("" | "/") if is_post => return Some(Self::JsonRpc),
            Some("" | "/") => return Some(Self::WrongMethod("POST")),
            // Some frameworks post to the base URL, whatever the card says.
            None if is_post && matches!(path, "" | "/") => return Some(Self::JsonRpc),
            _ => {}
        }
        // People give a client the endpoint's URL as often as the agent's.
        if [CARD_PATH, OLD_CARD_PATH].contains(&below_rpc.unwrap_or(path)) {
            let is_read = method == Method::GET || method == Method::HEAD;
            return Some(if is_read { Self::Card } else { Self::WrongMethod("GET,HEAD") });
        }
        #[cfg(feature = "grpc")]
        if path.starts_with(a2akit_core::grpc::SERVICE_PATH) {
            return Some(if is_post { Self::Grpc } else { Self::WrongMethod("POST") });
        }
        let operation = below_rpc.filter(|operation| operation.starts_with('/'))?;
        Some(Self::Rest { length: operation.len() })
    }
}

impl Route {
    /// Gives `None` for a path that is no agent's.
    pub(crate) fn find(site: &Site, method: &Method, path: &str) -> Option<Self> {
        let (agent, rest) = site.agents.at_path(path);
        Some(Self { resource: Resource::find(method, rest)?, agent })
    }

    /// The card, for a `GET` of an agent's base URL.
    pub(crate) fn card_at_base(site: &Site, method: &Method, path: &str) -> Option<Self> {
        let (agent, rest) = site.agents.at_path(path);
        let is_base = method == Method::GET && matches!(rest, "" | "/");
        is_base.then_some(Self { agent, resource: Resource::Card })
    }

    pub(crate) fn respond(
        self,
        site: Arc<Site>,
        request: Request,
        peer_address: Option<SocketAddr>,
    ) -> BoxFuture<'static, Response> {
        let (parts, body) = request.into_parts();
        let is_head = parts.method == Method::HEAD;
        let exchange = Exchange::new(site, self.agent, parts, peer_address);
        let response = match self.resource {
            Resource::JsonRpc => json_rpc::respond(exchange, body).boxed(),
            Resource::Rest { length } => rest::respond(exchange, body, length).boxed(),
            #[cfg(feature = "grpc")]
            Resource::Grpc => super::grpc::respond(exchange, body).boxed(),
            Resource::Card => ready(card::respond(&exchange)).boxed(),
            Resource::WrongMethod(allowed) => {
                ready((StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, allowed)]).into_response()).boxed()
            }
        };
        if is_head { response.map(without_body).boxed() } else { response }
    }
}

fn without_body(response: Response) -> Response {
    use axum::body::HttpBody;

    let (mut parts, body) = response.into_parts();
    let length = body.size_hint().exact();
    parts.headers.extend(length.map(|length| (http::header::CONTENT_LENGTH, length.into())));
    Response::from_parts(parts, axum::body::Body::empty())
}

/// The routes of the agents that the site has now, to merge into an application.
///
/// `/` is left out, as a route there would take the application's own front page from its fallback.
pub(crate) fn fixed_routes(site: &Arc<Site>) -> Router {
    let served = site.clone();
    let respond = move |request: Request| {
        let peer_address = request.extensions().get().map(|ConnectInfo(address)| *address);
        match Route::find(&served, request.method(), request.uri().path()) {
            Some(route) => route.respond(served.clone(), request, peer_address),
            None => ready(StatusCode::NOT_FOUND.into_response()).boxed(),
        }
    };
    let mut router = Router::new();
    for agent in site.agents.all() {
        let base = agent.name.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
        let rpc = format!("{base}{RPC_PATH}");
        for url in [&base, &rpc] {
            for card in [CARD_PATH, OLD_CARD_PATH] {
                router = router.route(&format!("{url}{card}"), get(respond.clone()));
            }
            if !url.is_empty() {
                router = router.route(url, post(respond.clone()));
                router = router.route(&format!("{url}/"), post(respond.clone()));
            }
        }
        router = router.route(&format!("{rpc}/{{*operation}}"), any(respond.clone()));
    }
    // A gRPC call has no room for a prefix, and names its agent by tenant.
    #[cfg(feature = "grpc")]
    let router =
        router.route(&format!("{}{{operation}}", a2akit_core::grpc::SERVICE_PATH), post(respond));
    router
}
