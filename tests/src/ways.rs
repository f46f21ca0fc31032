use a2akit::prelude::*;
use a2akit::protocol::Version;
use a2akit::{ClientBuilder, ServerHandle};

use crate::{scripted, start};

/// A binding and a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Way(pub &'static str, pub Version);

impl Way {
    /// A client that calls only this way.
    pub fn builder(self) -> ClientBuilder {
        A2AClient::builder().binding(self.0).version(self.1)
    }

    /// Starts a server, with a client for it.
    pub async fn serve(self, server: A2AServer) -> (ServerHandle, A2AClient) {
        let server = start(server).await;
        let client = self.builder().connect(server.url()).await.expect("the client connects");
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

/// Makes a test of each `async fn(Way)` for every binding and version.
#[macro_export]
macro_rules! in_every_way {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            $crate::in_every_way!(@ $scenario: json_rpc JSON_RPC V1_0, json_rpc_0_3 JSON_RPC V0_3, rest REST V1_0, grpc GRPC V1_0);
        }
    )*};
    (@ $scenario:ident: $($name:ident $binding:ident $version:ident),*) => {$(
        #[tokio::test(flavor = "multi_thread")]
        async fn $name() {
            use a2akit::protocol::{self, Version};
            super::$scenario($crate::Way(protocol::$binding, Version::$version)).await;
        }
    )*};
}
