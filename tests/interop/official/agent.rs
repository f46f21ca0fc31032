use std::sync::Arc;

use a2a::{AgentCard, AgentInterface};
use a2a_server::StaticAgentCard;
use a2akit::protocol::{GRPC, JSON_RPC, REST};
use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::scripts::{Events, Turn};
use crate::caller::TOKEN;

struct Scripted;

/// The SDK's gRPC crate is built on an older release of its server, which has traits of its own.
macro_rules! handler {
    ($name:ident, $server:ident) => {
        impl $server::AgentExecutor for Scripted {
            fn execute(&self, context: $server::ExecutorContext) -> Events {
                let (task_id, context_id) = context.task_info();
                let question = context.stored_task.and_then(|task| task.status.message);
                Turn { task_id, context_id }.execute(context.message.unwrap(), question.is_some())
            }

            fn cancel(&self, context: $server::ExecutorContext) -> Events {
                Turn { task_id: context.task_id, context_id: context.context_id }.cancel()
            }
        }

        fn $name(card: &AgentCard) -> Arc<$server::DefaultRequestHandler> {
            let store = $server::InMemoryTaskStore::new();
            let handler = $server::DefaultRequestHandler::new(Scripted, store);
            Arc::new(handler.with_capabilities(card.capabilities.clone()))
        }
    };
}

handler!(http_handler, a2a_server);
handler!(grpc_handler, a2a_grpc_server);

/// Starts the agent. It gives its URL, and what keeps it running.
pub async fn agent() -> (String, JoinSet<std::io::Result<()>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let card = card(&url);
    let handler = http_handler(&card);
    let grpc = a2a_grpc::GrpcHandler::new(grpc_handler(&card));
    let grpc = a2a_grpc_pb::proto::a2a_service_server::A2aServiceServer::new(grpc);
    let app = Router::new()
        .nest("/rpc", a2a_server::jsonrpc::jsonrpc_router(handler.clone()))
        .nest("/rest", a2a_server::rest::rest_router(handler))
        .route_service("/lf.a2a.v1.A2AService/{method}", grpc)
        .layer(from_fn(check_token))
        .merge(a2a_server::agent_card::agent_card_router(Arc::new(StaticAgentCard::new(card))));
    let mut running = JoinSet::new();
    running.spawn(axum::serve(listener, app).into_future());
    (url, running)
}

fn card(url: &str) -> AgentCard {
    let mut card: Value = serde_json::from_str(include_str!("../card.json")).unwrap();
    card["supportedInterfaces"] = json!([
        AgentInterface::new(format!("{url}/rpc"), JSON_RPC),
        AgentInterface::new(format!("{url}/rest"), REST),
        AgentInterface::new(url, GRPC),
    ]);
    super::convert(card)
}

async fn check_token(request: Request, next: Next) -> Response {
    match request.headers().get(header::AUTHORIZATION) {
        Some(given) if *given == format!("Bearer {TOKEN}") => next.run(request).await,
        _ => StatusCode::UNAUTHORIZED.into_response(),
    }
}
