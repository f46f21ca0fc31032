//! Running a server as a program's main job.

use a2akit_core::A2AError;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::ServerHandle;

pub(crate) async fn serve_until_signalled(
    start: impl Future<Output = Result<ServerHandle, A2AError>>,
) -> anyhow::Result<()> {
    log_to_stderr();
    // Listening first means that a signal during start-up still clears the card.
    let mut signals = Signals::listen()?;
    let handle = start.await?;
    tracing::info!("{} is serving at {}", handle.site.main().service.card.name, handle.url());
    signals.next().await;
    tracing::info!("shutting down");
    tokio::select! {
        () = handle.shutdown() => Ok(()),
        () = signals.next() => anyhow::bail!("a second signal cut the shutdown short"),
    }
}

fn log_to_stderr() {
    let chosen = std::env::var("RUST_LOG").ok().and_then(|levels| levels.parse::<Targets>().ok());
    let default = || Targets::new().with_default(LevelFilter::INFO);
    let to_stderr = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    // This fails only where the program has a subscriber of its own, which then stays.
    _ = tracing_subscriber::registry()
        .with(to_stderr)
        .with(chosen.unwrap_or_else(default))
        .try_init();
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
