//! Traces, logs and metrics, as a collector, an operator and Prometheus get them.

mod chain;
mod collector;
mod logs;
mod metrics;
mod traces;

/// Serves routes on a free loopback port, and gives their URL.
async fn serve(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}
