//! What one user cannot do to another.

use std::num::NonZeroUsize;

use a2akit_broker::{Broker, BrokerBuilder, PasswordHash, User};
use a2akit_mqtt_registry::{BrokerOptions, Subscription};
use futures::future::join_all;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{ConnectReturnCode, Filter, Login, Packet, PubAckReason, Publish};

use crate::fixtures::*;
use crate::raw_client::{RawClient, in_time, retained};

const PASSWORD: &str = "s3cret";

/// The users `a` and `b`, each with the organization of its name.
fn two_users() -> BrokerBuilder {
    let password_hash = PasswordHash::of(PASSWORD).unwrap();
    ["a", "b"].into_iter().fold(Broker::builder(FREE_PORT), |builder, name| {
        let (password_hash, prefix) = (password_hash.clone(), name.parse().unwrap());
        builder.user(User { name: name.into(), password_hash, prefix })
    })
}

async fn login(broker: &Broker, user: &str, id: &str) -> Result<RawClient, ConnectReturnCode> {
    RawClient::open(broker.local_addr(), id, None, Some(Login::new(user, PASSWORD))).await
}

fn size(bytes: usize) -> NonZeroUsize {
    NonZeroUsize::new(bytes).unwrap()
}

fn message(topic: &str, bytes: usize) -> Publish {
    Publish { retain: false, ..retained(topic, vec![b'x'; bytes], &[]) }
}

#[tokio::test]
async fn a_client_id_is_no_other_users_to_take() {
    let broker = two_users().start().await.unwrap();
    let refused = Some(ConnectReturnCode::NotAuthorized);
    assert_eq!(login(&broker, "b", "a/u/x.look-next").await.err(), refused);
    for id in ["a/u/x.look-next", "a2akit/clients/directory-1", "no address"] {
        let mut first = RawClient::log_in(broker.local_addr(), id, "a", PASSWORD).await.unwrap();
        assert_eq!(login(&broker, "b", id).await.err(), refused, "{id}");
        first.ping().await;
        RawClient::log_in(broker.local_addr(), id, "a", PASSWORD).await.unwrap();
    }
}

#[tokio::test]
async fn a_shared_subscription_is_shared_only_within_a_user() {
    let builder = two_users().allow_subscribe("a", "shop/#").allow_subscribe("b", "shop/#");
    let broker = builder.allow_publish("a", "shop/#").start().await.unwrap();
    let mut members = Vec::new();
    for user in ["a", "a", "b"] {
        let options = BrokerOptions::new(broker.url()).credentials(user, PASSWORD);
        members.push(Subscription::shared(options, "returns", "shop/+").await.unwrap());
    }
    let mut till = login(&broker, "a", "a/u/till").await.unwrap();
    till.publish((0..4).map(|n| retained("shop/1", n.to_string(), &[]))).await;
    let mut received = Vec::new();
    for (member, count) in members.iter_mut().zip([2, 2, 4]) {
        for _ in 0..count {
            let message = in_time(member.next()).await;
            assert!(!message.retained);
            received.extend(message.payload);
        }
    }
    received[..4].sort();
    assert_eq!(received, b"01230123");
    let options = BrokerOptions::new(broker.url()).credentials("b", PASSWORD);
    assert!(Subscription::start(options, "shop/+").await.unwrap().next().await.retained);
}

#[tokio::test]
async fn a_user_cannot_take_the_last_places() {
    let broker = two_users().max_clients(size(10)).start().await.unwrap();
    let mut clients = Vec::new();
    for n in 0..8 {
        clients.push(login(&broker, "a", &format!("a/u/{n}")).await.unwrap());
    }
    assert_eq!(login(&broker, "a", "a/u/8").await.err(), Some(ConnectReturnCode::QuotaExceeded));
    login(&broker, "b", "b/u/0").await.unwrap();
    // Taking over a client id needs no further place.
    login(&broker, "a", "a/u/0").await.unwrap();
}

#[tokio::test]
async fn wrong_passwords_for_one_user_do_not_hold_up_another() {
    let broker = two_users().start().await.unwrap();
    let guesses = (0..200).map(async |n| {
        let (id, guess) = (format!("a/u/{n}"), format!("guess {n}"));
        RawClient::log_in(broker.local_addr(), &id, "a", &guess).await.err()
    });
    let mut guesses: futures::stream::FuturesUnordered<_> = guesses.collect();
    let mut refused = 0;
    let count_refusals = async {
        while let Some(code) = futures::StreamExt::next(&mut guesses).await {
            assert_eq!(code, Some(ConnectReturnCode::BadUserNamePassword));
            refused += 1;
        }
    };
    let mut count_refusals = Box::pin(count_refusals);
    // Biased, so that every guess is sent first.
    tokio::select! {
        biased;
        () = &mut count_refusals => {}
        client = login(&broker, "b", "b/u/x") => drop(client.unwrap()),
    }
    drop(count_refusals);
    assert!(refused < 100, "the login waited behind {refused} guesses");
}

/// Only Linux has a second loopback address by default.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn stale_passwords_of_many_users_do_not_hold_up_another_address() {
    use futures::StreamExt;
    use rumqttc::v5::mqttbytes::v5::Connect;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let password_hash = PasswordHash::of(PASSWORD).unwrap();
    let builder = (0..100).fold(two_users(), |builder, n| {
        let (password_hash, prefix) = (password_hash.clone(), "a".parse().unwrap());
        builder.user(User { name: format!("stale-{n}"), password_hash, prefix })
    });
    let broker = builder.start().await.unwrap();
    let stale = (0..100).map(async |n| {
        let (id, user) = (format!("a/u/{n}"), format!("stale-{n}"));
        assert!(RawClient::log_in(broker.local_addr(), &id, &user, "stale").await.is_err());
    });
    let mut stale: futures::stream::FuturesUnordered<_> = stale.collect();
    // By the first refusal, the others are waiting.
    stale.next().await;

    let log_in_from_elsewhere = async {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 2], 0).into()).unwrap();
        let mut socket = socket.connect(broker.local_addr()).await.unwrap();
        let client_id = "b/u/x".to_owned();
        let connect = Connect { keep_alive: 600, client_id, clean_start: true, properties: None };
        let mut bytes = bytes::BytesMut::new();
        let login = Some(Login::new("b", PASSWORD));
        Packet::Connect(connect, None, login).write(&mut bytes, None).unwrap();
        socket.write_all(&bytes).await.unwrap();
        let mut connack = [0; 4];
        socket.read_exact(&mut connack).await.unwrap();
        assert_eq!((connack[0], connack[3]), (0x20, 0));
    };
    let refused = stale.take_until(in_time(log_in_from_elsewhere)).count().await;
    assert!(refused < 50, "the login waited behind {refused} others");
}

#[tokio::test]
async fn a_flood_of_requests_is_refused_and_the_agent_keeps_its_other_callers() {
    let broker = two_users().max_queued_bytes(size(8 << 20)).start().await.unwrap();
    let topic = "$a2a/v1/request/b/u/agent";
    let mut agent = login(&broker, "b", "b/u/agent").await.unwrap();
    // It acknowledges nothing, so all that it is sent stays in the broker.
    agent.subscribe(Filter::new(topic, QoS::AtLeastOnce)).await;
    let mut flooder = login(&broker, "a", "a/u/flooder").await.unwrap();
    // The agent's write buffer takes a fourth part of the share.
    for _ in 0..3 {
        flooder.offer(message(topic, 1_000_000)).await.unwrap();
    }
    let verdict = flooder.offer(message(topic, 1_000_000)).await;
    assert_refused(verdict, PubAckReason::QuotaExceeded, "too much waits");

    let mut caller = login(&broker, "b", "b/u/caller").await.unwrap();
    caller.offer(message(topic, 2_000_000)).await.unwrap();
    assert_eq!(agent.exchange([]).await.len(), 4);
}

#[tokio::test]
async fn large_requests_to_many_agents_are_refused_before_their_user_loses_a_client() {
    // The share between two users is 4 MiB.
    let broker = two_users().max_client_memory(size(16 << 20)).start().await.unwrap();
    let request = |n: usize, bytes| message(&format!("$a2a/v1/request/b/u/{n}"), bytes);
    let mut caller = login(&broker, "a", "a/u/caller").await.unwrap();
    let mut agents = Vec::new();
    for n in 0..18 {
        let mut agent = login(&broker, "b", &format!("b/u/{n}")).await.unwrap();
        agent.subscribe(Filter::new(format!("$a2a/v1/request/b/u/{n}"), QoS::AtMostOnce)).await;
        let verdict = caller.offer(request(n, 1_000_000)).await;
        if n < 4 {
            verdict.unwrap();
            assert_eq!(agent.exchange([]).await.len(), 1);
        } else {
            assert_refused(verdict, PubAckReason::QuotaExceeded, "too much waits");
        }
        agents.push(agent);
    }
    for agent in &mut agents {
        agent.ping().await;
    }
    // Neither of these grows a buffer.
    caller.offer(request(17, 1000)).await.unwrap();
    caller.offer(request(0, 1_000_000)).await.unwrap();
    assert_eq!(agents[0].exchange([]).await.len(), 1);

    // A new connection ends the old one, whose buffer then leaves the share.
    let _successor = login(&broker, "b", "b/u/1").await.unwrap();
    caller.offer(request(17, 1_000_000)).await.unwrap();
}

#[tokio::test]
async fn the_user_who_fills_the_memory_loses_its_own_clients() {
    let broker = two_users().max_client_memory(size(16 << 20)).start().await.unwrap();
    let mut bystander = login(&broker, "b", "b/u/x").await.unwrap();
    bystander.offer(message("$a2a/v1/event/b/u/x", 3 << 20)).await.unwrap();
    let mut hoarders = Vec::new();
    for n in 0..10 {
        let mut hoarder = login(&broker, "a", &format!("a/u/{n}")).await.unwrap();
        // The header of a message of 2 MiB, which never comes.
        hoarder.send_bytes(&[0x30, 0x80, 0x80, 0x80, 0x01, 0, 1, b't', 0]).await;
        hoarders.push(hoarder);
    }
    let mut hang_ups: futures::stream::FuturesUnordered<_> =
        hoarders.iter_mut().map(RawClient::next).collect();
    for _ in 0..4 {
        assert_eq!(futures::StreamExt::next(&mut hang_ups).await, Some(None));
    }
    bystander.ping().await;
}

#[tokio::test]
async fn retained_messages_leave_room_for_another_users_card() {
    let broker = two_users().max_retained_bytes(size(1 << 20)).start().await.unwrap();
    let mut hoarder = login(&broker, "a", "a/u/x").await.unwrap();
    let own_card = retained("$a2a/v1/discovery/a/u/x", card("A").to_string(), &[]);
    hoarder.offer(own_card.clone()).await.unwrap();
    let event = |n| retained(&format!("$a2a/v1/event/a/u/x/{n}"), [0; 100], &[]);
    let mut count = 0;
    while hoarder.offer(event(count)).await.is_ok() {
        count += 1;
        assert!(count < 1024);
    }
    assert_refused(hoarder.offer(event(count)).await, PubAckReason::QuotaExceeded, "max_retained");
    hoarder.offer(event(0)).await.unwrap();
    hoarder.offer(own_card).await.unwrap();

    let other_card = retained("$a2a/v1/discovery/b/u/x", card("B").to_string(), &[]);
    login(&broker, "b", "b/u/x").await.unwrap().offer(other_card).await.unwrap();
}

#[tokio::test]
async fn a_user_loses_nothing_beside_absent_and_silent_subscribers_and_stale_passwords() {
    let builder = two_users().max_client_memory(size(8 << 20)).allow_subscribe("a", "b/#");
    let broker =
        builder.allow_publish("b", "b/#").allow_subscribe("b", "b/#").start().await.unwrap();
    let address = broker.local_addr();
    let filter = Filter::new("b/data", QoS::AtLeastOnce);
    let mut silent = Vec::new();
    for n in 0..6 {
        let login = Some(Login::new("a", PASSWORD));
        let (mut client, _) = RawClient::resume(address, &format!("a/u/{n}"), login).await;
        client.subscribe(filter.clone()).await;
        silent.extend((n % 2 == 0).then_some(client));
    }
    let stale = join_all((0..100).map(async |n| {
        let refused = RawClient::log_in(address, &format!("a/stale/{n}"), "a", "stale").await;
        assert!(refused.is_err());
    }));
    let work = async {
        let mut client = login(&broker, "b", "b/u/x").await.unwrap();
        client.subscribe(Filter::new("b/data", QoS::AtMostOnce)).await;
        for _ in 0..400 {
            let echoes = client.exchange([Packet::Publish(message("b/data", 100_000))]).await;
            assert_eq!(echoes.len(), 1);
        }
    };
    tokio::join!(stale, work);
}
