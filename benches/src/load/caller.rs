//! One caller, who sends a workload's requests one after another and checks each reply.

use std::{
    io::Write,
    net::SocketAddr,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{check, http::Connection};
use crate::workload::Workload;

/// No two requests share an id, so no server can answer from an earlier reply.
static NEXT_ID: AtomicU64 = AtomicU64::new(1);

pub struct Caller {
    connection: Connection,
    workload: Workload,
    script: String,
    /// The task that GetTask asks for, once it has been made.
    task_id: Option<String>,
    request: Vec<u8>,
    reply: Vec<u8>,
}

impl Caller {
    pub async fn connect(address: SocketAddr, workload: Workload) -> Result<Self> {
        let mut caller = Self {
            connection: Connection::open(address).await?,
            workload,
            script: workload.script(),
            task_id: None,
            request: Vec::new(),
            reply: Vec::new(),
        };
        if workload == Workload::GetTask {
            caller.call().await?;
        }
        Ok(caller)
    }

    /// Sends one request, and returns the time from its first byte to the reply's last.
    pub async fn call(&mut self) -> Result<Duration> {
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        self.write_request(id)?;
        let started = Instant::now();

        if let Workload::Stream { chunks } = self.workload {
            let mut stream = check::Stream::new(id);
            self.connection.post(&self.request, |bytes| stream.read(bytes)).await?;
            stream.end(chunks)?;
            return Ok(started.elapsed());
        }

        self.reply.clear();
        self.connection.post(&self.request, |bytes| Ok(self.reply.write_all(bytes)?)).await?;
        let latency = started.elapsed();
        match (self.workload, &self.task_id) {
            (_, Some(task_id)) => check::stored_task(&self.reply, id, task_id)?,
            (Workload::GetTask, _) => self.task_id = Some(check::new_task(&self.reply, id)?.into()),
            (Workload::Task, _) => _ = check::new_task(&self.reply, id)?,
            _ => check::echo(&self.reply, id, &self.script)?,
        }
        Ok(latency)
    }

    fn write_request(&mut self, id: u64) -> std::io::Result<()> {
        self.request.clear();
        write!(self.request, r#"{{"jsonrpc":"2.0","id":{id},"method":"#)?;
        if let Some(task_id) = &self.task_id {
            return write!(self.request, r#""GetTask","params":{{"id":"{task_id}"}}}}"#);
        }
        let method = match self.workload {
            Workload::Stream { .. } => "SendStreamingMessage",
            _ => "SendMessage",
        };
        // The message id is as long as the UUID that a real client sends.
        write!(self.request, r#""{method}","params":{{"message":{{"messageId":"{id:036}","#)?;
        write!(self.request, r#""role":"ROLE_USER","parts":[{{"text":"{}"}}]}}}}}}"#, self.script)
    }
}
