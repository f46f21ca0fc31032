//! A client in another language, driven by lines of JSON.
//!
//! Each line of its input is a call: an `id`, the [`Target`]'s fields, and a `method` with `params`
//! in A2A 1.0's JSON. Calls run side by side. Each line of its output has a call's `id` and an
//! `event`, an `error`, or neither at the end of the call.

use std::process::Stdio;

use a2akit::{Event, Request, json};
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::caller::{Answer, Caller, Target};

type Answerer = UnboundedSender<Result<Event, String>>;

#[derive(Deserialize)]
struct Report {
    id: usize,
    event: Option<Event>,
    error: Option<String>,
}

pub struct Driver {
    calls: UnboundedSender<(Value, Answerer)>,
    _process: Child,
}

impl Driver {
    pub fn spawn(mut command: Command) -> Self {
        // Node.js would make an inherited standard error non-blocking for the test runner too.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.kill_on_drop(true).spawn().expect("the client starts");
        let mut input = process.stdin.take().unwrap();
        let mut output = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
        let (calls, mut queued) = unbounded::<(Value, Answerer)>();
        tokio::spawn(async move {
            let mut answerers = Vec::new();
            loop {
                tokio::select! {
                    Some((mut call, answerer)) = queued.next() => {
                        call["id"] = answerers.len().into();
                        answerers.push(answerer);
                        input.write_all(format!("{call}\n").as_bytes()).await.unwrap();
                    }
                    Ok(Some(line)) = log.next_line() => eprintln!("{line}"),
                    line = output.next_line() => match line.unwrap() {
                        Some(line) => deliver(&line, &answerers),
                        None => break,
                    },
                }
            }
            // An answer that was cut short must not look whole.
            for answerer in answerers {
                let _ = answerer.unbounded_send(Err("the client's process ended".into()));
            }
        });
        Self { calls, _process: process }
    }
}

fn deliver(line: &str, answerers: &[Answerer]) {
    let Report { id, event, error } = serde_json::from_str(line).expect(line);
    match event.map(Ok).or(error.map(Err)) {
        // A scenario may have read all that it needs.
        Some(outcome) => drop(answerers[id].unbounded_send(outcome)),
        None => answerers[id].close_channel(),
    }
}

impl Caller for Driver {
    fn call(&self, target: &Target, request: Request) -> Answer {
        let call = json!({
            "url": target.url,
            "binding": target.binding,
            "token": target.token,
            "publicKey": target.public_key,
            "method": request.operation().name(),
            "params": request,
        });
        let (answerer, answer) = unbounded();
        self.calls.unbounded_send((call, answerer)).expect("the client is running");
        answer.boxed()
    }
}
