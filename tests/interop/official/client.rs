use std::sync::Arc;

use a2a::{A2AError, StreamResponse};
use a2a_client::A2AClientFactory;
use a2a_client::agent_card::AgentCardResolver;
use a2a_client::auth::AuthInterceptor;
use a2a_grpc::GrpcTransportFactory;
use a2akit::Request;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::convert;
use crate::caller::{Answer, Caller, Target};

pub struct Client;

impl Caller for Client {
    fn call(&self, target: &Target, request: Request) -> Answer {
        let events = stream::once(perform(target.clone(), request)).try_flatten();
        events.map_ok(convert).map_err(|error| format!("{}: {error}", error.code)).boxed()
    }
}

async fn perform(
    target: Target,
    request: Request,
) -> Result<BoxStream<'static, Result<StreamResponse, A2AError>>, A2AError> {
    let mut card = AgentCardResolver::new(None).resolve(&target.url).await?;
    // The SDK takes a binding only as a preference.
    card.supported_interfaces.retain(|interface| interface.protocol_binding == target.binding);
    let factory = A2AClientFactory::builder()
        .register(Arc::new(GrpcTransportFactory::new()))
        .with_interceptor(Arc::new(AuthInterceptor::bearer(target.token)))
        .build();
    let client = factory.create_from_card(&card).await?;
    let reply = match request {
        Request::SendStreamingMessage(send) => {
            return client.send_streaming_message(&convert(send)).await;
        }
        Request::SubscribeToTask(task) => return client.subscribe_to_task(&convert(task)).await,
        Request::SendMessage(send) => convert(client.send_message(&convert(send)).await?),
        Request::GetTask(get) => StreamResponse::Task(client.get_task(&convert(get)).await?),
        Request::CancelTask(task) => {
            StreamResponse::Task(client.cancel_task(&convert(task)).await?)
        }
        other => unreachable!("no scenario calls {:?}", other.operation()),
    };
    Ok(stream::iter([Ok(reply)]).boxed())
}
