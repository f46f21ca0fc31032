use a2akit::{Approval, Caller, Peers, crash_at_every_step, prelude::*};
use a2akit_examples::refund::{Shop, card, refund};

#[tokio::test(start_paused = true)]
async fn a_large_refund_is_paid_once_and_only_after_its_approval_whenever_the_agent_crashes() {
    let crashes = crash_at_every_step(|crash| async move {
        let checker =
            LocalAgent::new(executor_fn(
                |_, events| async move { events.send_message("low").await },
            ));
        let peers = Peers::new().replace("com.example/shop/fraud", checker.client());
        let shop = Shop { fraud_check: Some("com.example/shop/fraud".into()), ..Shop::default() };
        let payments = shop.payments.clone();
        let workflow = workflow_fn(move |flow| refund(flow, shop.clone())).peers(peers);
        let agent = A2AServer::new(crash.wrap(workflow), card()).operator("oncall").local();

        let mut chat = agent.as_caller(Caller::new("ann")).conversation();
        assert_eq!(chat.ask("A-2").await?.text(), "Why do you return it?");
        assert_eq!(chat.ask("Too small").await?.text(), "Waiting for an operator's approval.");
        assert!(payments.lock().await.is_empty());

        let operator = agent.as_caller(Caller::new("oncall"));
        let task = operator.get_task(chat.task_id().unwrap()).await?;
        let approval = Approval::pending(&task).remove(0);
        assert_eq!(approval.details["risk"], "low");
        let reply = operator.ask(approval.approve(&task.id)).await?;
        assert_eq!(reply.text(), "Order A-2 is refunded: 899.00 EUR");
        assert_eq!(Vec::from_iter(payments.lock().await.values()), [&89_900]);
        Ok(())
    });
    assert!(crashes.await.unwrap() > 20);
}
