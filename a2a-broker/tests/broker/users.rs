//! Logins, rights and TLS.

use a2akit_broker::{Broker, BrokerBuilder, PasswordHash, User};
use a2akit_core::ErrorKind;
use a2akit_mqtt_registry::{BrokerOptions, CardEditor, Directory};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    Connect, ConnectReturnCode, Filter, LastWill, Login, Packet, PubAckReason, Publish, Subscribe,
    SubscribeReasonCode,
};

use crate::fixtures::*;
use crate::raw_client::{RawClient, retained};

const PASSWORD: &str = "s3cret-パス";
const PEER: &str = "com.example/factory-a/peer";

fn with_users() -> BrokerBuilder {
    let password_hash = PasswordHash::of(PASSWORD).unwrap();
    let users = [("ops", AGENT), ("factory", "com.example/factory-a/")];
    users.into_iter().fold(Broker::builder(FREE_PORT), |builder, (name, prefix)| {
        let (password_hash, prefix) = (password_hash.clone(), prefix.parse().unwrap());
        builder.user(User { name: name.into(), password_hash, prefix })
    })
}

async fn login(broker: &Broker, user: &str, id: &str) -> Result<RawClient, ConnectReturnCode> {
    RawClient::open(broker.local_addr(), id, None, Some(Login::new(user, PASSWORD))).await
}

async fn may_subscribe(client: &mut RawClient, filter: &str) -> bool {
    let subscribe = Subscribe::new(Filter::new(filter, QoS::AtMostOnce), None);
    client.send([Packet::Subscribe(Subscribe { pkid: 3, ..subscribe })]).await;
    let Some(Packet::SubAck(ack)) = client.next().await else { panic!("no SUBACK came") };
    ack.return_codes != [SubscribeReasonCode::NotAuthorized]
}

fn call(topic: &str, reply_to: Option<String>) -> Publish {
    let mut message = Publish { retain: false, ..retained(topic, "{}", &[]) };
    message.properties.as_mut().unwrap().response_topic = reply_to;
    message
}

#[tokio::test]
async fn only_its_own_user_resumes_a_session() {
    let broker = with_users().start().await.unwrap();
    let resume = async |user| {
        let connect = Connect {
            keep_alive: 600,
            client_id: AGENT.into(),
            clean_start: false,
            properties: None,
        };
        RawClient::open_with(broker.local_addr(), connect, None, Some(Login::new(user, PASSWORD)))
            .await
    };
    let _first = resume("factory").await.unwrap();
    assert_eq!(resume("ops").await.err(), Some(ConnectReturnCode::NotAuthorized));
    let _second = resume("factory").await.unwrap();
    login(&broker, "ops", AGENT).await.unwrap();
}

#[tokio::test]
async fn a_login_needs_the_password_and_an_address_under_the_prefix() {
    let broker = with_users().start().await.unwrap();
    login(&broker, "ops", AGENT).await.unwrap();
    for wrong in [None, Some(Login::new("ops", "guess")), Some(Login::new("nobody", PASSWORD))] {
        let refused = RawClient::open(broker.local_addr(), AGENT, None, wrong).await;
        assert_eq!(refused.err(), Some(ConnectReturnCode::BadUserNamePassword));
    }
    login(&broker, "factory", PEER).await.unwrap();
    for (user, id) in
        [("ops", PEER), ("ops", &format!("{AGENT}2")), ("factory", "com.example/factory-ab/x")]
    {
        assert_eq!(login(&broker, user, id).await.err(), Some(ConnectReturnCode::NotAuthorized));
    }
    let will = LastWill::new(format!("$a2a/v1/event/{PEER}"), "", QoS::AtMostOnce, false, None);
    let login = Some(Login::new("ops", PASSWORD));
    let refused = RawClient::open(broker.local_addr(), AGENT, Some(will), login).await;
    assert_eq!(refused.err(), Some(ConnectReturnCode::NotAuthorized));
}

#[tokio::test]
async fn a_client_reads_only_its_own_requests_and_replies() {
    let broker = with_users().start().await.unwrap();
    let mut agent = login(&broker, "ops", AGENT).await.unwrap();
    let mut peer = login(&broker, "factory", PEER).await.unwrap();
    let mut reader = login(&broker, "ops", "a2akit/clients/reader").await.unwrap();
    let pool = "$share/g/$a2a/v1/request/com.example/factory-a/pool/workers";
    for (filter, allowed) in [
        ("$a2a/v1/discovery/#", [true, true, true]),
        ("$a2a/v1/event/+/+/+", [true, true, true]),
        (&format!("$a2a/v1/request/{AGENT}"), [true, false, false]),
        (&format!("$a2a/v1/reply/{PEER}/#"), [false, true, false]),
        (pool, [false, true, false]),
        (&format!("$share/g/$a2a/v1/request/{AGENT}"), [true, false, false]),
        ("$a2a/v1/reply/a2akit/clients/reader/#", [false; 3]),
        ("$a2a/v1/request/com.example/factory-a/+", [false; 3]),
        ("$a2a/v1/+/com.example/factory-a/ops", [false; 3]),
        ("$a2a/#", [false; 3]),
        ("#", [false; 3]),
    ] {
        for (client, allowed) in [&mut agent, &mut peer, &mut reader].into_iter().zip(allowed) {
            assert_eq!(may_subscribe(client, filter).await, allowed, "{filter}");
        }
    }
}

#[tokio::test]
async fn agents_can_call_each_other_and_readers_cannot() {
    let broker = with_users().start().await.unwrap();
    let (request, reply) = (format!("$a2a/v1/request/{AGENT}"), format!("$a2a/v1/reply/{PEER}/1"));
    let mut agent = login(&broker, "ops", AGENT).await.unwrap();
    let mut peer = login(&broker, "factory", PEER).await.unwrap();
    assert!(may_subscribe(&mut agent, &request).await && may_subscribe(&mut peer, &reply).await);
    peer.offer(call(&request, Some(reply.clone()))).await.unwrap();
    assert_eq!(agent.next_message().await.topic, request);
    agent.offer(call(&reply, None)).await.unwrap();
    assert_eq!(peer.next_message().await.topic, reply);

    for (message, cause) in [
        (call(&request, Some(TOPIC.into())), "response topic"),
        (retained(&request, "{}", &[]), "retained"),
        (call("elsewhere", None), "may publish only"),
    ] {
        assert_refused(peer.offer(message).await, PubAckReason::NotAuthorized, cause);
    }
    let mut reader = login(&broker, "ops", "a2akit/clients/reader").await.unwrap();
    let verdict = reader.offer(call(&request, None)).await;
    assert_refused(verdict, PubAckReason::NotAuthorized, "under your prefix");
}

#[tokio::test]
async fn a_standby_process_answers_calls_and_publishes_events_but_writes_no_card() {
    let broker = with_users().start().await.unwrap();
    let id = format!("{AGENT}.look-1");
    let mut standby = login(&broker, "ops", &id).await.unwrap();
    assert!(may_subscribe(&mut standby, &format!("$a2a/v1/request/{id}")).await);
    assert!(!may_subscribe(&mut standby, &format!("$a2a/v1/request/{AGENT}")).await);
    let _caller = login(&broker, "factory", PEER).await.unwrap();
    for topic in [format!("$a2a/v1/event/{AGENT}"), format!("$a2a/v1/reply/{PEER}/marker")] {
        standby.offer(call(&topic, None)).await.unwrap();
    }
    let own_card = retained(&format!("$a2a/v1/discovery/{id}"), card("Ops").to_string(), &[]);
    assert_refused(standby.offer(own_card).await, PubAckReason::NotAuthorized, "your prefix");
}

#[tokio::test]
async fn a_user_can_be_allowed_further_topics() {
    let builder = with_users().allow_subscribe("ops", "shop/+/returns");
    let broker = builder.allow_publish("factory", "shop/#").start().await.unwrap();
    let mut reader = login(&broker, "ops", "a2akit/clients/reader").await.unwrap();
    for (filter, allowed) in
        [("shop/#", false), ("shop/+/+", false), ("$share/g/shop/+/returns", true)]
    {
        assert_eq!(may_subscribe(&mut reader, filter).await, allowed, "{filter}");
    }
    let verdict = reader.offer(call("shop/1/returns", None)).await;
    assert_refused(verdict, PubAckReason::NotAuthorized, "");
    let mut till = login(&broker, "factory", "a2akit/clients/till").await.unwrap();
    assert!(!may_subscribe(&mut till, "shop/1/returns").await);
    till.offer(call("shop/1/returns", None)).await.unwrap();
    assert_eq!(reader.next_message().await.topic, "shop/1/returns");

    for (user, filter, cause) in
        [("nobody", "a", "not among the users"), ("ops", "a/#/b", "filter")]
    {
        let error = with_users().allow_publish(user, filter).start().await.unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn agents_directories_and_editors_work_over_tls_with_a_login() {
    let folder = tempfile::tempdir().unwrap();
    let [certificate, key] = certificate_files(folder.path());
    let swapped = Broker::builder(FREE_PORT).tls(&key, &certificate).start().await.unwrap_err();
    assert!(swapped.message().contains("must be a PEM certificate"), "{swapped}");

    let broker = with_users().tls(&certificate, key).start().await.unwrap();
    let untrusting = BrokerOptions::new(broker.url()).credentials("ops", PASSWORD);
    assert_eq!(register(&untrusting, "Ops").await.unwrap_err().kind(), ErrorKind::InvalidConfig);
    let options = untrusting.ca_file(certificate);
    CardEditor::new(&options)
        .register(&address(), card("By hand").to_string().as_bytes(), false)
        .await
        .unwrap();
    let _registration = register(&options, "Ops").await.unwrap();
    let directory = Directory::connect(options).await.unwrap();
    assert!(directory.is_complete());
    assert_eq!(directory.get(&address()).unwrap().card().name, "Ops");
}
