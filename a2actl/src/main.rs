//! The `a2actl` command.

#[tokio::main]
async fn main() -> std::process::ExitCode {
    a2actl::run().await
}
