//! The gateway's agents as MCP tools, over HTTP and over standard input and output.
//!
//! `tools` lists them, `call` runs one, and `content` turns an answer into MCP's content. Calls go
//! through the [`Gateway`], so its rules for callers, ids and addresses hold here too.

mod call;
mod content;
mod tools;

use std::sync::Arc;

use a2akit_server::Caller;
use axum::Router;
use axum::http::request::Parts;
use futures::StreamExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ErrorData, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{RoleServer, ServerHandler, ServiceExt};
use tokio_util::sync::CancellationToken;

use crate::gateway::Gateway;

/// The route `/mcp`. It must be [guarded](Gateway::guard), which also tells it who calls.
pub(crate) fn routes(gateway: Arc<Gateway>) -> Router {
    // The gateway's server checks `Host`.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts();
    let sessions = Arc::new(LocalSessionManager::default());
    let service =
        StreamableHttpService::new(move || Ok(McpServer::new(gateway.clone())), sessions, config);
    Router::new().route_service("/mcp", service)
}

/// Serves one anonymous client, until it closes standard input.
pub(crate) async fn serve_stdio(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    McpServer::new(gateway).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

/// Serves one session, or one request in the revisions that have none.
struct McpServer {
    gateway: Arc<Gateway>,
    session_end: CancellationToken,
}

impl McpServer {
    fn new(gateway: Arc<Gateway>) -> Self {
        Self { gateway, session_end: CancellationToken::new() }
    }
}

impl Drop for McpServer {
    fn drop(&mut self) {
        self.session_end.cancel();
    }
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        let capabilities =
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build();
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("a2actl", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _request: Option<PaginatedRequestParams>,
        _context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::all(self.gateway.directory())))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let http_request = context.extensions.get::<Parts>();
        let caller = http_request.and_then(|parts| parts.extensions.get::<Caller>()).cloned();
        call::run(&self.gateway, caller.unwrap_or_default(), request, &context).await
    }

    /// Before revision 2026-07-28, a client is told of changes without asking.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = tools::changes(self.gateway.directory());
        tokio::spawn(self.session_end.clone().run_until_cancelled_owned(async move {
            while changes.next().await.is_some() {
                _ = context.peer.notify_tool_list_changed().await;
            }
        }));
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = tools::changes(self.gateway.directory());
        loop {
            tokio::select! {
                () = context.cancelled() => return Ok(()),
                _ = changes.next() => {
                    _ = context.sink().notify_tool_list_changed().await;
                }
            }
        }
    }
}
