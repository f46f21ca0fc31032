//! a2akit's side: the scripted agent, and the client.

use a2akit::prelude::*;
use a2akit::protocol::Version;
use a2akit::{BearerTokens, CardSigner, KeySet, Request, ServerHandle};
use a2akit_tests::scripted;
use futures::stream::{self, BoxStream};
use tokio::net::TcpSocket;

use crate::caller::{Answer, Caller, TOKEN, Target};
use crate::keys::{KEY_ID, KeyPair};

pub async fn agent(keys: &KeyPair) -> ServerHandle {
    // A signed card needs its URL before the server starts. This holds a port without listening.
    let reserved = TcpSocket::new_v4().unwrap();
    reserved.set_reuseaddr(true).unwrap();
    reserved.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = reserved.local_addr().unwrap();
    let server = scripted::server()
        .advertise_grpc()
        .public_url(format!("http://{address}"))
        .authenticator(BearerTokens::new([("peer", TOKEN)]))
        .sign_card(CardSigner::from_pem(KEY_ID, &keys.private).unwrap());
    server.start(address).await.unwrap()
}

pub struct Client(pub Version);

impl Caller for Client {
    fn call(&self, target: &Target, request: Request) -> Answer {
        let events = stream::once(perform(self.0, target.clone(), request)).try_flatten();
        events.map_err(|error| format!("{:?}: {error}", error.kind())).boxed()
    }
}

async fn perform(
    version: Version,
    target: Target,
    request: Request,
) -> Result<BoxStream<'static, Result<Event, A2AError>>, A2AError> {
    let client = connect(version, target).await?;
    let reply: Event = match request {
        Request::SendStreamingMessage(send) => return Ok(client.stream(send).await?.boxed()),
        Request::SubscribeToTask(task) => return Ok(client.subscribe(task.id).await?.boxed()),
        Request::SendMessage(send) => client.send_message(send).await?.into(),
        Request::GetTask(get) => client.get_task(get).await?.into(),
        Request::CancelTask(cancel) => client.cancel_task(cancel).await?.into(),
        other => unreachable!("no scenario calls {:?}", other.operation()),
    };
    Ok(stream::iter([Ok(reply)]).boxed())
}

async fn connect(version: Version, target: Target) -> Result<A2AClient, A2AError> {
    let mut builder = A2AClient::builder().binding(target.binding).version(version);
    if let Some(key) = &target.public_key {
        builder = builder.verify_cards(KeySet::from_pem(KEY_ID, key)?);
    }
    // A token goes only to origins that are named for it, and gRPC may have a port of its own.
    for interface in &A2AClient::connect(&target.url).await?.card().supported_interfaces {
        let address = interface.url.trim_start_matches("http://");
        builder = builder.bearer_token(format!("http://{address}"), target.token);
    }
    builder.connect(&target.url).await
}
