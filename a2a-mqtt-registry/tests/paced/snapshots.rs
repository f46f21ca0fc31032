//! What a directory says while cards trickle in.

use std::time::Duration;

use a2akit_mqtt_registry::{Directory, Query};
use futures::{FutureExt, StreamExt};

use crate::TestBroker;
use crate::pacer::Pace;
use crate::scenarios::fixtures::*;
use crate::scenarios::proxy::Proxy;
use crate::scenarios::raw_client::in_time;

async fn finds_all_and_removes_only_the_deleted(count: usize, pace: Pace) {
    let port = Port::reserve();
    let _broker = TestBroker::paced(&port, pace).await;
    port.publish(many_cards(count)).await;
    let proxy = Proxy::to(&port).await;
    let directory = Directory::connect(&proxy.url).await.unwrap();
    in_time(directory.confirm_complete()).await.unwrap();
    assert_eq!(directory.list(&Query::all()).len(), count);

    let mut events = changes(&directory).await;
    proxy.cut().await;
    port.publish([deletion("org-7/unit/agent-7")]).await;
    proxy.mend();
    assert_eq!(next_event(&mut events).await, "removed org-7/unit/agent-7 online");
    in_time(directory.wait_until_complete()).await;
    assert!(events.next().now_or_never().is_none());
    assert_eq!(directory.list(&Query::all()).len(), count - 1);
}

#[tokio::test]
async fn with_100_cards_and_a_reconnect() {
    finds_all_and_removes_only_the_deleted(100, Pace::EMQX).await;
}

#[tokio::test]
async fn with_5000_cards_and_a_reconnect() {
    finds_all_and_removes_only_the_deleted(5000, Pace::EMQX).await;
}

#[tokio::test]
async fn with_long_pauses_and_a_reconnect() {
    finds_all_and_removes_only_the_deleted(100, Pace { burst: 64, pause: Duration::from_secs(6) })
        .await;
}

#[tokio::test]
async fn a_waiting_lookup_gets_a_card_that_comes_after_connect_has_returned() {
    let port = Port::reserve();
    let _broker = TestBroker::paced(&port, Pace { burst: 32, pause: Duration::from_secs(6) }).await;
    port.publish(many_cards(40)).await;
    let directory = port.directory().await;
    assert_eq!((directory.list(&Query::all()).len(), directory.is_complete()), (32, false));
    for n in 0..40 {
        in_time(directory.wait_for(&Query::skill(format!("skill-{n}")))).await;
    }
}

#[tokio::test]
async fn a_card_that_comes_after_the_end_withdraws_the_claim_to_be_complete() {
    let port = Port::reserve();
    let _broker = TestBroker::paced(&port, Pace { burst: 2, pause: Duration::from_secs(6) }).await;
    port.publish(many_cards(3)).await;
    let directory = port.directory().await;
    next_event(&mut changes(&directory).await).await;
    assert!(!directory.is_complete());
    in_time(directory.confirm_complete()).await.unwrap();
    assert_eq!(directory.list(&Query::all()).len(), 3);
}

#[tokio::test]
async fn a_late_copy_does_not_bring_back_a_card_that_was_deleted_meanwhile() {
    let port = Port::reserve();
    let _broker = TestBroker::paced(&port, Pace { burst: 32, pause: Duration::from_secs(6) }).await;
    port.publish(many_cards(40)).await;
    let directory = port.directory().await;
    port.publish((0..40).map(|n| deletion(&format!("org-{}/unit/agent-{n}", n % 10)))).await;
    in_time(directory.confirm_complete()).await.unwrap();
    assert_eq!(directory.list(&Query::all()).len(), 0);
}

#[tokio::test]
async fn a_broker_with_no_cards_is_not_taken_to_hide_them() {
    let (port, _broker) = broker().await;
    in_time(port.directory().await.confirm_complete()).await.unwrap();
}
