//! A request that any binding accepts comes back the same, by that binding and by JSON-RPC 1.0.

use a2akit_core::json::{self, Bounds};
use a2akit_core::protocol::Version;
use a2akit_core::{A2AError, Operation, Request, grpc, jsonrpc, rest};
use bytes::Bytes;
use url::form_urlencoded;

use crate::mutation::{self, pick};
use crate::run::{assert_same, fuzz};
use crate::samples;

/// One binding's form of a request.
trait Form: Sized + std::fmt::Debug {
    fn read(&self) -> Result<Request, A2AError>;
    fn with(&self, request: &Request) -> Result<Self, A2AError>;

    fn survives(&self) -> bool {
        let Some(request) = self.read().ok().filter(|it| it.validate().is_ok()) else {
            return false;
        };
        assert_same(&request, &JsonRpc::of(&request, Version::V1_0).unwrap().read().unwrap());
        // A writer may refuse, as REST does an id that is only dots, but it may change nothing.
        if let Ok(written) = self.with(&request) {
            assert_same(&request, &written.read().unwrap());
        }
        true
    }
}

/// A valid request for each operation that the binding has.
fn samples<F>(write: impl Fn(&Request) -> Result<F, A2AError>) -> Vec<F> {
    let valid = |operation: &Operation| {
        let mut request = samples::call(*operation).0;
        if let Request::GetTask(get) = &mut request {
            get.history_length = Some(1);
        }
        request.validate().unwrap();
        write(&request).ok()
    };
    Operation::ALL.iter().filter_map(valid).collect()
}

#[derive(Debug)]
struct JsonRpc(Version, Bytes);

impl JsonRpc {
    fn of(request: &Request, version: Version) -> Result<Self, A2AError> {
        let mut body = Vec::new();
        jsonrpc::write_call(&mut body, 1, request, version).map(|()| Self(version, body.into()))
    }

    fn fuzz(version: Version) {
        let samples = samples(|request| Self::of(request, version));
        let make = |rng: &mut _| {
            let Self(_, body) = pick(rng, &samples);
            Self(version, mutation::json(rng, body))
        };
        fuzz(make, Form::survives);
    }
}

impl Form for JsonRpc {
    fn read(&self) -> Result<Request, A2AError> {
        let call = jsonrpc::Call::read(json::checked_text(&self.1, Bounds::default())?)?;
        let mut request = call.request(self.0)?;
        // 0.3 has no tenants. The server heeds one that is named, but the client names none.
        request.tenant_mut().take_if(|_| self.0 == Version::V0_3);
        Ok(request)
    }

    fn with(&self, request: &Request) -> Result<Self, A2AError> {
        Self::of(request, self.0)
    }
}

#[test]
fn json_rpc() {
    JsonRpc::fuzz(Version::V1_0);
}

#[test]
fn json_rpc_0_3() {
    JsonRpc::fuzz(Version::V0_3);
}

#[derive(Clone, Debug)]
struct Rest {
    method: &'static str,
    path: String,
    query: String,
    body: Bytes,
}

impl Rest {
    fn of(request: &Request) -> Result<Self, A2AError> {
        let (rest::Target { method, path, query }, mut body) = (rest::Target::of(request)?, vec![]);
        json::write(&mut body, request);
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        Ok(Self { method, path, query, body: body.into() })
    }
}

impl Form for Rest {
    fn read(&self) -> Result<Request, A2AError> {
        let body = json::checked_text(&self.body, Bounds::default())?;
        rest::Route::find(self.method, &self.path)?.request(&self.query, body)
    }

    fn with(&self, request: &Request) -> Result<Self, A2AError> {
        Self::of(request)
    }
}

#[test]
fn rest() {
    let samples = samples(Rest::of);
    let make = |rng: &mut fastrand::Rng| {
        let mut form = pick(rng, &samples).clone();
        match (rng.u8(..3), form.method) {
            (0, _) => form.path = mutation::text(rng, &form.path),
            (_, "POST") => form.body = mutation::json(rng, &form.body),
            _ => form.query = mutation::text(rng, &form.query),
        }
        form
    };
    fuzz(make, Form::survives);
}

#[derive(Debug)]
struct Grpc(Operation, Bytes);

impl Grpc {
    fn of(request: &Request) -> Result<Self, A2AError> {
        let mut frame = Vec::new();
        grpc::write_request(&mut frame, request)?;
        Ok(Self(request.operation(), Bytes::from(frame).slice(grpc::PREFIX_BYTES..)))
    }
}

impl Form for Grpc {
    fn read(&self) -> Result<Request, A2AError> {
        grpc::read_request(self.0, self.1.clone(), Bounds::default())
    }

    fn with(&self, request: &Request) -> Result<Self, A2AError> {
        Ok(Self::of(request).expect("what came as protobuf can go as protobuf"))
    }
}

#[test]
fn grpc() {
    let samples = samples(Grpc::of);
    let make = |rng: &mut _| {
        let Grpc(operation, message) = pick(rng, &samples);
        Grpc(*operation, mutation::bytes(rng, message))
    };
    fuzz(make, Form::survives);
}
