//! The ways into the cluster, and the steps that the scenarios and the audit share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::REPLICAS;
use crate::cluster::Cluster;
use crate::record::Record;
use crate::sighting::Snapshot;
use crate::wire::{Door, Miss, persist};

/// How the id of a message with a webhook ends, by which the audit knows a task that no caller saw.
pub const HOOKED: &str = "-hooked";

pub struct Callers {
    replicas: Vec<Door>,
    pub balancer: Door,
    pub record: Arc<Record>,
    webhook: String,
    messages: AtomicUsize,
}

impl Callers {
    pub async fn new(cluster: &Cluster, webhook: String, record: Arc<Record>) -> Self {
        let urls = cluster.urls().await.into_iter();
        let replicas = urls.map(|url| Door::new(url, true, record.clone())).collect();
        let balancer = Door::new(cluster.balancer.url(), false, record.clone());
        Self { replicas, balancer, record, webhook, messages: AtomicUsize::new(0) }
    }

    /// The numbers wrap round.
    pub fn replica(&self, number: usize) -> &Door {
        &self.replicas[number % REPLICAS]
    }

    /// For each number of tries, a replica that is not `home`.
    pub fn other_than(&self, home: usize, tries: usize) -> &Door {
        self.replica(home + 1 + tries % (REPLICAS - 1))
    }

    pub fn fresh_id(&self) -> String {
        format!("m{}", self.messages.fetch_add(1, Relaxed))
    }

    /// The parameters of a send.
    pub fn message(&self, text: &str) -> Value {
        let parts = json!([{"text": text}]);
        json!({"message": {"messageId": self.fresh_id(), "role": "ROLE_USER", "parts": parts}})
    }

    pub fn hooked_message(&self, text: &str) -> Value {
        let mut params = self.message(text);
        params["message"]["messageId"] = (self.fresh_id() + HOOKED).into();
        params["configuration"]["taskPushNotificationConfig"] = json!({"url": self.webhook});
        params
    }

    /// Waits until a task has ended or waits.
    pub async fn settled(&self, id: &str) -> Result<Snapshot, Miss> {
        let look = async |_| {
            let task = self.balancer.get(id).await?;
            if task.status.is_running() { Err(Miss::Transient) } else { Ok(task) }
        };
        persist(&self.record, &format!("the end of {id}"), look).await
    }

    /// Waits until the webhook of a task has had its present status.
    pub async fn posted(&self, task: &Snapshot) -> Result<(), Miss> {
        let look = async |_| {
            self.record.was_posted(&task.id, &task.status).then_some(()).ok_or(Miss::Transient)
        };
        persist(&self.record, &format!("the last post of {task:?}"), look).await
    }

    /// Answers a waiting task on another replica than `home`, and waits for its end.
    pub async fn answer(&self, id: &str, home: usize, has_key: bool) -> Result<Snapshot, Miss> {
        let mut params = self.message(&self.fresh_id());
        params["message"]["taskId"] = id.into();
        let key = has_key.then(|| self.fresh_id());
        let send = |tries| self.other_than(home, tries).send(&params, key.as_deref());
        let task = match persist(&self.record, &format!("an answer to {id}"), send).await {
            // An earlier try got through.
            Err(Miss::Ended) => self.settled(id).await?,
            task => task?,
        };
        if !task.status.has_ended() {
            self.record.violation(format!("an answer left its task as {task:?}"));
        }
        Ok(task)
    }

    /// Every page of a list that does not change meanwhile, each from the next replica.
    pub async fn list(&self, query: Value) -> Result<Vec<Snapshot>, Miss> {
        let (mut tasks, mut totals, mut token) = (Vec::new(), Vec::new(), String::new());
        loop {
            let mut query = query.clone();
            query["pageToken"] = token.into();
            let read = |tries| self.replica(totals.len() + tries).page(query.clone());
            let page = persist(&self.record, "a page", read).await?;
            tasks.extend(page.tasks);
            totals.push(page.total);
            token = page.next;
            if token.is_empty() {
                break;
            }
        }
        if totals.iter().any(|total| *total != tasks.len()) {
            let listed = tasks.len();
            self.record.violation(format!("{query} lists {listed} tasks, with totals {totals:?}"));
        }
        Ok(tasks)
    }
}
