//! An event that the client accepts can be passed on, or stored, as JSON of 1.0.

use a2akit_core::json::{self, Bounds};
use a2akit_core::protocol::Version;
use a2akit_core::v0_3::Old;
use a2akit_core::{Event, EventRef, grpc, jsonrpc};
use bytes::Bytes;

use crate::mutation::{self, pick};
use crate::run::{assert_same, fuzz};
use crate::samples;

fn written(event: &Event, version: Version) -> Vec<u8> {
    let mut reply = Vec::new();
    jsonrpc::write_result(&mut reply, "1", |buffer| match version {
        Version::V1_0 => json::write(buffer, event),
        Version::V0_3 => json::write(buffer, &Old(EventRef::from(event))),
    });
    reply
}

fn read(reply: &[u8], version: Version) -> Option<Event> {
    jsonrpc::read_event(json::checked_text(reply, Bounds::default()).ok()?, version).ok()?.ok()
}

fn survives(event: Option<Event>) -> bool {
    let again = |event| read(&written(event, Version::V1_0), Version::V1_0).unwrap();
    event.as_ref().inspect(|event| assert_same(*event, &again(*event))).is_some()
}

#[test]
fn json_events() {
    let events = samples::events();
    let make = |rng: &mut _| {
        let version = *pick(rng, &[Version::V1_0, Version::V0_3]);
        let sample = written(pick(rng, &events), version);
        (version, mutation::json(rng, &sample))
    };
    fuzz(make, |(version, reply)| survives(read(reply, *version)));
}

#[test]
fn grpc_events() {
    let events = samples::events();
    let make = |rng: &mut _| {
        let mut frame = Vec::new();
        grpc::write_event(&mut frame, pick(rng, &events).into()).unwrap();
        mutation::bytes(rng, &frame[grpc::PREFIX_BYTES..])
    };
    fuzz(make, |it: &Bytes| survives(grpc::read_event(it.clone(), Bounds::default()).ok()));
}
