//! Hooks that watch, change and refuse.

use a2akit::{
    Approval, Approver, Hook, ModelReply, RunContext, ScriptedReply as Reply, ToolRequest, json,
};

use crate::*;

/// Logs each call under its name, and changes what the user's words tell it to.
struct Censor(&'static str, Effects);

#[async_trait]
impl Hook for Censor {
    async fn before_model(
        &self,
        request: &mut ModelRequest,
        _: &RunContext,
    ) -> Result<(), A2AError> {
        self.1.add(format!("{} before model", self.0));
        if request.messages.iter().any(|message| message.text() == "Forbidden") {
            return Err(A2AError::new(ErrorKind::PermissionDenied, "not that subject"));
        }
        request.messages.insert(0, ChatMessage::System(self.0.into()));
        Ok(())
    }

    async fn after_model(&self, reply: &mut ModelReply, _: &RunContext) -> Result<(), A2AError> {
        self.1.add(format!("{} after model", self.0));
        reply.text = reply.text.replace("Booked", "Held");
        Ok(())
    }

    async fn before_tool(&self, call: &mut ToolRequest, _: &RunContext) -> Result<()> {
        self.1.add(format!("{} before {}", self.0, call.name()));
        match call.arguments["city"].as_str() {
            Some("Edo") => call.arguments["city"] = "Tokyo".into(),
            Some("Atlantis") => bail!(ToolError::new("not there")),
            Some("Paris") => call.approver = Some(Approver::Caller),
            _ => {}
        }
        Ok(())
    }

    async fn after_tool(
        &self,
        call: &ToolRequest,
        result: Result<String>,
        _: &RunContext,
    ) -> Result<String> {
        self.1.add(format!("{} after {}", self.0, call.name()));
        Ok(result? + "!")
    }
}

#[tokio::test]
async fn hooks_see_each_call_in_order_and_change_it() {
    let (log, effects) = (Effects::default(), Effects::default());
    let (agent, model) = calling(Reply::call("book", json!({"city": "Edo"})));
    let agent = agent
        .tool(effects.booking_tool())
        .hook(Censor("a", log.clone()))
        .hook(Censor("b", log.clone()));
    assert_eq!(agent.run("A room").await.unwrap(), "Held Tokyo!!");
    assert_eq!(effects.all(), ["Tokyo"]);
    assert_eq!(latest(&model), ["b", "a", "A room", "", "Booked Tokyo!!"]);
    let moments =
        ["before model", "after model", "before book", "after book", "before model", "after model"];
    let expected = moments.map(|moment| ["a", "b"].map(|hook| format!("{hook} {moment}")));
    assert_eq!(log.all(), expected.concat());
}

#[tokio::test]
async fn a_hook_refuses_a_tool_or_the_model() {
    let effects = Effects::default();
    let (agent, model) = calling(Reply::call("book", json!({"city": "Atlantis"})));
    let agent =
        LocalAgent::new(agent.tool(effects.booking_tool()).hook(Censor("a", Effects::default())));
    let refused = send(&agent, "Forbidden").await;
    assert_eq!((refused.state(), &*refused.text()), (TaskState::Failed, "not that subject"));
    assert!(model.requests().is_empty());
    assert_eq!(send(&agent, "A room").await.text(), "Error: not there");
    assert!(effects.all().is_empty());
}

#[tokio::test]
async fn what_a_hook_removes_is_never_streamed() {
    let agent = scripted([Reply::text("Booked for you")]).0.hook(Censor("a", Effects::default()));
    let agent = LocalAgent::new(agent.stream_to_everyone());
    let events: Vec<_> = agent.stream("Hi").await.unwrap().try_collect().await.unwrap();
    assert_eq!(String::from_iter(events.iter().map(Event::text)), "Held for you");
}

#[tokio::test]
async fn a_hook_can_demand_approval_and_does_not_run_again_on_resuming() {
    let (log, effects) = (Effects::default(), Effects::default());
    let agent =
        calling(Reply::call("book", json!({"city": "Paris"}))).0.tool(effects.booking_tool());
    let agent = LocalAgent::new(agent.hook(Censor("a", log.clone())));
    let waiting = send(&agent, "A room").await;
    assert!(effects.all().is_empty());
    let done = send(&agent, Approval::pending(&waiting)[0].approve(&waiting.id)).await;
    assert_eq!((&*done.text(), log.all().len()), ("Held Paris!", 6));
}
