//! Replicas that share one address: who holds it, and what each leaves behind.

use std::sync::Arc;
use std::time::Duration;

use a2akit_mqtt_registry::Departure::{self, LastReplica, OthersRemain};
use a2akit_mqtt_registry::Registration;
use a2akit_mqtt_registry::RegistrationState::{Registered, StandingBy};
use a2akit_mqtt_registry::calls::{IncomingRequest, Responder};
use futures::future::BoxFuture;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{ConnectReturnCode, Filter, Packet, Publish, PublishProperties};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::fixtures::*;
use super::proxy::Proxy;
use super::raw_client::{RawClient, in_time, property};

/// Replicas named by their numbers. The last holds the address, and the others stand by.
pub async fn replicas<const N: usize>(port: &Port) -> [Registration; N] {
    let mut all = Vec::new();
    for number in 0..N {
        let newcomer = register(port.url(), &number.to_string()).await;
        if let Some(displaced) = all.last() {
            reaches(displaced, StandingBy).await;
        }
        all.push(newcomer);
    }
    all.try_into().unwrap()
}

pub async fn leave(replica: Registration, departure: Departure) {
    in_time(replica.shutdown_around(departure, async {})).await;
}

/// Starts a holder that dies when its proxy is cut.
async fn mortal_holder(port: &Port, displaced: &Registration) -> (Registration, Proxy) {
    let proxy = Proxy::to(port).await;
    let holder = register(&proxy.url, "Mortal").await;
    reaches(displaced, StandingBy).await;
    (holder, proxy)
}

async fn retained_status(port: &Port) -> Option<String> {
    Some(property(&port.retained_card().await?, "a2a-status")?.to_owned())
}

/// Records what is published on the greeter's topic from now on.
async fn recorder(port: &Port) -> RawClient {
    let mut client = RawClient::connect(port.address).await;
    client.subscribe(Filter::new(topic(GREETER), QoS::AtMostOnce)).await;
    client
}

/// A replica that goes by a lease, with the means to grant it.
async fn leased(url: &str, name: &str, has_lease: bool) -> (Registration, watch::Sender<bool>) {
    let (grant, lease) = watch::channel(has_lease);
    let options = greeter_options(url).lease(lease);
    (start(options, card(name, "greetings", &[])).await.unwrap(), grant)
}

#[tokio::test]
async fn only_the_replica_with_the_lease_takes_the_address() {
    let (port, _broker) = broker().await;
    let (holder, _held) = leased(&port.url(), "Holder", true).await;
    let (other, _never) = leased(&port.url(), "Other", false).await;
    let (successor, grant) = leased(&port.url(), "Successor", false).await;
    assert_eq!([holder.state(), successor.state()], [Registered, StandingBy]);

    // That nothing happens has no event, so this outlasts the longest wait before a takeover.
    let mut recorder = recorder(&port).await;
    sleep(Duration::from_secs(5)).await;
    assert_eq!(recorder.exchange([]).await, []);

    grant.send_replace(true);
    leave(holder, OthersRemain).await;
    reaches(&successor, Registered).await;
    assert_eq!((&*port.retained_name().await, other.state()), ("Successor", StandingBy));
}

#[tokio::test]
async fn a_replica_steps_in_while_the_holder_of_the_lease_cannot_reach_the_broker() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    let (holder, _held) = leased(&proxy.url, "Holder", true).await;
    let (other, _never) = leased(&port.url(), "Other", false).await;
    proxy.cut().await;
    reaches(&other, Registered).await;
    proxy.mend();
    reaches(&holder, StandingBy).await;
    assert_eq!(port.retained_name().await, "Other");
}

#[tokio::test]
async fn a_replica_that_loses_the_lease_serves_until_the_next_holder_connects() {
    let (port, _broker) = broker().await;
    let (first, first_lease) = leased(&port.url(), "First", true).await;
    let (second, second_lease) = leased(&port.url(), "Second", false).await;
    first_lease.send_replace(false);
    assert_eq!(retained_status(&port).await.unwrap(), "online");
    second_lease.send_replace(true);
    tokio::join!(reaches(&first, StandingBy), reaches(&second, Registered));

    second_lease.send_replace(false);
    first_lease.send_replace(true);
    tokio::join!(reaches(&first, Registered), reaches(&second, StandingBy));
    assert_eq!(port.retained_name().await, "First");
}

#[tokio::test]
async fn with_no_lease_one_process_succeeds_a_holder_that_dies() {
    let (port, _broker) = broker().await;
    let standing_by: [_; 2] = replicas(&port).await;
    let (_holder, proxy) = mortal_holder(&port, &standing_by[1]).await;
    proxy.cut().await;
    // Both may try at the same moment, so wait until nothing changes for longer than either waits.
    let mut recorder = recorder(&port).await;
    let quiet = async {
        recorder.next_message().await;
        while timeout(Duration::from_secs(4), recorder.next_message()).await.is_ok() {}
    };
    in_time(quiet).await;
    let states = standing_by.each_ref().map(Registration::state);
    assert!(states.contains(&Registered) && states.contains(&StandingBy), "{states:?}");
}

#[tokio::test]
async fn the_lease_decides_even_if_the_standby_connection_is_refused() {
    let (port, _broker) = broker().await;
    let (proxy, mut is_standby) = (Proxy::to(&port).await, false);
    proxy.set_rule(move |_, packet| {
        match packet {
            Packet::Connect(connect, ..) => is_standby = connect.client_id != GREETER,
            Packet::ConnAck(ack) if is_standby => ack.code = ConnectReturnCode::NotAuthorized,
            _ => {}
        }
        true
    });
    let (replica, grant) = leased(&proxy.url, "Replica", false).await;
    assert_eq!((replica.state(), port.retained_card().await), (StandingBy, None));
    grant.send_replace(true);
    reaches(&replica, Registered).await;
}

#[tokio::test]
async fn with_no_successor_the_card_stays_marked_offline() {
    let (port, _broker) = broker().await;
    let [sibling, holder] = replicas(&port).await;
    leave(sibling, OthersRemain).await;
    assert_eq!(retained_status(&port).await.unwrap(), "online");
    leave(holder, OthersRemain).await;
    assert_eq!(retained_status(&port).await.unwrap(), "offline");
}

#[tokio::test]
async fn replicas_that_stop_together_leave_no_card() {
    // The delays move the later shutdowns through the stages of a handover.
    for delay in [0, 1, 2, 5, 20] {
        let (port, _broker) = broker().await;
        let (holder, _held) = leased(&port.url(), "Holder", true).await;
        let (sibling, grant) = leased(&port.url(), "Sibling", false).await;
        let (last, _never) = leased(&port.url(), "Last", false).await;
        tokio::join!(leave(holder, OthersRemain), async {
            grant.send_replace(true);
            sleep(Duration::from_millis(delay)).await;
            tokio::join!(leave(last, LastReplica), leave(sibling, OthersRemain));
        });
        assert_eq!(port.retained_card().await, None, "after {delay} ms");
    }
}

#[tokio::test]
async fn the_last_replica_clears_the_card_that_it_holds() {
    let (port, _broker) = broker().await;
    let [a, b, last] = replicas(&port).await;
    tokio::join!(leave(last, LastReplica), leave(a, OthersRemain), leave(b, OthersRemain));
    assert_eq!(port.retained_card().await, None);
}

#[tokio::test]
async fn the_last_replica_clears_a_dead_holders_card() {
    let (port, _broker) = broker().await;
    let [last] = replicas(&port).await;
    let (_holder, proxy) = mortal_holder(&port, &last).await;
    tokio::join!(leave(last, LastReplica), proxy.cut());
    assert_eq!(port.retained_card().await, None);
}

#[tokio::test]
async fn the_last_replica_can_keep_the_card() {
    let (port, _broker) = broker().await;
    let options = greeter_options(port.url()).keep_card_at_shutdown(true);
    let last = start(options, card("Last", "greetings", &[])).await.unwrap();
    let holder = register(port.url(), "Holder").await;
    reaches(&last, StandingBy).await;
    tokio::join!(leave(last, LastReplica), leave(holder, OthersRemain));
    assert_eq!(retained_status(&port).await.unwrap(), "offline");
}

#[tokio::test]
async fn the_last_replica_leaves_a_newcomer_alone() {
    let (port, _broker) = broker().await;
    let [last, newcomer] = replicas(&port).await;
    let mut recorder = recorder(&port).await;
    leave(last, LastReplica).await;
    assert_eq!(recorder.exchange([]).await, []);
    assert_eq!(newcomer.state(), Registered);
}

/// Replies once at first, and again when it is told to.
#[derive(Default)]
struct Slow(Notify);

impl Responder for Slow {
    fn respond(self: Arc<Self>, mut request: IncomingRequest, _: usize) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            say(&mut request.replier, ["begun"]).await;
            self.0.notified().await;
            request.replier.finish("done".into()).await.unwrap();
        })
    }
}

#[tokio::test]
async fn a_call_is_answered_after_the_address_has_been_handed_over() {
    let (port, _broker) = broker().await;
    let [successor] = replicas(&port).await;
    let slow = Arc::new(Slow::default());
    let options = greeter_options(port.url()).serve(slow.clone());
    let holder = start(options, card("Holder", "greetings", &[])).await.unwrap();
    reaches(&successor, StandingBy).await;

    let replies = "$a2a/v1/reply/test/raw/caller/r";
    let mut caller = RawClient::connect(port.address).await;
    caller.subscribe(Filter::new(replies, QoS::AtMostOnce)).await;
    let properties =
        PublishProperties { response_topic: Some(replies.into()), ..Default::default() };
    let requests = format!("$a2a/v1/request/{GREETER}");
    port.publish([Publish::new(requests, QoS::AtMostOnce, "{}", Some(properties))]).await;
    assert_eq!(caller.next_message().await.payload, "begun");

    let drain = async {
        reaches(&successor, Registered).await;
        slow.0.notify_one();
    };
    holder.shutdown_around(OthersRemain, drain).await;
    assert_eq!(caller.next_message().await.payload, "done");
    assert_eq!(successor.state(), Registered);
}
