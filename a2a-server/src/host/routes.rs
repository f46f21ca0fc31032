//! All that a server answers on HTTP: its agents, its probes and metrics, and its author's routes.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::StatusCode;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tower_http::cors::CorsLayer;

use super::{Host, probes};
use crate::binding::http::{Route, Site, fixed_routes, plain_error};

/// What a server serves beside its agents.
#[derive(Default)]
pub(crate) struct Extras {
    /// The route `/metrics`, or no route.
    pub(crate) metrics: Router,
    /// The routes that the server's author has added.
    pub(crate) own: Option<Router>,
    pub(crate) cors: Option<CorsLayer>,
}

/// Answers the requests of a server's own listener.
pub(super) struct Routes {
    site: Arc<Site>,
    has_cors: bool,
    /// Answers every request. Without CORS, an agent's go past it, since it costs several
    /// allocations for each.
    router: TowerToHyperService<Router>,
}

impl Routes {
    pub(super) fn new(host: &Arc<Host>, extras: Extras) -> Self {
        let site = host.site.clone();
        let others = probes::routes(host.clone()).merge(extras.metrics);
        let others = match extras.own {
            Some(own) => others.fallback_service(with_host_check(own, &site)),
            None => others,
        };
        let router = others.layer(from_fn_with_state(site.clone(), agents_first));
        let has_cors = extras.cors.is_some();
        let router = match extras.cors {
            Some(cors) => Router::new().fallback_service(router).layer(cors),
            None => router,
        };
        Self { site, has_cors, router: TowerToHyperService::new(router) }
    }

    pub(super) fn respond(
        &self,
        mut request: Request,
        peer_address: SocketAddr,
    ) -> BoxFuture<'static, Response> {
        if !self.has_cors
            && let Some(route) = Route::find(&self.site, request.method(), request.uri().path())
        {
            return route.respond(self.site.clone(), request, Some(peer_address));
        }
        request.extensions_mut().insert(ConnectInfo(peer_address));
        let response = self.router.call(request);
        response.map(|Ok(response): Result<_, Infallible>| response).boxed()
    }
}

/// Gives an agent its requests. A `GET` of its base URL gives the card, if no other route wants it.
async fn agents_first(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let peer_address = request.extensions().get().map(|ConnectInfo(address)| *address);
    let (method, path) = (request.method(), request.uri().path());
    if let Some(route) = Route::find(&site, method, path) {
        return route.respond(site, request, peer_address).await;
    }
    let Some(card) = Route::card_at_base(&site, method, path) else {
        return next.run(request).await;
    };
    let (parts, body) = request.into_parts();
    let response = next.run(Request::from_parts(parts.clone(), body)).await;
    if response.status() != StatusCode::NOT_FOUND {
        return response;
    }
    card.respond(site, Request::from_parts(parts, Default::default()), peer_address).await
}

/// Keeps web pages away from these routes, as they are kept from the agents.
fn with_host_check(routes: Router, site: &Arc<Site>) -> Router {
    async fn check(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
        let (parts, body) = request.into_parts();
        match site.reach.check(&parts) {
            Ok(()) => next.run(Request::from_parts(parts, body)).await,
            Err(refusal) => plain_error(&refusal),
        }
    }
    routes.layer(from_fn_with_state(site.clone(), check))
}

/// The routes for an application that has a listener, and so probes, of its own.
pub(crate) fn application_router(site: &Arc<Site>, extras: Extras) -> Router {
    let router = fixed_routes(site).merge(extras.metrics);
    match extras.cors {
        Some(cors) => router.route_layer(cors),
        None => router,
    }
}
