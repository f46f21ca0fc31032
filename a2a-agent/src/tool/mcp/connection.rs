//! One connection to an MCP server, in revision 2026-07-28 or in one with the `initialize` handshake.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use a2akit_core::Metadata;
use anyhow::{Context, Result, bail};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, CancelledNotificationParam,
    ClientRequest, ErrorCode, ProgressNotificationParam, RequestId, ServerResult,
    SubscriptionFilter,
};
use rmcp::service::{
    ClientLifecycleMode, ClientServiceExt, NotificationContext, PeerRequestOptions, RunningService,
};
use rmcp::transport::IntoTransport;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use tokio::process::Child;
use tokio::sync::broadcast;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{ToolContext, ToolError, clip};

/// How long a child may take to end by itself once its input is closed.
const EXIT_GRACE: Duration = Duration::from_secs(3);
const PROGRESS_BACKLOG: usize = 64;
const PROGRESS_BYTES: usize = 4 << 10;
/// How often a server may answer one call by asking for it again.
const MAX_ROUNDS: usize = 8;

pub(super) struct Connection {
    service: RunningService<RoleClient, Notifications>,
    /// How many changes of the list had been announced when it was last read.
    listed_changes: AtomicU64,
    /// Signalled when the connection is dropped or its child ends.
    closed: CancellationToken,
    _close_on_drop: DropGuard,
}

#[derive(Clone)]
struct Notifications {
    list_changes: Arc<AtomicU64>,
    progress: broadcast::Sender<ProgressNotificationParam>,
}

impl ClientHandler for Notifications {
    async fn on_progress(
        &self,
        report: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        // With no call under way, there is nobody to tell.
        _ = self.progress.send(report);
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.list_changes.fetch_add(1, Ordering::Relaxed);
    }
}

impl Connection {
    pub(super) async fn to_child(mut child: Child, lifecycle: ClientLifecycleMode) -> Result<Self> {
        let pipes = child.stdout.take().zip(child.stdin.take());
        let connection = Self::over(pipes.context("the child has no pipes")?, lifecycle).await?;
        let closed = connection.closed.clone();
        tokio::spawn(async move {
            closed.run_until_cancelled(child.wait()).await;
            closed.cancel();
            // Dropping the child kills it.
            _ = tokio::time::timeout(EXIT_GRACE, child.wait()).await;
        });
        Ok(connection)
    }

    pub(super) async fn over<E, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Self>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let progress = broadcast::Sender::new(PROGRESS_BACKLOG);
        let handler = Notifications { list_changes: Arc::default(), progress };
        let service = handler.serve_with_lifecycle(transport, lifecycle).await?;
        let closed = CancellationToken::new();
        let _close_on_drop = closed.clone().drop_guard();
        let connection = Self { service, listed_changes: 0.into(), closed, _close_on_drop };
        connection.subscribe_to_list().await;
        Ok(connection)
    }

    /// From revision 2026-07-28, a server announces changes only to those who subscribe.
    async fn subscribe_to_list(&self) {
        let Some(server) = self.service.peer_info() else { return };
        let announces = server.capabilities.tools.as_ref().and_then(|tools| tools.list_changed);
        if server.protocol_version.has_initialize() || announces != Some(true) {
            return;
        }
        let filter = SubscriptionFilter::builder().tools_list_changed().build();
        let mut subscription = match self.service.listen(filter).await {
            Ok(subscription) => subscription,
            Err(_) => {
                return tracing::warn!("an MCP server refuses to announce its tools' changes");
            }
        };
        let changes = self.service.service().list_changes.clone();
        let closed = self.closed.clone();
        tokio::spawn(closed.clone().run_until_cancelled_owned(async move {
            while let Ok(Some(_)) = subscription.next().await {
                changes.fetch_add(1, Ordering::Relaxed);
            }
            // The next call connects again, and so subscribes again.
            closed.cancel();
        }));
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.is_cancelled() || self.service.is_transport_closed()
    }

    fn announced_changes(&self) -> u64 {
        self.service.service().list_changes.load(Ordering::Relaxed)
    }

    pub(super) fn has_stale_list(&self) -> bool {
        self.announced_changes() != self.listed_changes.load(Ordering::Relaxed)
    }

    pub(super) async fn list_tools(&self) -> Result<Vec<rmcp::model::Tool>> {
        let changes = self.announced_changes();
        let tools = self.service.list_all_tools().await?;
        self.listed_changes.store(changes, Ordering::Relaxed);
        Ok(tools)
    }

    /// rmcp's own `call_tool` does not say which progress belongs to the call.
    pub(super) async fn call(
        &self,
        name: &str,
        arguments: Metadata,
        context: &ToolContext,
    ) -> Result<CallToolResult> {
        let mut params = CallToolRequestParams::new(name.to_owned());
        params.arguments = Some(arguments);
        for _ in 0..MAX_ROUNDS {
            match self.send(params.clone(), context).await? {
                ServerResult::CallToolResult(result) => return Ok(result),
                ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {
                    return Ok(CallToolResult::default());
                }
                ServerResult::InputRequiredResult(again)
                    if again.input_requests.as_ref().is_none_or(|asked| asked.is_empty()) =>
                {
                    params.request_state = again.request_state;
                }
                _ => bail!("the MCP server has answered with something other than a tool's result"),
            }
        }
        bail!("the MCP server has put the call off {MAX_ROUNDS} times")
    }

    async fn send(
        &self,
        params: CallToolRequestParams,
        context: &ToolContext,
    ) -> Result<ServerResult> {
        let mut reports = self.service.service().progress.subscribe();
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let options = PeerRequestOptions::no_options();
        let handle = self.service.send_cancellable_request(request, options).await?;
        let token = handle.progress_token.clone();
        let mut open = OpenRequest { peer: handle.peer.clone(), id: Some(handle.id.clone()) };
        let mut response = std::pin::pin!(handle.await_response());
        let response = loop {
            tokio::select! {
                biased;
                report = reports.recv() => {
                    if let Some(report) = report.ok().filter(|it| it.progress_token == token) {
                        context.progress(progress_text(report)).await?;
                    }
                }
                response = &mut response => break response,
            }
        };
        open.id = None;
        response.map_err(|error| match error {
            // Servers refuse arguments in this way too, and the model can mend those.
            ServiceError::McpError(refusal) if refusal.code == ErrorCode::INVALID_PARAMS => {
                ToolError::new(refusal.message).into()
            }
            other => other.into(),
        })
    }
}

fn progress_text(report: ProgressNotificationParam) -> String {
    match (report.message, report.total) {
        (Some(message), _) => clip(&message, PROGRESS_BYTES).to_owned(),
        (None, Some(total)) => format!("{} of {total}", report.progress),
        (None, None) => report.progress.to_string(),
    }
}

/// Cancels a request at the server if it is dropped while it still has its id.
struct OpenRequest {
    peer: Peer<RoleClient>,
    id: Option<RequestId>,
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.id.take(), tokio::runtime::Handle::try_current()) {
            let peer = self.peer.clone();
            let cancel = CancelledNotificationParam::new(Some(id), None);
            runtime.spawn(async move { peer.notify_cancelled(cancel).await });
        }
    }
}
