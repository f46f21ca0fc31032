use a2akit_core::json::Bounds;
use a2akit_core::*;
use bytes::Bytes;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::samples;

fn written(write: impl FnOnce(&mut Vec<u8>) -> Result<(), A2AError>) -> Result<Bytes, A2AError> {
    let mut frame = Vec::new();
    write(&mut frame).inspect_err(|_| assert!(frame.is_empty()))?;
    assert_eq!(grpc::message_length(&frame).unwrap(), Some(frame.len() - grpc::PREFIX_BYTES));
    Ok(Bytes::from(frame).slice(grpc::PREFIX_BYTES..))
}

fn sending(parts: impl IntoParts) -> Result<Bytes, A2AError> {
    written(|frame| grpc::write_request(frame, &Request::SendMessage(Message::user(parts).into())))
}

fn parts(send: impl Into<Bytes>, bounds: Bounds) -> Result<Vec<Part>, A2AError> {
    let request = grpc::read_request(Operation::SendMessage, send.into(), bounds)?;
    Ok(request.as_send().unwrap().message.parts.clone())
}

fn carried(data: Value) -> Result<Value, A2AError> {
    Ok(parts(sending(Part::from(data))?, Bounds::default())?[0].as_data().unwrap().clone())
}

#[test]
fn every_field_of_every_operation_comes_back() {
    for &operation in Operation::ALL {
        let (request, response) = samples::call(operation);
        let bytes = written(|frame| grpc::write_request(frame, &request)).unwrap();
        assert_eq!(grpc::read_request(operation, bytes, Bounds::default()).unwrap(), request);
        let bytes = written(|frame| grpc::write_response(frame, &response)).unwrap();
        assert_eq!(grpc::read_response(operation, bytes, Bounds::default()).unwrap(), response);
    }
    for event in samples::events() {
        let bytes = written(|frame| grpc::write_event(frame, (&event).into())).unwrap();
        assert_eq!(grpc::read_event(bytes, Bounds::default()).unwrap(), event);
    }
}

#[test]
fn fields_come_in_any_order_split_or_unknown() {
    // The message twice, with a part in each, around a varint, a fixed32 and a group.
    let send = b"\x12\x05\x2a\x03\x0a\x01a\x78\x01\x7d1234\x7b\x08\x01\x7c\x12\x08\x2a\x06\x32\x01f\x12\x01\xff";
    let expected = [Part::text("a"), Part::raw(vec![0xff]).filename("f")];
    assert_eq!(parts(&send[..], Bounds::default()).unwrap(), expected);
}

#[test]
fn a_wrong_field_is_named() {
    for (send, expected) in [
        (&b"\x12\x02\x2a\x00"[..], "message.parts[0]: needs one of text, raw, url and data"),
        (b"\x12\x03\x0a\x01\xff", "message.messageId: is not UTF-8"),
        (b"\x12\x02\x20\x09", "message.role: has the unknown value 9"),
        (b"\x10\x01", "message: has the wrong type"),
        (
            b"\x12\x0d\x2a\x0b\x22\x09\x11\0\0\0\0\0\0\xf8\x7f",
            "message.parts[0].data: holds a number that is not finite",
        ),
    ] {
        let error = parts(send, Bounds::default()).unwrap_err();
        assert_eq!((error.kind(), error.message()), (ErrorKind::InvalidParams, expected));
    }
}

#[test]
fn whole_doubles_are_integers_and_no_integer_is_rounded() {
    let data = json!([3.0, -0.0, 0.5, 1e300, 1_u64 << 63, i64::MIN]);
    let expected = "[3,-0.0,0.5,1e+300,9223372036854775808,-9223372036854775808]";
    assert_eq!(carried(data).unwrap(), serde_json::from_str::<Value>(expected).unwrap());
    for id in [json!((1_u64 << 53) + 1), json!(i64::MAX), json!(u64::MAX)] {
        let error = carried(json!({"id": id})).unwrap_err();
        assert_eq!(error.field(), Some("message.parts[0].data"));
        assert!(error.message().contains("2^53"), "{error}");
    }
}

#[test]
fn a_large_file_shares_the_message_and_a_small_one_does_not_keep_it_alive() {
    let send = sending([Part::raw(vec![7; 1000]), Part::raw(vec![7; 10])]).unwrap();
    assert!(send.len() < 1100);
    let is_shared = |part: &Part| send.as_ptr_range().contains(&part.as_raw().unwrap().as_ptr());
    let read = parts(send.clone(), Bounds::default()).unwrap();
    assert_eq!(read.iter().map(is_shared).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn nesting_is_bounded_where_it_is_in_json() {
    for levels in 120..130 {
        let data = (0..levels).fold(json!(1), |inner, level| match level % 2 {
            0 => json!([inner]),
            _ => json!({"in": inner}),
        });
        let as_json = json!(SendMessageRequest::new(Part::from(data.clone()))).to_string();
        let expected = json::check_bounds(&as_json, Bounds::default()).map(|()| data.clone());
        assert_eq!(
            carried(data).map_err(|it| it.to_string()),
            expected.map_err(|it| it.to_string())
        );
    }
}

#[test]
fn small_bytes_cannot_take_much_memory() {
    let bounds = Bounds { memory: 1 << 16, ..Bounds::default() };
    for many in [vec![Part::text(""); 1000], vec![Part::text("").metadata("k", vec![(); 2000])]] {
        let error = parts(sending(many).unwrap(), bounds).unwrap_err();
        assert!(error.message().contains("limit of 65536 bytes of memory"), "{error}");
    }
    assert!(parts(sending(vec![Part::text(""); 50]).unwrap(), bounds).is_ok());
}

#[test]
fn an_error_keeps_its_kind_text_task_and_field() {
    let sent = A2AError::invalid_param("message.parts", "は 100%\nwrong").with_task_id("t");
    let trailers = grpc::write_status(Err(&sent));
    assert_eq!(trailers["grpc-status"], "3");
    let read = grpc::read_status(&trailers).unwrap().unwrap_err();
    assert_eq!(
        (read.code(), read.message(), read.task_id()),
        (-32602, sent.message(), sent.task_id())
    );
    assert_eq!(read.data().unwrap()[1]["fieldViolations"][0]["field"], "message.parts");

    let long = A2AError::invalid_param("id", "図".repeat(9000)).with_task_id("t".repeat(1024));
    assert!(grpc::write_status(Err(&long)).values().map(|it| it.len()).sum::<usize>() < 7000);
    assert!(grpc::read_status(&grpc::write_status(Ok(()))).unwrap().is_ok());
}

#[test]
fn a_status_with_unreadable_details_or_text_is_read_by_its_code() {
    let mut trailers = grpc::write_status(Err(&A2AError::new(ErrorKind::TaskNotCancelable, "")));
    let kind = |trailers: &_| grpc::read_status(trailers).unwrap().unwrap_err().kind();
    assert_eq!(kind(&trailers), ErrorKind::TaskNotCancelable);
    trailers.insert("grpc-status-details-bin", "not base64".try_into().unwrap());
    assert_eq!(kind(&trailers), ErrorKind::UnsupportedOperation);
    trailers.insert("grpc-message", "caf%E9%20100%".try_into().unwrap());
    let error = grpc::read_status(&trailers).unwrap().unwrap_err();
    assert_eq!(
        (error.kind(), error.message()),
        (ErrorKind::UnsupportedOperation, "caf\u{fffd} 100%")
    );
}

/// Replaces each number with one that protobuf holds as it is.
fn with_portable_numbers(value: &mut Value) {
    match value {
        Value::Number(number) => match number.as_i64() {
            Some(whole) => *value = (whole >> 11).into(),
            None if number.as_f64().unwrap().fract() == 0.0 => *value = 0.25.into(),
            None => {}
        },
        Value::Array(items) => items.iter_mut().for_each(with_portable_numbers),
        Value::Object(entries) => entries.values_mut().for_each(with_portable_numbers),
        _ => {}
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn events_come_back_as_they_were_written(event in crate::wire::event()) {
        let mut event = json!(event);
        with_portable_numbers(&mut event);
        let event: Event = serde_json::from_value(event).unwrap();
        let bytes = written(|frame| grpc::write_event(frame, (&event).into())).unwrap();
        prop_assert_eq!(grpc::read_event(bytes, Bounds::default()).unwrap(), event);
    }

    #[test]
    fn an_integer_comes_back_or_is_refused(whole: i64, shift in 0..16_u32) {
        let whole: i64 = whole >> shift;
        match carried(whole.into()) {
            Ok(read) => prop_assert_eq!(read, json!(whole)),
            Err(_) => prop_assert!(whole.unsigned_abs() > 1 << 53),
        }
    }

    #[test]
    fn damaged_requests_are_read_or_refused(
        operation in prop::sample::select(Operation::ALL),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let request = samples::call(operation).0;
        let mut bytes = written(|frame| grpc::write_request(frame, &request)).unwrap().to_vec();
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        let read = grpc::read_request(operation, bytes.into(), Bounds::default());
        prop_assert!(read.err().is_none_or(|error| error.code() == -32602));
    }
}
