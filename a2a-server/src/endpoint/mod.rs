//! One served agent, as every binding calls it.
//!
//! An [`Endpoint`] is a [`Handler`] with all that does not depend on the binding: the card,
//! authentication, operators, the span and the metrics, the layers, the checks of a request, and the
//! memory budget. It may depend on `handler`, `auth`, `card` and `telemetry`, and knows no binding and no engine.

mod access;
mod budget;
mod caller_key;
mod checks;
mod expiry;
mod rate_limit;
mod table;

use std::sync::{Arc, OnceLock};

use a2akit_core::protocol::Version;
use a2akit_core::telemetry::clipped;
use a2akit_core::{A2AError, AgentCard, ErrorKind, Id, Request, Response};
use arc_swap::ArcSwap;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use http::HeaderMap;

pub(crate) use access::Access;
pub(crate) use budget::{BudgetedStream, MemoryBudget, Reservation};
pub(crate) use caller_key::CallerKey;
pub(crate) use checks::needs_version;
pub use rate_limit::Rate;
pub(crate) use rate_limit::RateLimit;
#[cfg(feature = "mqtt")]
pub(crate) use rate_limit::Repeated;
pub(crate) use table::AgentTable;

use crate::auth::{Caller, authenticate_any};
use crate::card::{Cards, Place, Rendering};
use crate::handler::{Binding, CallInfo, Handler, Innermost, Next, Reply, requested_extensions};
use crate::limits::Limits;
use crate::telemetry::{CallWatch, Meters};

/// The target of the log lines that record what operators do.
const AUDIT: &str = "a2akit::audit";

/// The server's base URL as a call reached it. A binding attaches this to a call for the extended
/// card, whose interfaces must name that URL.
#[derive(Clone)]
pub(crate) struct SiteUrl(pub(crate) String);

/// Publishes the endpoint's present card on its broker.
pub(crate) type PublishCard =
    Box<dyn Fn() -> BoxFuture<'static, Result<(), A2AError>> + Send + Sync>;

pub(crate) struct Endpoint {
    /// The agent's path on the server, which is also its tenant. The main agent has none.
    pub(crate) name: Option<Id>,
    pub(crate) handler: Arc<dyn Handler>,
    pub(crate) cards: ArcSwap<Cards>,
    pub(crate) access: Access,
    pub(crate) limits: Limits,
    /// Shared by the agents of one server.
    pub(crate) budget: Arc<MemoryBudget>,
    pub(crate) meters: Option<Arc<Meters>>,
    /// Set once the agent has registered.
    pub(crate) publish_card: OnceLock<PublishCard>,
    /// Held while the card is being replaced.
    pub(crate) card_change: tokio::sync::Mutex<()>,
}

impl Endpoint {
    /// Finds the caller. With no authenticator, every caller is anonymous.
    pub(crate) async fn authenticate(&self, headers: &HeaderMap) -> Result<Caller, A2AError> {
        let Access { authenticators, shares_caller_names, .. } = &self.access;
        let caller = authenticate_any(authenticators, *shares_caller_names, headers).await;
        if let (Err(_), Some(meters)) = (&caller, &self.meters) {
            meters.count_refusal();
        }
        caller
    }

    /// Passes an authenticated call through the layers and the checks to the handler.
    pub(crate) fn call(
        &self,
        mut call: CallInfo,
        request: Request,
    ) -> impl Future<Output = Result<Reply, A2AError>> {
        self.recognize_operator(&mut call, &request);
        let agent_name = || self.cards.load().card.name.clone();
        let watch = CallWatch::begin(agent_name, self.meters.as_ref(), &call, &request);
        let expiry = call.caller.expiry();
        let answer = Next::new(&self.access.layers, self).run(call, request);
        let answer = answer.map(move |reply| match (reply, expiry) {
            (Ok(Reply::Stream(events)), Some(at)) => Ok(Reply::Stream(expiry::end_at(events, at))),
            (reply, _) => reply,
        });
        CallWatch::over(watch, answer)
    }

    /// Only this agent's own list makes an operator, whatever another agent made of the caller.
    fn recognize_operator(&self, call: &mut CallInfo, request: &Request) {
        let is_listed = |name: &&str| self.access.operators.iter().any(|listed| listed == name);
        let operator = call.caller.name().filter(is_listed);
        if let Some(operator) = operator {
            tracing::info!(
                target: AUDIT,
                agent = &*self.cards.load().card.name,
                operator,
                operation = call.operation.name(),
                task = request.task_id().map(|id| clipped(id)),
                binding = call.binding.name(),
                "an operator's call",
            );
        }
        let is_operator = operator.is_some();
        call.caller.set_operator(is_operator);
    }

    /// The extensions that a request asks for and the agent has, as a header's value.
    pub(crate) fn active_extensions(&self, headers: &HeaderMap) -> Option<String> {
        let cards = self.cards.load();
        let declared = cards.card.capabilities.extensions.iter().map(|extension| &*extension.uri);
        let active: Vec<_> =
            declared.filter(|uri| requested_extensions(headers).any(|it| it == *uri)).collect();
        (!active.is_empty()).then(|| active.join(","))
    }

    /// Where this agent is on a server with this base URL.
    pub(crate) fn place<'a>(&'a self, site_url: &'a str) -> Place<'a> {
        Place { site_url, name: self.name.as_ref() }
    }

    /// The public card with every interface, on a server with this base URL.
    pub(crate) fn card(&self, site_url: &str) -> AgentCard {
        self.cards.load().card_at(self.place(site_url), Rendering::Complete).card().clone()
    }

    /// Replaces the card. If the broker does not take it, the old one stays everywhere.
    pub(crate) async fn replace_card(
        &self,
        mut card: AgentCard,
        public_url: Option<&str>,
    ) -> Result<(), A2AError> {
        self.handler.describe(&mut card);
        self.access.describe(&mut card);
        let _changing = self.card_change.lock().await;
        let mut cards = self.cards.load().with_card(card);
        if let Some(site_url) = public_url {
            cards.fix_cards(self.place(site_url))?;
        }
        let old = self.cards.swap(Arc::new(cards));
        let Some(publish) = self.publish_card.get() else { return Ok(()) };
        let published = publish().await;
        if published.is_err() {
            self.cards.store(old);
            _ = publish().await;
        }
        published
    }

    fn extended_card(&self, call: &CallInfo) -> Result<Reply, A2AError> {
        let cards = self.cards.load();
        let Some(card) = &cards.extended_card else {
            // 0.3 has only the one error for this. In 1.0 that error means a card that is declared.
            let kind = match call.version {
                Version::V0_3 => ErrorKind::ExtendedAgentCardNotConfigured,
                Version::V1_0 => ErrorKind::UnsupportedOperation,
            };
            return Err(A2AError::new(kind, "this agent has no extended card"));
        };
        let site_url = call.attached::<SiteUrl>().map_or("", |url| &url.0);
        let rendering = match call.binding {
            Binding::Mqtt | Binding::Local => Rendering::Complete,
            _ => Rendering::ByUrl(call.version),
        };
        let document = cards.render(card, self.place(site_url), rendering)?;
        Ok(Reply::Response(Response::Card(document.into())))
    }
}

impl Innermost for Endpoint {
    fn answer(&self, call: CallInfo, request: Request) -> BoxFuture<'_, Result<Reply, A2AError>> {
        let checked = checks::check(&self.cards.load(), &self.access, &call, &request);
        match (checked, &request) {
            (Err(refusal), _) => ready(Err(refusal)).boxed(),
            (Ok(()), Request::GetExtendedAgentCard(_)) => ready(self.extended_card(&call)).boxed(),
            (Ok(()), _) => self.handler.call(call, request),
        }
    }
}
