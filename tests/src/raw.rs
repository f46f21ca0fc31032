use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

/// A JSON-RPC request with the id 1.
pub fn envelope(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

/// The parameters of a send.
pub fn user_message(text: &str) -> Value {
    json!({"message": {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": text}]}})
}

/// The head of a JSON-RPC request, with this header to frame its body.
pub fn http_head(framing: &str) -> String {
    let headers = "Host: localhost\r\nConnection: close\r\nA2A-Version: 1.0\r\nContent-Type: application/json";
    format!("POST /a2a HTTP/1.1\r\n{headers}\r\n{framing}\r\n\r\n")
}

/// Calls an agent without our client, to see exactly what is on the wire.
pub struct Raw {
    http: reqwest::Client,
    base_url: String,
}

impl Raw {
    /// For the server at this URL.
    pub fn new(base_url: impl Into<String>) -> Self {
        Self {
            http: reqwest::Client::builder().no_proxy().build().unwrap(),
            base_url: base_url.into(),
        }
    }

    /// A request with no headers yet.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.base_url))
    }

    /// The status that a probe of this path gets.
    pub async fn probe(&self, path: &str) -> u16 {
        self.request(Method::GET, path).send().await.unwrap().status().as_u16()
    }

    /// A request for the card.
    pub fn card(&self) -> RequestBuilder {
        self.request(Method::GET, "/.well-known/agent-card.json").header("A2A-Version", "1.0")
    }

    /// A JSON-RPC request of A2A 1.0 with this body.
    pub fn post(&self, body: impl ToString) -> RequestBuilder {
        let request = self.request(Method::POST, "/a2a").header("A2A-Version", "1.0");
        request.header("Content-Type", "application/json").body(body.to_string())
    }

    /// The status of the answer, and its body or each of its events.
    pub async fn replies(request: RequestBuilder) -> (u16, Vec<Value>) {
        let response = request.send().await.unwrap();
        let status = response.status().as_u16();
        let body = response.text().await.unwrap();
        let values = body.split('\n').filter(|line| !line.is_empty() && !line.starts_with(':'));
        let parse =
            |line: &str| serde_json::from_str(line.trim_start_matches("data: ")).expect(line);
        (status, values.map(parse).collect())
    }

    /// The one reply to a request.
    pub async fn reply(request: RequestBuilder) -> Value {
        let [reply] = Self::replies(request).await.1.try_into().expect("one reply");
        reply
    }
}
