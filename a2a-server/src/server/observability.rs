//! The settings for metrics, and for how a server shuts down.

use std::time::Duration;

use super::A2AServer;

impl A2AServer {
    /// Records metrics, for this agent and those mounted on it, to the program's own
    /// [`metrics`](https://docs.rs/metrics) recorder. Install that before the server starts.
    pub fn record_metrics(mut self) -> Self {
        self.settings.records_metrics = true;
        self
    }

    /// Records metrics, and serves all of the process's at `/metrics` in Prometheus's format, to
    /// those whom `readers` lets in. The agent's own callers have no right to them.
    ///
    /// ```
    /// # use a2akit_server::{A2AServer, BearerTokens};
    /// # fn with(server: A2AServer, secret: &str) -> A2AServer {
    /// server.serve_metrics(BearerTokens::new([("prometheus", secret)]))
    /// # }
    /// ```
    #[cfg(feature = "prometheus")]
    pub fn serve_metrics(mut self, readers: impl crate::Authenticator) -> Self {
        let readers = std::sync::Arc::new(readers);
        self.settings.host.metrics = Some(crate::host::metrics_route(Some(readers)));
        self.record_metrics()
    }

    /// Like [`serve_metrics`](Self::serve_metrics), to anyone who can reach the port.
    #[cfg(feature = "prometheus")]
    pub fn serve_open_metrics(mut self) -> Self {
        self.settings.host.metrics = Some(crate::host::metrics_route(None));
        self.record_metrics()
    }

    /// At shutdown, goes on serving for this long while `/readyz` answers 503, so that a load
    /// balancer stops sending calls before the port closes. The default is no time. A
    /// [`router`](Self::router) refuses it.
    pub fn shutdown_notice(mut self, notice: Duration) -> Self {
        self.settings.host.shutdown_notice = notice;
        self
    }

    /// Sets [`Limits::shutdown_grace`](crate::Limits::shutdown_grace) for this agent and those that
    /// have been mounted on it.
    #[cfg(feature = "cli")]
    pub(crate) fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.settings.limits.shutdown_grace = grace;
        for (_, mounted) in &mut self.settings.host.mounted {
            mounted.settings.limits.shutdown_grace = grace;
        }
        self
    }
}
