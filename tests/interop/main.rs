//! a2akit against the official SDKs, in both directions. `.ci/suites interop` installs them.
//!
//! Each test runs all of [`scenarios`] over one binding. The peers hold no checks of their own: an
//! agent follows the scripted agent's scripts, and a client makes the calls that it is told to.

mod caller;
mod driver;
mod keys;
mod official;
mod ours;
mod peer;
mod scenarios;

use a2akit::protocol::{GRPC, JSON_RPC, REST};

use crate::caller::Target;
use crate::keys::KeyPair;
use crate::peer::Peer;

async fn we_call(peer: Peer, binding: &'static str) {
    let keys = KeyPair::generate();
    let (url, _running) = peer.agent(&keys).await;
    let target = Target::new(url, binding, peer.has_signatures().then_some(keys.public));
    scenarios::run(&ours::Client(peer.version()), target).await;
}

async fn they_call(peer: Peer, binding: &'static str) {
    let keys = KeyPair::generate();
    let server = ours::agent(&keys).await;
    let target = Target::new(server.url(), binding, peer.has_signatures().then_some(keys.public));
    scenarios::run(&*peer.client(), target).await;
}

macro_rules! matrix {
    ($($name:ident: $peer:ident, $binding:ident;)*) => {$(
        mod $name {
            use super::*;

            #[tokio::test]
            async fn our_client_calls_their_agent() {
                we_call(Peer::$peer, $binding).await;
            }

            #[tokio::test]
            async fn their_client_calls_our_agent() {
                they_call(Peer::$peer, $binding).await;
            }
        }
    )*};
}

matrix! {
    python_json_rpc: Python, JSON_RPC;
    python_rest: Python, REST;
    python_grpc: Python, GRPC;
    python_v0_3: PythonV0_3, JSON_RPC;
    js_json_rpc: Js, JSON_RPC;
    js_rest: Js, REST;
    js_grpc: Js, GRPC;
    js_v0_3: JsV0_3, JSON_RPC;
    rust_json_rpc: Rust, JSON_RPC;
    rust_rest: Rust, REST;
    rust_grpc: Rust, GRPC;
}
