//! An error's kind, task and wait cross every binding.

use std::time::Duration;

use a2akit_core::jsonrpc::{self, MqttError};
use a2akit_core::{A2AError, ErrorKind, Id, rest};

fn through(write: impl Fn(&mut Vec<u8>)) -> A2AError {
    let mut text = Vec::new();
    write(&mut text);
    rest::read_error(std::str::from_utf8(&text).unwrap()).unwrap()
}

#[test]
fn the_kind_the_task_and_the_wait_arrive() {
    let wait = Some(Duration::from_millis(1500));
    for kind in [ErrorKind::RateLimited, ErrorKind::OutcomeUnknown, ErrorKind::Unavailable] {
        let sent = A2AError::new(kind, "no").with_task_id("t").with_retry_after(wait);
        let mut arrived = vec![
            through(|text| jsonrpc::write_error(text, "1", &sent)),
            through(|text| rest::write_error(text, kind.http_status(), &sent)),
        ];
        if kind == ErrorKind::Unavailable {
            arrived.push(through(|text| {
                MqttError::ResponderUnavailable.write_error(text, "1", &sent)
            }));
        }
        #[cfg(feature = "grpc")]
        {
            use a2akit_core::grpc::{read_status, write_status};
            arrived.push(read_status(&write_status(Err(&sent))).unwrap().unwrap_err());
        }
        for error in arrived {
            assert_eq!(
                (error.kind(), error.task_id(), error.retry_after()),
                (kind, Some(&Id::from("t")), wait)
            );
        }
    }
}
