//! Data parts keep their order and their digits, and cost about their size.

use std::hash::{BuildHasher, RandomState};

use a2akit_core::json::{self, Bounds};
use a2akit_core::v0_3::Old;
use a2akit_core::*;
use serde::{Deserialize, Serialize};

const EXACT: &str = r#"{"z":[1.10,-0,1E+2,123456789012345678901234567890],"a":"東\n"}"#;

fn data(json: &str) -> Data {
    json.parse().unwrap()
}

fn written(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap()
}

#[test]
fn data_is_kept_as_it_was_written_but_for_white_space_and_escapes() {
    let spaced = "{ \"z\" : [1.10, -0,\r\n 1E+2, 123456789012345678901234567890 ],\n\t\"a\": \"\\u6771\\n\" }";
    let part: Part = json::read(&format!(r#"{{"data": {spaced} }}"#)).unwrap();
    assert_eq!(written(&part), format!(r#"{{"data":{EXACT}}}"#));
    assert_eq!(part.as_data().unwrap()["z"][0], 1.1);

    // 0.3 wraps what is not an object.
    for json in
        [EXACT, "[1.10]", "null", r#"{"z":1.10,"a":{"$serde_json::private::RawValue":"["}}"#]
    {
        let Old::<Part>(part) = json::read(&written(&Old(&Part::from(data(json))))).unwrap();
        assert_eq!((part.as_json().unwrap().json(), part.metadata.len()), (json, 0));
    }
}

#[test]
fn a_struct_keeps_the_order_of_its_fields_and_can_be_read_back() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row {
        name: String,
        id: u128,
    }
    let row = Row { name: "a".into(), id: u128::MAX };
    let kept = Data::new(&row).unwrap();
    assert_eq!(kept.json(), format!(r#"{{"name":"a","id":{}}}"#, u128::MAX));
    assert_eq!(kept.parse::<Row>().unwrap(), row);
    let error = data(r#"{"name": 1}"#).parse::<Row>().unwrap_err();
    assert!(error.message().starts_with("data: name: invalid type"), "{error}");
}

#[test]
fn a_message_can_be_a_field_of_a_tagged_enum() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Job {
        Send { message: Message },
    }
    let job = Job::Send { message: Message::user(data(r#"{"b":[1,null],"a":{}}"#)) };
    assert_eq!(serde_json::from_str::<Job>(&written(&job)).unwrap(), job);
}

#[test]
fn only_the_order_of_keys_makes_no_difference() {
    let hasher = RandomState::new();
    let one = data(r#"{"a":[1,2],"b":{"c":1,"d":2}}"#);
    for (other, is_same) in [
        (r#"{"b":{"d":2,"c":1},"a":[1,2]}"#, true),
        (r#"{"a":[2,1],"b":{"c":1,"d":2}}"#, false),
        (r#"{"a":[1,2],"b":{"c":2,"d":1}}"#, false),
    ] {
        let other = data(other);
        assert_eq!(
            (one == other, hasher.hash_one(&one) == hasher.hash_one(&other)),
            (is_same, is_same)
        );
    }
}

#[test]
fn what_no_value_can_hold_is_refused() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    for json in ["1e999", r#"["\ud83d"]"#, "{", "1 2", "", &deep] {
        assert_eq!(Data::from_json(json).unwrap_err().kind(), ErrorKind::Parse);
        assert!(serde_json::from_str::<Part>(&format!(r#"{{"data":{json}}}"#)).is_err());
    }
}

#[test]
fn rows_cost_their_size_as_data_and_their_tree_anywhere_else() {
    let rows = format!("[{}]", vec![r#"{"id":1,"v":2}"#; 10_000].join(","));
    let part = Part::from(data(&rows));
    assert!(part.size().memory() < rows.len() + 1000);

    let bounds = Bounds { memory: 100_000, ..Bounds::default() };
    for (frame, is_data) in [
        (r#"{"params":{"message":{"parts":[{"text":"data"},{"data":ROWS}]}}}"#, true),
        (r#"{"result":{"task":{"metadata":{},"artifacts":[{"parts":[{"data":ROWS}]}]}}}"#, true),
        (r#"{"message":{"parts":[{"data":1,"metadata":{"data":ROWS}}]}}"#, false),
        (r#"{"message":{"metadata":{"parts":[{"data":ROWS}]}}}"#, false),
        (r#"{"message":{"parts":[{"data":{}}],"metadata":{"k":ROWS}}}"#, false),
        (r#"{"error":{"data":ROWS}}"#, false),
    ] {
        assert_eq!(
            json::check_bounds(&frame.replace("ROWS", &rows), bounds).is_ok(),
            is_data,
            "{frame}"
        );
    }
}

#[cfg(feature = "grpc")]
#[test]
fn grpc_keeps_the_order_of_keys_and_refuses_to_round_an_integer() {
    let carried = |json| {
        let mut frame = Vec::new();
        grpc::write_event(&mut frame, EventRef::Message(&Message::agent(data(json))))?;
        let event =
            grpc::read_event(frame[grpc::PREFIX_BYTES..].to_vec().into(), Bounds::default())?;
        Ok::<_, A2AError>(event.text().into_owned())
    };
    let json = r#"{"z":[0.5,null,true,"\"東\"",[],{}],"a":9007199254740992}"#;
    assert_eq!(carried(json).unwrap(), json);
    assert!(carried("123456789012345678901234567890").unwrap_err().message().contains("2^53"));
}
