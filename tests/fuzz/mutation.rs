//! Small random changes to bytes, text and JSON.

use bytes::Bytes;
use fastrand::Rng;
use serde_json::{Value, json};

/// Text that means something to one decoder or another, with `|` between.
const WORDS: &str = "|0|-1|+1|1.0|0.3|-0|1e400|1e19|2147483648|9007199254740993|18446744073709551615|\
    true|null|\"|\\|\\ud800|\\u0000|{|}|[|]|,|:|/|.|..|%|%2F|%ff|&|=|?|#|+| |\t|\n|\r|\u{feff}|図|🌦|\
    AA|_-8=|data|text|file|bytes|uri|raw|url|kind|message|task|status-update|user|working|type|\
    task_id|tenant|blocking|oauth2|JSONRPC|ROLE_UNSPECIFIED|TASK_STATE_UNSPECIFIED|\
    0000-01-01T00:00:00Z|9999-12-31T23:59:59.999999999Z|2026-06-30T23:59:60.0001+23:59";

pub fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.usize(..items.len())]
}

fn word(rng: &mut Rng) -> &'static str {
    pick::<&str>(rng, &Vec::from_iter(WORDS.split('|')))
}

pub fn bytes(rng: &mut Rng, sample: &[u8]) -> Bytes {
    let mut bytes = sample.to_vec();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + (1 << rng.usize(..6)));
        let (end, new) = match rng.u8(..7) {
            0 => (end, Vec::new()),
            1 => (start, bytes[start..end].to_vec()),
            2 => (start, word(rng).into()),
            3 => (end, word(rng).into()),
            // These keep the lengths that protobuf has written around them.
            4 => (end, vec![*pick(rng, &[0, 1, 0x7f, 0x80, 0xff]); end - start]),
            _ => {
                bytes.get_mut(start).into_iter().for_each(|byte| *byte ^= 1 << rng.u8(..8));
                continue;
            }
        };
        bytes.splice(start..end, new);
    }
    bytes.into()
}

pub fn text(rng: &mut Rng, sample: &str) -> String {
    if rng.u8(..3) == 0 {
        return word(rng).to_owned();
    }
    String::from_utf8_lossy(&bytes(rng, sample.as_bytes())).into_owned()
}

/// Mostly stays JSON, so as to get past the parser.
pub fn json(rng: &mut Rng, sample: &[u8]) -> Bytes {
    if rng.u8(..5) == 0 {
        return bytes(rng, sample);
    }
    let mut root: Value = serde_json::from_slice(sample).unwrap();
    for _ in 0..rng.usize(1..4) {
        let donor = any_node(rng, &mut root).clone();
        let node = any_node(rng, &mut root);
        change(rng, node, donor);
    }
    root.to_string().into()
}

fn change(rng: &mut Rng, node: &mut Value, donor: Value) {
    match (rng.u8(..8), node) {
        (0..4, Value::String(old)) => *old = text(rng, old),
        (0..4, Value::Object(fields)) if !fields.is_empty() => {
            let key = fields.keys().nth(rng.usize(..fields.len())).unwrap().clone();
            let value = if rng.bool() { fields.remove(&key).unwrap() } else { donor };
            fields.insert(text(rng, &key), value);
        }
        (0..4, Value::Array(items)) => items.push(donor),
        (4, node) => *node = donor,
        (5, node) => *node = pick(rng, &[json!([node]), json!([]), json!({}), json!(null)]).clone(),
        (_, node) => *node = word(rng).parse().unwrap_or_else(|_| rng.i8(-1..10).into()),
    }
}

fn any_node<'a>(rng: &mut Rng, root: &'a mut Value) -> &'a mut Value {
    let mut index = rng.usize(..size(root));
    let mut node = root;
    while index > 0 {
        index -= 1;
        let children: Vec<_> = match node {
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => fields.values_mut().collect(),
            _ => unreachable!("a leaf has only the index 0"),
        };
        let mut skip = |child: &&mut Value| index.checked_sub(size(child)).map(|it| index = it);
        node = children.into_iter().find(|child| skip(child).is_none()).unwrap();
    }
    node
}

fn size(node: &Value) -> usize {
    1 + match node {
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields.values().map(size).sum(),
        _ => 0,
    }
}
