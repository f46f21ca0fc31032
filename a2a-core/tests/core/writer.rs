//! `json::write` gives the same bytes as serde_json.

use std::collections::BTreeMap;

use a2akit_core::json;
use proptest::prelude::*;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

fn assert_same(value: &impl Serialize) {
    let mut written = Vec::new();
    json::write(&mut written, value);
    assert_eq!(String::from_utf8(written).unwrap(), serde_json::to_string(value).unwrap());
}

const TEXT: &str = r#"([a天🌦\x7f]{0,20}[\x00-\x20"\\/]?){0,6}"#;

fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        TEXT.prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 20, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((TEXT, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_value_is_written_alike(value in values()) {
        assert_same(&value);
    }
}

#[test]
fn every_shape_that_serde_has_is_written_alike() {
    #[derive(Serialize)]
    struct Unit;
    #[derive(Serialize)]
    struct Pair(u8, char);
    #[derive(Serialize)]
    enum Shape {
        Unit,
        Newtype(Unit),
        Tuple(Pair, f32),
        Struct { raw: Box<RawValue>, keys: BTreeMap<i8, u128> },
    }
    let raw = RawValue::from_string(r#"{ "a": "\n" }"#.into()).unwrap();
    assert_same(&(
        [Shape::Unit, Shape::Newtype(Unit), Shape::Tuple(Pair(1, '"'), f32::NAN)],
        Shape::Struct { raw, keys: [(-1, u128::MAX), (2, 0)].into() },
        format_args!("{}\n", '"'),
    ));
}
