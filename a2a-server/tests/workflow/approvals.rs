use std::sync::Arc;

use a2akit_core::{Approval, ErrorKind, Message, StepSummary, TaskState};
use a2akit_server::{Caller, crash_at_every_step};
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn only_an_operators_decision_grants_an_operators_approval() {
    let crashes = crash_at_every_step(|crash| async move {
        let agent = agent(crash.wrap(workflow!(
            [] | flow | {
                let approval =
                    flow.approval("refund", "Risky refund").details(json!({"amount": 90}));
                let is_approved = approval.by_operator().await?;
                Ok(format!("{is_approved} {:?} {:?}", flow.caller().name(), flow.caller().scopes()))
            }
        )));
        let agent = agent.as_caller(Caller::new("ann").with_scopes(["shop"]));
        let task = send(&agent, "go").await;
        assert_eq!(task.state(), TaskState::AuthRequired);
        let shown = serde_json::to_string(&agent.get_task(&task.id).await?)?;
        assert!(!shown.contains("Risky") && !shown.contains("amount"), "{shown}");

        let approval = Approval::pending(&operator(&agent).get_task(&task.id).await?).remove(0);
        assert_eq!(
            (&*approval.summary, &approval.details),
            ("Risky refund", &json!({"amount": 90}))
        );
        let own = agent.send_message(approval.approve(&task.id)).await.unwrap_err();
        assert_eq!(own.kind(), ErrorKind::PermissionDenied);
        let text = operator(&agent).send_message(Message::user("yes").task_id(&task.id)).await;
        assert!(text.unwrap_err().message().contains("text decides none"));
        assert_eq!(agent.get_task(&task.id).await?.status, task.status);

        let done = send(&operator(&agent), approval.approve(&task.id)).await;
        assert_eq!(done.text(), r#"true Some("ann") ["shop"]"#);
        let step = StepSummary::of(&operator(&agent).get_task(&task.id).await?).remove(0);
        assert_eq!(
            (&step.details["answeredBy"], &step.details["approved"]),
            (&json!("oncall"), &json!(true))
        );
        Ok(())
    });
    crashes.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn several_approvals_wait_at_once_and_a_deadline_declines() {
    let agent = agent(workflow!(
        [] | flow | {
            let decisions = futures::try_join!(
                flow.approval("a", "A"),
                flow.approval("b", "B"),
                flow.approval("c", "C").within(DAY),
            )?;
            Ok(format!("{decisions:?}"))
        }
    ));
    let task = send(&agent, "go").await;
    assert_eq!(task.state(), TaskState::InputRequired);
    let mut approvals = Approval::pending(&task);
    approvals.sort_by_key(|approval| approval.summary.clone());
    assert_eq!(Approval::pending(&send(&agent, approvals[1].approve(&task.id)).await).len(), 2);
    let again = agent.send_message(approvals[1].decline(&task.id)).await.unwrap_err();
    assert!(again.message().contains("does not wait for that approval"));
    let left = Approval::pending(&send(&agent, approvals[0].decline(&task.id)).await);
    assert_eq!(left, [approvals[2].clone()]);
    let done = reaches(&agent, &task.id, TaskState::Completed).await;
    assert_eq!(done.text(), "(false, true, false)");
}

#[tokio::test(start_paused = true)]
async fn a_decision_counts_only_for_the_values_that_were_shown() {
    let store = Arc::default();
    let version = |amount: u32| {
        workflow!(
            [amount] | flow | {
                Ok(flow.approval("pay", "Pay").details(amount).await?.to_string())
            }
        )
    };
    let old = agent_on(&store, version(10));
    let task = send(&old, "go").await;
    old.shutdown().await;
    let new = agent_on(&store, version(1000));
    let asked_again = send(&new, Approval::pending(&task)[0].approve(&task.id)).await;
    let approval = Approval::pending(&asked_again).remove(0);
    assert_eq!(approval.details, 1000);
    assert_eq!(send(&new, approval.approve(&task.id)).await.text(), "true");
}

#[tokio::test(start_paused = true)]
async fn a_granted_approval_does_not_cover_what_new_code_asks_for() {
    let store = Arc::default();
    let version = |amount: u32| {
        workflow!(
            [amount] | flow | {
                let is_approved = flow.approval("pay", "Pay").details(amount).await?;
                flow.ask::<String>("account", "Which account?").await?;
                Ok(is_approved.to_string())
            }
        )
    };
    let old = agent_on(&store, version(10));
    let task = send(&old, "go").await;
    send(&old, Approval::pending(&task)[0].approve(&task.id)).await;
    old.shutdown().await;
    let new = agent_on(&store, version(1000));
    let asked_again = send(&new, Message::user("mine").task_id(&task.id)).await;
    assert_eq!(
        send(&new, Approval::pending(&asked_again)[0].decline(&task.id)).await.text(),
        "false"
    );
}
