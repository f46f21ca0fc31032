//! The webhook of every task that has one.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::record::Record;
use crate::sighting::Sighting;

pub struct Receiver {
    address: SocketAddr,
    _serving: JoinSet<std::io::Result<()>>,
}

impl Receiver {
    pub async fn start(record: Arc<Record>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, mut serving) = (listener.local_addr().unwrap(), JoinSet::new());
        let take = async move |Json(event): Json<Value>| match Sighting::read(&event) {
            Some((id, post)) => record.of_task(&id, |shown| shown.posts.push(post)),
            None => record.violation(format!("a webhook got {event}")),
        };
        let router = axum::Router::new().route("/", axum::routing::post(take));
        serving.spawn(axum::serve(listener, router).into_future());
        Self { address, _serving: serving }
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }
}
