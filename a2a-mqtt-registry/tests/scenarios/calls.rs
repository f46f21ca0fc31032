//! The transport under calls, when the broker is strict, odd or stuck.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use a2akit_core::ErrorKind;
use a2akit_mqtt_registry::calls::{
    CallTimeouts, IncomingRequest, Outgoing, Replies, RequestKind, Responder,
};
use a2akit_mqtt_registry::{BrokerOptions, Directory, Registration, RegistrationState};
use futures::future::{BoxFuture, try_join_all};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Packet, Publish, PublishProperties, SubscribeReasonCode};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, mpsc, watch};

use super::fixtures::*;
use super::proxy::{Proxy, Toward};
use super::raw_client::in_time;

struct Answering<F>(F);

impl<F, Work> Responder for Answering<F>
where
    F: Fn(IncomingRequest) -> Work + Send + Sync + 'static,
    Work: Future<Output = ()> + Send + 'static,
{
    fn respond(self: Arc<Self>, request: IncomingRequest, _: usize) -> BoxFuture<'static, ()> {
        Box::pin(self.0(request))
    }
}

async fn serve(broker: impl Into<BrokerOptions>, responder: impl Responder) -> Registration {
    let options = greeter_options(broker).serve(Arc::new(responder));
    start(options, card("Greeter", "greetings", &[])).await.unwrap()
}

fn acknowledging() -> impl Responder {
    Answering(|mut it: IncomingRequest| async move { _ = it.replier.finish("ok".into()).await })
}

fn request(bytes: usize) -> Outgoing {
    Outgoing {
        to: address(GREETER),
        kind: RequestKind::NewTask,
        pool: None,
        may_go_elsewhere: false,
        task_id: Some("the-task".into()),
        context_id: None,
        payload: vec![b'x'; bytes].into(),
        properties: Vec::new(),
        timeouts: CallTimeouts { first_reply: Duration::from_secs(80), ..Default::default() },
    }
}

async fn read_all(mut replies: Replies) -> Vec<String> {
    let mut all = Vec::new();
    while let Some(reply) = in_time(replies.next()).await.unwrap() {
        all.push(String::from_utf8(reply.into()).unwrap());
    }
    all
}

#[tokio::test]
async fn an_agent_that_was_called_cannot_answer_another_call() {
    let (port, _broker) = broker().await;
    let (arrived, mut requests) = mpsc::unbounded_channel();
    let holding = Answering(move |it: IncomingRequest| {
        _ = arrived.send(it.replier);
        async {}
    });
    let (_agent, proxy) = (serve(port.url(), holding).await, Proxy::to(&port).await);
    let (record, sent) = watch::channel(PublishProperties::default());
    proxy.set_rule(move |toward, packet| {
        if let (Toward::Broker, Packet::Publish(message)) = (toward, packet)
            && message.payload == "x"
        {
            record.send_replace(message.properties.clone().unwrap());
        }
        true
    });
    let directory = Directory::connect(&proxy.url).await.unwrap();
    let answer = async { requests.recv().await.unwrap().finish("first".into()).await };
    tokio::try_join!(directory.call(request(1)), answer).unwrap();

    // From what the first call showed, guess the next by counting on in each of its digits.
    let seen = sent.borrow().clone();
    let correlation = seen.correlation_data.unwrap();
    let guesses = (0..correlation.len()).flat_map(|at| [(at, 0), (at, 1), (at, 2)]);
    let forgeries = guesses.map(|(at, step)| {
        let mut guess = correlation.to_vec();
        guess[at] += step;
        let properties =
            PublishProperties { correlation_data: Some(guess.into()), ..Default::default() };
        let topic = seen.response_topic.as_ref().unwrap();
        Publish::new(topic, QoS::AtMostOnce, "forged", Some(properties))
    });
    let answer = async {
        let mut replier = requests.recv().await.unwrap();
        port.publish(forgeries).await;
        replier.finish("genuine".into()).await
    };
    let (replies, ()) = tokio::try_join!(directory.call(request(2)), answer).unwrap();
    assert_eq!(read_all(replies).await, ["genuine"]);
}

#[tokio::test]
async fn a_panic_in_the_responder_costs_only_its_call() {
    let (port, _broker) = broker().await;
    let panicking = Answering(|mut it: IncomingRequest| {
        assert_ne!(it.payload.len(), 1, "a panic before the work begins");
        async move {
            assert_ne!(it.payload.len(), 2, "a panic in its first poll");
            _ = it.replier.finish("ok".into()).await;
        }
    });
    let (agent, directory) = (serve(port.url(), panicking).await, port.directory().await);
    let mut state = agent.watch();
    state.mark_unchanged();
    tokio::select! {
        biased;
        _ = directory.call(request(1)) => unreachable!(),
        _ = directory.call(request(2)) => unreachable!(),
        _ = async { for _ in 0..3 { directory.call(request(3)).await.unwrap(); } } => {}
    }
    assert!(!state.has_changed().unwrap());
}

#[tokio::test]
async fn replies_that_are_ready_together_share_messages_within_the_brokers_limit() {
    let (port, _broker) = broker().await;
    let (proxy, messages) = (Proxy::to(&port).await, Arc::new(AtomicUsize::new(0)));
    let count = messages.clone();
    proxy.set_rule(move |toward, packet| {
        match (toward, packet) {
            (_, Packet::ConnAck(ack)) => {
                ack.properties.as_mut().unwrap().max_packet_size = Some(8000);
            }
            (Toward::Broker, Packet::Publish(message)) if message.payload.starts_with(b"#") => {
                count.fetch_add(1, SeqCst);
            }
            _ => {}
        }
        true
    });
    // The one in the middle fits a packet only by itself.
    let reply = |n: usize| format!("#{n:0width$}", width = if n == 500 { 7500 } else { 18 });
    let streaming = Answering(move |mut it: IncomingRequest| async move {
        let replies: Vec<_> = (0..1000).map(reply).collect();
        say(&mut it.replier, replies.iter().map(String::as_str)).await;
        it.replier.finish(reply(1000).into()).await.unwrap();
    });
    let (_agent, directory) = (serve(&proxy.url, streaming).await, port.directory().await);
    let replies = read_all(directory.call(request(1)).await.unwrap()).await;
    assert_eq!(replies, (0..=1000).map(reply).collect::<Vec<_>>());
    assert_eq!(messages.load(SeqCst), 8);
}

#[tokio::test]
async fn replies_that_are_lost_with_the_agents_connection_are_sent_again() {
    let (port, _broker) = broker().await;
    let (proxy, go_on) = (Proxy::to(&port).await, Arc::new(Notify::new()));
    let signal = go_on.clone();
    let streaming = Answering(move |mut it: IncomingRequest| {
        let signal = signal.clone();
        async move {
            say(&mut it.replier, ["first"]).await;
            signal.notified().await;
            say(&mut it.replier, ["lost"]).await;
            signal.notified().await;
            it.replier.finish("last".into()).await.unwrap();
        }
    });
    let (_agent, directory) = (serve(&proxy.url, streaming).await, port.directory().await);
    let replies = directory.call(request(1)).await.unwrap();
    let (note_loss, mut losses) = mpsc::unbounded_channel();
    proxy.set_rule(move |_, packet| match packet {
        Packet::Publish(message) if message.payload == "lost" => note_loss.send(()).is_err(),
        _ => true,
    });
    go_on.notify_one();
    in_time(losses.recv()).await;
    proxy.cut().await;
    proxy.pass_everything();
    proxy.mend();
    go_on.notify_one();
    assert_eq!(read_all(replies).await, ["first", "lost", "last"]);
}

#[tokio::test]
async fn a_request_that_is_lost_in_a_takeover_goes_to_the_process_that_it_was_for() {
    let (port, _broker) = broker().await;
    let named = |name: &'static str| {
        Answering(move |mut it: IncomingRequest| async move {
            _ = it.replier.finish(name.into()).await;
        })
    };
    let proxy = Proxy::to(&port).await;
    let (_old, directory) = (serve(&proxy.url, named("old")).await, port.directory().await);
    let (note_loss, mut losses) = mpsc::unbounded_channel();
    let mut note_loss = Some(note_loss);
    proxy.set_rule(move |_, packet| match packet {
        Packet::Publish(message) if message.payload == "x" => {
            note_loss.take().is_none_or(|note| note.send(()).is_err())
        }
        _ => true,
    });
    let deploy = async {
        losses.recv().await;
        serve(port.url(), named("new")).await
    };
    let (replies, _new) = tokio::join!(in_time(directory.call(request(1))), deploy);
    assert_eq!(read_all(replies.unwrap()).await, ["old"]);
    assert_eq!(read_all(directory.call(request(2)).await.unwrap()).await, ["new"]);
}

#[tokio::test]
async fn a_request_may_fill_the_brokers_packet_to_the_byte() {
    let (port, _broker) = broker().await;
    let (_agent, proxy) = (serve(port.url(), acknowledging()).await, Proxy::to(&port).await);
    let (sent, size) = watch::channel(0);
    proxy.set_rule(move |toward, packet| {
        match (toward, packet) {
            (_, Packet::ConnAck(ack)) => {
                ack.properties.as_mut().unwrap().max_packet_size = Some(2000)
            }
            (Toward::Broker, Packet::Publish(message)) if message.payload.starts_with(b"x") => {
                sent.send_replace(message.size());
            }
            _ => {}
        }
        true
    });
    let directory = Directory::connect(&proxy.url).await.unwrap();
    directory.call(request(1000)).await.unwrap();
    let room = 1000 + 2000 - *size.borrow();
    let error = directory.call(request(room + 1)).await.err().unwrap();
    assert_error(&error, ErrorKind::LimitExceeded, "2001 bytes is over the broker's limit of 2000");
    directory.call(request(room)).await.unwrap();
    assert_eq!(*size.borrow(), 2000);
}

#[tokio::test]
async fn many_streams_that_are_dropped_at_once_cost_no_other_call() {
    let (port, _broker) = broker().await;
    let holding = Answering(|mut it: IncomingRequest| async move {
        say(&mut it.replier, ["begun"]).await;
        std::future::pending().await
    });
    let (_agent, directory) = (serve(port.url(), holding).await, port.directory().await);
    directory.call(request(1)).await.unwrap();
    let mut streams = Vec::new();
    // More in all than the connection's queue holds.
    for _ in 0..15 {
        streams.extend(try_join_all((0..100).map(|_| directory.call(request(1)))).await.unwrap());
    }
    drop(streams);
    directory.call(request(1)).await.unwrap();
}

#[tokio::test]
async fn a_broker_that_turns_the_keep_alive_off_keeps_its_client() {
    let (port, _broker) = broker().await;
    let proxy = Proxy::to(&port).await;
    proxy.set_rule(|_, packet| {
        if let Packet::ConnAck(ack) = packet {
            ack.properties.as_mut().unwrap().server_keep_alive = Some(0);
        }
        !matches!(packet, Packet::PingResp(_))
    });
    register(&proxy.url, "Greeter").await.shutdown().await;
}

#[tokio::test]
async fn a_pool_on_a_broker_with_no_shared_subscriptions_is_an_error_at_start() {
    let (port, _broker) = broker().await;
    let (proxy, mut is_shared) = (Proxy::to(&port).await, false);
    proxy.set_rule(move |_, packet| {
        match packet {
            Packet::Subscribe(it) => is_shared = it.filters[0].path.starts_with("$share/"),
            Packet::SubAck(ack) if is_shared => {
                ack.return_codes.fill(SubscribeReasonCode::SharedSubscriptionsNotSupported);
            }
            _ => {}
        }
        true
    });
    let options = greeter_options(&proxy.url).pool("workers").serve(Arc::new(acknowledging()));
    let error = start(options, card("Greeter", "greetings", &[])).await.unwrap_err();
    assert_error(&error, ErrorKind::InvalidConfig, "SharedSubscriptionsNotSupported");
}

#[tokio::test]
async fn a_broker_that_stops_reading_in_the_middle_of_a_reply_counts_as_lost() {
    let (port, _broker) = broker().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, broker) = (format!("mqtt://{}", listener.local_addr().unwrap()), port.address);
    let (freeze, frozen) = watch::channel(false);
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let (mut broker, mut frozen) =
                (TcpStream::connect(broker).await.unwrap(), frozen.clone());
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = frozen.changed() => std::future::pending().await,
                    _ = tokio::io::copy_bidirectional(&mut client, &mut broker) => {}
                }
            });
        }
    });
    let (hand_over, mut asked) = mpsc::unbounded_channel();
    let handing_over = Answering(move |it: IncomingRequest| {
        _ = hand_over.send(it.replier);
        async {}
    });
    let (agent, directory) = (serve(url, handing_over).await, port.directory().await);
    let replier = tokio::select! {
        replier = asked.recv() => replier,
        outcome = directory.call(request(1)) => panic!("nothing was replied: {outcome:?}"),
    };

    freeze.send_replace(true);
    say(&mut replier.unwrap(), [&*"x".repeat(48 << 20)]).await;
    tokio::time::pause();
    reaches(&agent, RegistrationState::Connecting).await;
}
