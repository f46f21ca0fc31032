//! Callers who together ask for several times the memory that the agent may have.
//!
//! The limits, the load and the cap are a sixteenth of their real sizes. `A2A_OVERLOAD_SCALE=1` runs
//! the `scripted` example with its default settings under a cap of 2 GiB. It takes minutes.

use std::time::Duration;

use a2akit::json;
use a2akit::prelude::*;
use a2akit_tests::*;
use bytes::Bytes;
use futures::future::join_all;
use tokio::process::Command;

const MIB: usize = 1 << 20;
/// What does not shrink with the limits: threads, and the buffers of some hundred connections.
const FIXED_BYTES: usize = 64 * MIB;
const CALLERS: &str = "reader=reader,uploader=uploader,parts=parts,rows=rows,second=second";

struct Load {
    url: String,
    scale: usize,
    http1: reqwest::Client,
    /// Its window is small, so an unread reply stays in the server and not in a socket's buffer.
    http2: reqwest::Client,
}

/// A send whose first part is a script of the agent's, and whose other fields are given as text.
fn send(script: &str, further_parts: &str, metadata: &str) -> Bytes {
    let parts = format!(r#"[{{"text":"{script}"}}{further_parts}]"#);
    let message = format!(
        r#"{{"messageId":"m","role":"ROLE_USER","parts":{parts},"metadata":{{{metadata}}}}}"#
    );
    let params = format!(r#"{{"message":{message},"configuration":{{"historyLength":0}}}}"#);
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{params}}}"#).into()
}

impl Load {
    /// A part whose file takes this much in a request, at full scale.
    fn file(&self, bytes: usize) -> String {
        format!(r#",{{"raw":"{}"}}"#, "AAAA".repeat(bytes / self.scale / 4))
    }

    fn post(&self, http: &reqwest::Client, caller: &str, body: Bytes) -> reqwest::RequestBuilder {
        let request = http.post(format!("{}/a2a", self.url)).bearer_auth(caller).body(body);
        request.header("A2A-Version", "1.0").header("Content-Type", "application/json")
    }

    /// Sends one file after another, until the store has had more than it can hold.
    async fn fill_the_store(&self) {
        let upload = send("task", &self.file(28 * MIB), "");
        for _ in 0..55 {
            assert_eq!(self.flood("uploader", upload.clone(), 1).await, 1);
        }
    }

    /// Gives the responses whose headers come at once, and never reads their bodies.
    async fn slow_readers(&self) -> Vec<reqwest::Response> {
        let large = self.post(&self.http1, "reader", send("ask", &self.file(27 * MIB), ""));
        let task_id = Raw::reply(large).await["result"]["task"]["id"].clone();
        assert!(task_id.is_string());
        let mut requests = Vec::new();
        for http in [&self.http1, &self.http2] {
            for method in ["GetTask", "SubscribeToTask"] {
                let body = Bytes::from(envelope(method, json!({"id": task_id})).to_string());
                requests.extend((0..65).map(|_| self.post(http, "reader", body.clone()).send()));
            }
        }
        let echo = send("echo", &self.file(28 * MIB), "");
        let mut unread_echoes = Vec::new();
        for _ in 0..3 {
            unread_echoes.extend(self.post(&self.http1, "reader", echo.clone()).send().await);
        }
        let unread = join_all(requests).await.into_iter().map(Result::unwrap);
        unread.chain(unread_echoes).collect()
    }

    /// Sends the same request many times at once, and gives how many of them ran.
    async fn flood(&self, caller: &str, body: Bytes, count: usize) -> usize {
        let one = async |_| {
            // A server that refuses an upload may close the connection before all of it is sent.
            let Ok(response) = self.post(&self.http1, caller, body.clone()).send().await else {
                return false;
            };
            assert!(matches!(response.status().as_u16(), 200 | 503), "{response:?}");
            response.text().await.is_ok_and(|reply| reply.contains(r#""result""#))
        };
        join_all((0..count).map(one)).await.into_iter().filter(|has_run| *has_run).count()
    }

    /// Large files, many parts, swelling metadata and JSON rows: alone, and then all at once.
    async fn floods(&self) {
        let repeated = |count: usize, item: fn(usize) -> String| -> String {
            (0..count / self.scale).map(item).collect()
        };
        let rows = repeated(600_000, |row| format!(r#"{{"id":{row},"name":"row","ok":true}},"#));
        let keys = repeated(300_000, |key| format!(r#""{key}":0,"#));
        let objects = repeated(120_000, |_| r#"{"":0},"#.into());
        let floods = [
            ("uploader", send("task", &self.file(28 * MIB), ""), 50),
            ("parts", send("task", &repeated(200_000, |_| r#",{"text":"x"}"#.into()), ""), 20),
            ("parts", send("task", "", &format!(r#"{keys}"":0"#)), 20),
            ("parts", send("task", "", &format!(r#""rows":[{objects}0]"#)), 20),
            ("rows", send("ask", &format!(r#",{{"data":[{rows}0]}}"#), ""), 20),
        ];
        for (caller, body, count) in &floods {
            assert!(self.flood(caller, body.clone(), *count).await > 0, "{caller}");
        }
        join_all(floods.map(|(caller, body, count)| self.flood(caller, body, count))).await;
    }

    /// Calls for ever, with no retry, and panics at the first call that fails.
    async fn second_caller(&self) -> ! {
        let builder = A2AClient::builder().retries(0).bearer_token(&self.url, "second");
        let client = builder.connect(&self.url).await.unwrap();
        let long_text = format!("echo {}", "x".repeat(MIB / 2 / self.scale));
        loop {
            assert_eq!(client.ask("task").await.unwrap().text(), "ok");
            assert!(client.ask(&*long_text).await.unwrap().text() == long_text);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_mix_of_large_calls_ends_the_server_or_shuts_out_a_second_caller() {
    let scale = setting("A2A_OVERLOAD_SCALE").unwrap_or(16) as usize;
    let mut command = Command::new("prlimit");
    command.arg(format!("--data={}", FIXED_BYTES + (2048 * MIB - FIXED_BYTES) / scale));
    match scale {
        1 => command.arg(env!("CARGO_BIN_EXE_scripted-agent")),
        _ => command.args([crate::agent::PROGRAM, "--scale", &scale.to_string()]),
    };
    command.args(["--port", "0", "--token", CALLERS]);
    let mut agent = AgentProcess::run(command);
    let http = || reqwest::Client::builder().no_proxy();
    let http2 = http().http2_prior_knowledge().http2_initial_stream_window_size(1024);
    let (http1, http2) = (http().build().unwrap(), http2.build().unwrap());
    let load = Load { url: agent.url().await, scale, http1, http2 };

    let overload = async {
        load.fill_the_store().await;
        let (unread, ()) = tokio::join!(load.slow_readers(), load.floods());
        assert!(unread.iter().any(|response| response.status() == 503));
        drop(unread);
        // All that the readers held has come back.
        assert_eq!(load.flood("reader", send("weigh", &load.file(28 * MIB), ""), 3).await, 3);
    };
    tokio::select! {
        () = overload => {}
        never = load.second_caller() => never,
    }
    let status = std::fs::read_to_string(format!("/proc/{}/status", agent.id())).unwrap();
    println!("{}", status.lines().find(|line| line.starts_with("VmHWM")).unwrap());
    assert!(agent.stop().await.contains("refusing large calls (in_flight_bytes)"));
}
