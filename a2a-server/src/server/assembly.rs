//! Checking each agent's settings, and building the endpoint that they describe.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use a2akit_core::{A2AError, Id};
use arc_swap::ArcSwap;

use super::{A2AServer, Background, Logic, engine};
use crate::card::{Cards, Place};
use crate::endpoint::{Access, Endpoint, MemoryBudget};
use crate::handler::Handler;
use crate::modes::Modes;
use crate::telemetry::Meters;
use crate::trigger::Triggers;

/// The server's own paths, with which no mounted agent's may begin.
const RESERVED_NAMES: [&str; 2] = ["a2a", "tasks"];

/// How far back a schedule makes up for a time that passed while the agent was down.
const LONGEST_CATCH_UP: Duration = Duration::from_secs(300);

/// An agent that has been built, and what is left to do when the server starts.
pub(super) struct BuiltAgent {
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) background: Vec<Background>,
    pub(super) triggers: Triggers,
    #[cfg(feature = "mqtt")]
    pub(super) registry: Option<crate::host::Registry>,
}

/// Builds a server's agents, and remembers what a further one must be checked against.
pub(super) struct Mounting {
    main_access: Access,
    records_metrics: bool,
    budget: Arc<MemoryBudget>,
    public_url: Option<String>,
    agents: HashMap<String, Mounted>,
    /// The stores in use, by their addresses in memory.
    stores: HashSet<usize>,
}

struct Mounted {
    store: Option<usize>,
    needs_start: bool,
}

impl Mounting {
    pub(super) fn new(main: &A2AServer, public_url: Option<&str>) -> Self {
        Self {
            main_access: main.settings.access.clone(),
            records_metrics: main.settings.records_metrics,
            budget: MemoryBudget::new(main.settings.limits.in_flight_bytes),
            public_url: public_url.map(str::to_owned),
            agents: HashMap::new(),
            stores: main.store_address().into_iter().collect(),
        }
    }

    pub(super) fn build_main(&self, main: A2AServer) -> Result<BuiltAgent, A2AError> {
        main.build(None, self)
    }

    pub(super) fn build(
        &mut self,
        name: &str,
        mut agent: A2AServer,
    ) -> Result<BuiltAgent, A2AError> {
        agent.settings.access.inherit(&self.main_access);
        agent.settings.records_metrics |= self.records_metrics;
        if let Some(problem) = self.problem_with(name, &agent) {
            return Err(A2AError::invalid_config(format!("the mounted agent {name:?} {problem}")));
        }
        let mounted = Mounted { store: agent.store_address(), needs_start: agent.needs_start() };
        let built = agent.build(Some(name.into()), self)?;
        self.stores.extend(mounted.store);
        self.agents.insert(name.to_owned(), mounted);
        Ok(built)
    }

    fn problem_with(&self, name: &str, agent: &A2AServer) -> Option<&'static str> {
        let host = &agent.settings.host;
        Some(if !is_valid_name(name) {
            "needs a name of letters, digits and -_.~%, with / between its segments, \
             other than a2a and tasks"
        } else if self.agents.contains_key(name) {
            "is mounted twice"
        } else if host.public_url.is_some() || host.tls_files.is_some() || !host.mounted.is_empty()
        {
            "has a public URL, TLS or mounts of its own, which only the main server can have"
        } else if host.needs_listener() {
            "has served metrics, CORS, routes or a shutdown notice, which only the main server can have"
        } else if agent.store_address().is_some_and(|store| self.stores.contains(&store)) {
            "shares its storage with another agent, which would see its tasks"
        } else {
            return None;
        })
    }

    pub(super) fn check_removable(&self, name: &str) -> Result<(), A2AError> {
        if self.agents.get(name).is_some_and(|agent| agent.needs_start) {
            return Err(A2AError::invalid_config(format!(
                "the agent {name:?} has a registry or background work, so it stops only with the server"
            )));
        }
        Ok(())
    }

    /// Frees an agent's name and its store for another.
    pub(super) fn forget(&mut self, name: &str) {
        if let Some(Mounted { store: Some(store), .. }) = self.agents.remove(name) {
            self.stores.remove(&store);
        }
    }
}

fn is_valid_name(name: &str) -> bool {
    let is_valid_segment = |segment: &str| {
        !matches!(segment, "" | "." | ".." | ".well-known")
            && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~%".contains(&byte))
    };
    let first = name.split('/').next().unwrap_or_default();
    name.split('/').all(is_valid_segment) && !RESERVED_NAMES.contains(&first)
}

impl A2AServer {
    /// Whether the agent has settings that act only when a whole server starts and stops.
    pub(super) fn needs_start(&self) -> bool {
        #[cfg(feature = "mqtt")]
        if self.settings.registry.is_some() {
            return true;
        }
        !self.settings.background.is_empty() || !self.settings.triggers.is_empty()
    }

    fn store_address(&self) -> Option<usize> {
        self.settings.storage.as_ref().map(|storage| Arc::as_ptr(storage).addr())
    }

    /// Checks the settings that matter to callers from outside, and builds the agent.
    fn build(self, name: Option<Id>, server: &Mounting) -> Result<BuiltAgent, A2AError> {
        let (settings, public_url) = (&self.settings, server.public_url.as_deref());
        #[cfg(feature = "mqtt")]
        settings.registry.clone().transpose()?;
        if settings.extended_card.is_some() && settings.access.authenticators.is_empty() {
            return Err(A2AError::invalid_config(
                "an extended card is only for authenticated callers, so it needs an authenticator",
            ));
        }
        if settings.signer.is_some() && public_url.is_none() {
            return Err(A2AError::invalid_config(
                "a signed card needs the URL that it vouches for: set a public URL",
            ));
        }
        if settings.storage.is_some() && matches!(self.logic, Logic::Handler(_)) {
            return Err(A2AError::invalid_config(
                "a handler keeps its own tasks, so its server takes no storage",
            ));
        }
        let built = self.build_unchecked(name, server.budget.clone());
        if let Some(site_url) = public_url {
            let Endpoint { cards, name, .. } = &*built.endpoint;
            let mut fixed = cards.load().with_card(cards.load().card.clone());
            fixed.fix_cards(Place { site_url, name: name.as_ref() })?;
            cards.store(Arc::new(fixed));
        }
        Ok(built)
    }

    pub(super) fn build_unchecked(self, name: Option<Id>, budget: Arc<MemoryBudget>) -> BuiltAgent {
        let Self { logic, mut card, mut settings } = self;
        let meters = settings.records_metrics.then(|| Meters::new(&card.name));
        let (handler, _engine): (Arc<dyn Handler>, _) = match logic {
            Logic::Handler(handler) => (handler, None),
            Logic::Executor(executor) => {
                let engine = engine::build(executor, &settings, meters.clone());
                (engine.clone(), Some(engine))
            }
        };
        if settings.storage.as_ref().is_some_and(|storage| storage.coordinator().is_some()) {
            settings.triggers.catch_up = LONGEST_CATCH_UP.min(settings.limits.retry_window / 2);
        }
        #[cfg(feature = "mqtt")]
        if let Some(Ok(registry)) = &settings.registry {
            let link = Arc::new(crate::executor::BrokerLink::new(registry.clone()));
            if let Some(engine) = &_engine {
                _ = engine.environment().broker.set(link.clone());
            }
            settings.triggers.broker = Some(link);
        }
        for card in [&mut card].into_iter().chain(&mut settings.extended_card) {
            handler.describe(card);
            settings.access.describe(card);
        }
        let cards = Cards {
            #[cfg(feature = "mqtt")]
            broker: settings.broker_for_calls().cloned(),
            modes: Modes::declared_by(&card, settings.extended_card.as_ref()),
            card,
            extended_card: settings.extended_card,
            fixed_cards: Vec::new(),
            modified: SystemTime::now(),
            signer: settings.signer.map(Arc::new),
            authenticators: settings.access.authenticators.clone(),
            #[cfg(feature = "grpc")]
            advertises_grpc: settings.advertises_grpc,
            speaks_v0_3: !settings.without_v0_3,
            deduplicates_sends: _engine.is_some(),
        };
        let endpoint = Arc::new(Endpoint {
            name,
            handler,
            cards: ArcSwap::from_pointee(cards),
            access: settings.access,
            limits: settings.limits,
            budget,
            meters,
            publish_card: Default::default(),
            card_change: Default::default(),
        });
        BuiltAgent {
            #[cfg(feature = "mqtt")]
            registry: settings.registry.and_then(Result::ok).map(|options| crate::host::Registry {
                agent: endpoint.clone(),
                options,
                replicas: _engine.map(|engine| engine as _),
            }),
            endpoint,
            background: settings.background,
            triggers: settings.triggers,
        }
    }
}
