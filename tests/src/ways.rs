use a2akit::prelude::*;
use a2akit::protocol::{GRPC, JSON_RPC, MQTT, REST, Version};
use a2akit::storage::SqlStorage;
use a2akit::{ClientBuilder, ServerHandle};

use crate::{TestBroker, TestStore, scripted, start};

tokio::task_local! {
    /// The URL of the broker that the scenario runs over.
    static BROKER: String;
    /// The URL of the store that the scenario's servers use, if not memory.
    static STORE: String;
}

/// A binding and a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Way(pub &'static str, pub Version);

impl Way {
    /// Every way but MQTT.
    pub const OVER_HTTP: [Self; 4] = [
        Self(JSON_RPC, Version::V1_0),
        Self(JSON_RPC, Version::V0_3),
        Self(REST, Version::V1_0),
        Self(GRPC, Version::V1_0),
    ];

    /// A client that calls only this way.
    pub fn builder(self) -> ClientBuilder {
        A2AClient::builder().binding(self.0).version(self.1)
    }

    /// Adds what this way needs to a server's settings: gRPC on its card, or a registration.
    pub fn prepare(self, server: A2AServer) -> A2AServer {
        if self.0 == GRPC {
            return server.advertise_grpc();
        }
        if !self.is_mqtt() {
            return server;
        }
        server.registry(BROKER.get(), format!("org/unit/agent-{}", fastrand::u64(..)))
    }

    /// A client with these settings for a server that [`prepare`](Self::prepare) has seen.
    pub async fn connect(self, builder: ClientBuilder, server: &ServerHandle) -> A2AClient {
        let Some(registration) = server.registration() else {
            return builder.connect(server.url()).await.unwrap();
        };
        let directory = Directory::connect(BROKER.get()).await.unwrap();
        builder
            .trust_broker()
            .discover(&directory, Query::agent(registration.address().agent()))
            .await
            .unwrap()
    }

    /// The scope of credentials for a server.
    pub fn scope(self, server: &ServerHandle) -> String {
        server
            .registration()
            .map_or_else(|| server.url(), |registration| registration.address().to_string())
    }

    /// Runs a scenario over MQTT.
    pub async fn over<F: Future>(
        broker: TestBroker,
        scenario: impl FnOnce(Self) -> F,
    ) -> F::Output {
        BROKER.scope(broker.url(), scenario(Self(MQTT, Version::V1_0))).await
    }

    /// Runs a scenario with each server that [`serve`](Self::serve) starts on a database.
    pub async fn on<F: Future>(store: TestStore, scenario: F) -> F::Output {
        STORE.scope(store.url(), scenario).await
    }

    /// Whether this is MQTT.
    pub fn is_mqtt(self) -> bool {
        self.0 == MQTT
    }

    /// Starts a server, with a client for it.
    pub async fn serve(self, mut server: A2AServer) -> (ServerHandle, A2AClient) {
        if let Ok(url) = STORE.try_get() {
            server = server.storage(SqlStorage::open(url, Id::random().as_str()).await.unwrap());
        }
        let server = start(self.prepare(server)).await;
        let client = self.connect(self.builder(), &server).await;
        let interface = client.interface();
        assert_eq!((&*interface.protocol_binding, interface.version()), (self.0, Some(self.1)));
        (server, client)
    }

    /// The scripted agent, with a client for it.
    pub async fn scripted(self) -> (ServerHandle, A2AClient) {
        self.serve(scripted::server().allow_webhook_host("127.0.0.1")).await
    }

    /// Whether this is A2A 0.3.
    pub fn is_old(self) -> bool {
        self.1 == Version::V0_3
    }
}

/// Makes a test of each `async fn(Way)` for every binding and version, and every database.
#[macro_export]
macro_rules! in_every_way {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            $crate::in_every_http_way!(@ $scenario);

            async fn mqtt(broker: $crate::TestBroker) {
                $crate::Way::over(broker, super::$scenario).await;
            }
            $crate::on_every_broker!(mqtt);

            /// MQTT's callers name their tasks, which takes another path to a lease.
            async fn stored(store: $crate::TestStore) {
                use a2akit::protocol::{JSON_RPC, Version};
                $crate::Way::on(store, async {
                    super::$scenario($crate::Way(JSON_RPC, Version::V1_0)).await;
                    mqtt($crate::TestBroker::start($crate::BrokerKind::Embedded).await).await;
                })
                .await;
            }
            $crate::on_every_database!(stored);
        }
    )*};
}

/// The same, for scenarios that are about HTTP itself.
#[macro_export]
macro_rules! in_every_http_way {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            $crate::in_every_http_way!(@ $scenario);
        }
    )*};
    (@ $scenario:ident) => {
        $crate::in_every_http_way!(@ $scenario: json_rpc JSON_RPC V1_0, json_rpc_0_3 JSON_RPC V0_3, rest REST V1_0, grpc GRPC V1_0);
    };
    (@ $scenario:ident: $($name:ident $binding:ident $version:ident),*) => {$(
        #[tokio::test(flavor = "multi_thread")]
        async fn $name() {
            use a2akit::protocol::{self, Version};
            super::$scenario($crate::Way(protocol::$binding, Version::$version)).await;
        }
    )*};
}
