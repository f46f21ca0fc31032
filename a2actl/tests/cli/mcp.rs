//! The gateway's agents as tools, for rmcp's client in both revisions.

use a2akit::{Caller, ListTasksRequest, TaskState};
use a2akit_tests::soon;
use rmcp::model::*;
use rmcp::service::{
    ClientLifecycleMode, NotificationContext, PeerRequestOptions, RequestContext, RunningService,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, ClientServiceExt, RoleClient};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::gateway::Gateway;
use crate::shell_and_broker;
use crate::support::{AGENT, agent, server};

const OWN_TOOL: &str = "ask_com_example_demo_helper";

#[derive(Default)]
struct Editor {
    /// What its user says to every question. With none, it has no elicitation.
    answer: Option<&'static str>,
    progress: Notify,
    list_changed: Notify,
}

impl ClientHandler for Editor {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.capabilities.elicitation = self.answer.map(|_| Default::default());
        config
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        assert_eq!(json!(request)["message"], format!("{AGENT} asks: Which one?"));
        let mut result = ElicitResult::new(ElicitationAction::Accept);
        result.content = Some(json!({"answer": self.answer}));
        Ok(result)
    }

    async fn on_progress(
        &self,
        report: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        if report.message.as_deref() == Some("holding") {
            self.progress.notify_one();
        }
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.list_changed.notify_one();
    }
}

type Client = RunningService<RoleClient, Editor>;

fn revisions() -> [ClientLifecycleMode; 2] {
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    [ClientLifecycleMode::Initialize, ClientLifecycleMode::Discover { preferred_versions }]
}

async fn connect(
    url: &str,
    token: &str,
    editor: Editor,
    mode: ClientLifecycleMode,
) -> Option<Client> {
    let config = StreamableHttpClientTransportConfig::with_uri(format!("{url}/mcp"));
    let transport = StreamableHttpClientTransport::from_config(config.auth_header(token));
    soon(editor.serve_with_lifecycle(transport, mode)).await.ok()
}

fn request(tool: &'static str, arguments: Value) -> CallToolRequestParams {
    CallToolRequestParams::new(tool).with_arguments(object(arguments))
}

async fn call(client: &Client, tool: &'static str, arguments: Value) -> Value {
    json!(soon(client.call_tool(request(tool, arguments))).await.unwrap())
}

/// The arguments that the last line of a result proposes.
fn proposed(result: &Value) -> Value {
    let line = result["content"].as_array().unwrap().last().unwrap()["text"].as_str().unwrap();
    serde_json::from_str(&line[line.find('{').unwrap()..]).unwrap()
}

fn first_text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

#[tokio::test]
async fn agents_are_tools_over_http() {
    let (shell, broker) = shell_and_broker().await;
    let _agent = server(&broker.url).start_without_http().await.unwrap();
    let gateway = Gateway::start(&shell, "--caller ann=a,bob=b").await;
    for mode in revisions() {
        assert!(connect(&gateway.url, "wrong", Editor::default(), mode.clone()).await.is_none());
        let editor = Editor { answer: Some("tea"), ..Editor::default() };
        let ann = connect(&gateway.url, "a", editor, mode.clone()).await.unwrap();
        let tools = ann.list_all_tools().await.unwrap();
        let names: Vec<_> = tools.iter().map(|tool| &*tool.name).collect();
        assert_eq!(names, ["find_agents", "ask_agent", "cancel_task", OWN_TOOL]);
        let found = call(&ann, "find_agents", json!({"query": "SCRIPT"})).await;
        assert!(first_text(&found).starts_with(AGENT));
        assert_eq!(first_text(&call(&ann, OWN_TOOL, json!({"message": "hi"})).await), "hi");
        let elicited = call(&ann, OWN_TOOL, json!({"message": "ask"})).await;
        assert!(elicited.to_string().contains("You chose tea"), "{elicited}");
        let file = call(&ann, OWN_TOOL, json!({"message": "file a.bin"})).await;
        assert_eq!(file["content"][0]["resource"]["blob"], "Zmlyc3Qgc2Vjb25k");
        let failed = call(&ann, OWN_TOOL, json!({"message": "fail"})).await;
        assert!(failed["isError"] == true && first_text(&failed).contains("out of tea"));

        let bob = connect(&gateway.url, "b", Editor::default(), mode).await.unwrap();
        let mut answer = proposed(&call(&bob, OWN_TOOL, json!({"message": "ask"})).await);
        answer["message"] = "coffee".into();
        assert!(first_text(&call(&ann, "ask_agent", answer.clone()).await).contains("not found"));
        assert!(call(&bob, "ask_agent", answer).await.to_string().contains("You chose coffee"));

        let held =
            proposed(&call(&bob, OWN_TOOL, json!({"message": "hold", "wait_seconds": 0})).await);
        let mut briefly = held.clone();
        briefly["wait_seconds"] = 0.into();
        assert_eq!(proposed(&call(&bob, "ask_agent", briefly).await), held);
        call(&bob, "cancel_task", held.clone()).await;
        assert!(first_text(&call(&bob, "ask_agent", held).await).contains("ended as canceled"));
    }
}

#[tokio::test]
async fn over_stdio_the_list_changes_and_a_cancelled_call_cancels_its_task() {
    let (shell, broker) = shell_and_broker().await;
    let mut process = shell.spawn("mcp --data-dir .");
    let pipes = (process.stdout.take().unwrap(), process.stdin.take().unwrap());
    let connecting = Editor::default().serve_with_lifecycle(pipes, ClientLifecycleMode::Initialize);
    let client = soon(connecting).await.unwrap();
    assert_eq!(client.list_all_tools().await.unwrap().len(), 3);
    let agent = agent(&broker.url).await;
    soon(client.service().list_changed.notified()).await;
    assert_eq!(client.list_all_tools().await.unwrap().len(), 4);

    let mut hello = proposed(&call(&client, OWN_TOOL, json!({"message": "hi"})).await);
    let context_id = hello["context_id"].as_str().unwrap().split('~').next().unwrap().to_owned();
    hello["message"] = "hold".into();
    let hold = CallToolRequest::new(request("ask_agent", hello)).into();
    let held =
        client.send_cancellable_request(hold, PeerRequestOptions::no_options()).await.unwrap();
    soon(client.service().progress.notified()).await;
    let direct = agent.client(Caller::default());
    let page = direct.list_tasks(ListTasksRequest::in_context(context_id)).await.unwrap();
    let mut events = direct.subscribe(&page.tasks[0].id).await.unwrap();
    held.cancel(None).await.unwrap();
    a2akit_tests::chunks(&mut events).await.unwrap();
    assert_eq!(events.task().unwrap().state(), TaskState::Canceled);

    client.cancel().await.unwrap();
    assert!(soon(process.wait()).await.unwrap().success());
}
