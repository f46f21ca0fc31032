//! Running a server as a program's main job.

use a2akit_core::A2AError;

use super::ServerHandle;
use crate::host::ShutdownSignals;
use crate::telemetry::Log;

pub(super) async fn serve_until_signalled(
    agent: String,
    start: impl Future<Output = Result<ServerHandle, A2AError>>,
) -> anyhow::Result<()> {
    let log = Log::start(&agent);
    // Each open stream may take a descriptor, and the usual soft limit is 1,024.
    if let Err(cause) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files: {cause}");
    }
    // Listening first means that a signal during start-up still clears the card.
    let mut signals = ShutdownSignals::listen()?;
    let handle = start.await?;
    handle.announce();
    signals.next().await;
    tracing::info!("shutting down");
    let shutdown = async {
        handle.shutdown().await;
        log.flush().await;
    };
    tokio::select! {
        () = shutdown => Ok(()),
        () = signals.next() => anyhow::bail!("a second signal cut the shutdown short"),
    }
}
