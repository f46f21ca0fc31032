//! Tools from a server that is built on rmcp.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use a2akit::{Approval, LocalAgent, McpTools, ScriptedReply as Reply, ToolSet, json};
use axum::http::{HeaderMap, StatusCode};
use futures::TryStreamExt;
use rmcp::model::*;
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::transport::streamable_http_server::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::{RoleServer, ServerHandler, ServiceExt};
use tokio::sync::Notify;

use crate::{calling, refusing_url, results, scripted, send, soon, tool_names};

struct Calculator;

impl ServerHandler for Calculator {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let schema = object(json!({"type": "object", "properties": {"n": {"type": "integer"}}}));
        let either = json!({"anyOf": [{"$ref": "#/$defs/n"}, {"$ref": "#/anyOf/0"}], "$defs": {"n": {"required": ["n"]}}});
        let tools = [
            ("math.double", schema),
            ("count", object(either)),
            ("erase", object(json!({"type": "object"}))),
        ];
        let tools = tools.map(|(name, schema)| Tool::new(name, "A tool", schema));
        Ok(ListToolsResult::with_all_items(tools.into()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let number = request.arguments.and_then(|arguments| arguments.get("n")?.as_i64());
        let result = match number {
            Some(number) if request.name == "count" => {
                let (data, texts) = match number {
                    1 => (json!({"n": 1}), vec![r#"{ "n": 1 }"#]),
                    2 => (json!({"n": 2}), vec!["Several"]),
                    3 => (json!({"result": "three"}), vec!["three"]),
                    _ => (json!({"result": [4, "four"]}), vec!["4", "four"]),
                };
                let mut result = CallToolResult::structured(data);
                result.content = texts.into_iter().map(ContentBlock::text).collect();
                result
            }
            Some(number) => {
                CallToolResult::success(vec![ContentBlock::text((2 * number).to_string())])
            }
            None => CallToolResult::error(vec![ContentBlock::text("n is missing")]),
        };
        Ok(result.into())
    }
}

async fn use_calculator(tools: McpTools) {
    let calls = Reply::call("math_double", json!({"n": 21})).and_call("math_double", json!({}));
    let calls = (1..=4).fold(calls, |calls, n| calls.and_call("count", json!({"value": {"n": n}})));
    let (agent, model) = scripted([calls, Reply::text("42")]);
    let agent = agent.tools(tools.only(["math.double", "count"]).unwrap());
    soon(agent.run("Double 21")).await.unwrap();
    let request = &model.requests()[1];
    assert_eq!(tool_names(request), ["math_double", "count"]);
    assert_eq!(request.tools[0].parameters["properties"]["n"]["type"], "integer");
    let count = &request.tools[1].parameters;
    let choices = json!([{"$ref": "#/$defs/n"}, {"$ref": "#/properties/value/anyOf/0"}]);
    assert!(count["properties"]["value"]["anyOf"] == choices && count["$defs"]["n"].is_object());
    let counts = [r#"{ "n": 1 }"#, "Several\n{\"n\":2}", "three", "4\nfour"];
    assert_eq!(results(request), [&["42", "Error: n is missing"][..], &counts].concat());
}

/// The child runs this test too, and is the server.
#[tokio::test]
async fn over_stdio() {
    if std::env::var_os("A2AKIT_TEST_MCP").is_some() {
        Calculator.serve(rmcp::transport::stdio()).await.unwrap().waiting().await.unwrap();
        std::process::exit(0);
    }
    let mut server = crate::this_test("mcp::over_stdio");
    server.env("A2AKIT_TEST_MCP", "1");
    use_calculator(soon(McpTools::stdio(server)).await.unwrap()).await;
}

#[tokio::test]
async fn over_http_with_a_token() {
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(|| Ok(Calculator), sessions, Default::default());
    let guard = |headers: HeaderMap, request: axum::extract::Request| async move {
        let is_known = headers.get("authorization").is_some_and(|it| it == "Bearer s3cret");
        is_known.then_some(request).ok_or(StatusCode::UNAUTHORIZED)
    };
    let router = axum::Router::new().route_service("/mcp", service);
    let url = crate::serve(router.layer(axum::middleware::map_request(guard))).await + "/mcp";
    let connect = |token: &str| soon(McpTools::http(&url, Some(token.into())));
    use_calculator(connect("s3cret").await.unwrap()).await;

    let erase = connect("s3cret").await.unwrap().tools().await.pop().unwrap();
    assert_eq!(erase.spec().parameters, json!({"type": "object", "properties": {}}));
    let error = connect("s3cret").await.unwrap().only(["triple"]).unwrap_err();
    assert_eq!(error.message(), "the MCP server has no tool \"triple\"");
    let refusal = format!("{:?}", connect("wr0ng").await.unwrap_err());
    assert!(refusal.contains("did not list its tools") && !refusal.contains("wr0ng"), "{refusal}");
}

#[tokio::test]
async fn a_command_that_does_not_exist_is_named() {
    let error =
        McpTools::stdio(std::process::Command::new("no-such-mcp-server")).await.unwrap_err();
    assert_eq!(error.message(), "the MCP server \"no-such-mcp-server\" cannot be started");
}

#[tokio::test]
async fn a_key_in_the_url_appears_in_no_error() {
    let (dead, _held) = refusing_url();
    for (url, problem) in [(&*dead, "/mcp?<secret>"), ("localhost:80", "must be like")] {
        let error = soon(McpTools::http(&format!("{url}/mcp?key=s3cret"), None)).await.unwrap_err();
        let shown = format!("{error:?}");
        assert!(shown.contains(problem) && !shown.contains("s3cret"), "{shown}");
    }
}

/// A server of one revision, whose tools act on its process and its list.
struct Workshop {
    revision: ProtocolVersion,
    has_saw: AtomicBool,
    changed: Notify,
}

impl ServerHandler for Workshop {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build(),
        )
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        vec![self.revision.clone()].into()
    }

    fn accepted_subscription_filter(
        &self,
        asked: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(asked.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        loop {
            self.changed.notified().await;
            context.sink().notify_tool_list_changed().await.unwrap();
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let saw = self.has_saw.load(Ordering::SeqCst).then_some("saw");
        let names = ["variables", "exit", "work", "buy_saw"].into_iter().chain(saw);
        let tools = names.map(|name| Tool::new(name, "A tool", object(json!({"type": "object"}))));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let text = match &*request.name {
            "variables" => Vec::from_iter(std::env::vars().map(|(name, _)| name)).join(" "),
            "exit" => std::process::exit(1),
            "work" => {
                let report =
                    ProgressNotificationParam::new(context.meta.get_progress_token().unwrap(), 1.0);
                context.peer.notify_progress(report.with_message("Half way")).await.unwrap();
                context.ct.cancelled().await;
                "Stopped".into()
            }
            _ => {
                self.has_saw.store(true, Ordering::SeqCst);
                if self.revision.has_initialize() {
                    context.peer.notify_tool_list_changed().await.unwrap();
                }
                self.changed.notify_one();
                "Bought".into()
            }
        };
        Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into())
    }
}

/// The child of this test and of those below runs this test too, and is the server.
#[tokio::test]
async fn a_server_of_either_revision_alone_lists_its_tools() {
    if let Ok(revision) = std::env::var("A2AKIT_TEST_REVISION") {
        let revision = serde_json::from_value(revision.into()).unwrap();
        let server = Workshop { revision, has_saw: false.into(), changed: Notify::new() };
        if let Ok(running) = server.serve(rmcp::transport::stdio()).await {
            running.waiting().await.unwrap();
        }
        std::process::exit(0);
    }
    for revision in REVISIONS {
        assert_eq!(workshop(revision).await.tools().await.len(), 4);
    }
}

const REVISIONS: [&str; 2] = ["2025-11-25", "2026-07-28"];

async fn workshop(revision: &str) -> McpTools {
    let mut server = crate::this_test("mcp::a_server_of_either_revision_alone_lists_its_tools");
    server.env("A2AKIT_TEST_REVISION", revision);
    soon(McpTools::stdio(server)).await.unwrap()
}

async fn call(tools: &McpTools, name: &str) -> String {
    soon(calling(Reply::call(name, json!({}))).0.tools(tools.clone()).run("Go")).await.unwrap()
}

#[tokio::test]
async fn a_child_gets_only_a_few_variables_and_is_started_again() {
    assert!(std::env::var("CARGO_MANIFEST_DIR").is_ok(), "run this test with cargo");
    for revision in REVISIONS {
        let tools = workshop(revision).await;
        assert!(call(&tools, "exit").await.starts_with("Error: the tool failed"));
        let variables = call(&tools, "variables").await;
        assert!(
            variables.contains("PATH") && variables.contains("A2AKIT_TEST_REVISION"),
            "{variables}"
        );
        assert!(!variables.contains("CARGO"), "{variables}");
    }
}

#[tokio::test]
async fn a_changed_list_is_followed() {
    for revision in REVISIONS {
        let tools = workshop(revision).await;
        let chosen = tools.clone().only(["buy_saw"]).unwrap();
        assert_eq!(call(&tools, "buy_saw").await, "Bought");
        soon(async {
            while tools.tools().await.len() < 5 {
                tokio::task::yield_now().await;
            }
        })
        .await;
        assert_eq!(chosen.tools().await.len(), 1);
    }
}

#[tokio::test]
async fn progress_reaches_the_caller() {
    for revision in REVISIONS {
        let agent = calling(Reply::call("work", json!({}))).0.tools(workshop(revision).await);
        let mut events = agent.stream("Go");
        soon(events.try_next()).await.unwrap();
        let progress =
            a2akit::AgentEvent::ToolProgress { tool: "work".into(), text: "Half way".into() };
        assert_eq!(soon(events.try_next()).await.unwrap(), Some(progress));
    }
}

#[tokio::test]
async fn an_mcp_tool_can_need_approval() {
    let tools = workshop(REVISIONS[0]).await.needs_approval(["buy_saw"]).unwrap();
    assert!(tools.clone().needs_approval(["buy_sw"]).is_err());
    let agent = LocalAgent::new(calling(Reply::call("buy_saw", json!({}))).0.tools(tools.clone()));
    let waiting = send(&agent, "Go").await;
    assert_eq!(tools.tools().await.len(), 4);
    assert_eq!(
        send(&agent, Approval::pending(&waiting)[0].approve(&waiting.id)).await.text(),
        "Bought"
    );
}
