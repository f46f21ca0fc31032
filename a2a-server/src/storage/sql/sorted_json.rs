//! Data as a `serde_json::Value` would write it, without the memory that a `Value` takes.

use std::fmt;

use a2akit_core::Data;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

/// The data with its keys in order, the last value of a repeated key, and serde_json's spelling of
/// each number. A [`Data`] holds nothing that could make this fail.
pub(super) fn sorted(data: &Data) -> Option<Data> {
    let mut reader = serde_json::Deserializer::from_str(data.json());
    // A `Data` has its own limit on nesting.
    reader.disable_recursion_limit();
    let mut output = Vec::with_capacity(data.json().len());
    Sorted(&mut output).deserialize(&mut reader).ok()?;
    Data::from_json(String::from_utf8(output).ok()?).ok()
}

/// Appends the value that it reads.
struct Sorted<'a>(&'a mut Vec<u8>);

impl<'de> DeserializeSeed<'de> for Sorted<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! write_scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E: de::Error>(self, scalar: $type) -> Result<(), E> {
            serde_json::to_writer(self.0, &scalar).map_err(E::custom)
        }
    )*};
}

impl<'de> Visitor<'de> for Sorted<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    write_scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E>(self) -> Result<(), E> {
        self.0.extend_from_slice(b"null");
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push(b'[');
        while items.next_element_seed(Sorted(self.0))?.is_some() {
            self.0.push(b',');
        }
        close(self.0, b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        // Each entry is the place of a key and of its value in `text`.
        let (mut text, mut entries) = (Vec::new(), Vec::new());
        while let Some(key) = map.next_key::<String>()? {
            let key_start = text.len();
            text.extend_from_slice(key.as_bytes());
            let value_start = text.len();
            map.next_value_seed(Sorted(&mut text))?;
            entries.push((key_start..value_start, value_start..text.len()));
        }
        // The sort is stable, so of equal keys the last comes first, and is the one that is kept.
        entries.reverse();
        entries.sort_by_key(|(key, _)| &text[key.clone()]);
        entries.dedup_by_key(|(key, _)| &text[key.clone()]);
        self.0.push(b'{');
        for (key, value) in entries {
            Sorted(self.0).visit_str::<A::Error>(&String::from_utf8_lossy(&text[key]))?;
            self.0.push(b':');
            self.0.extend_from_slice(&text[value]);
            self.0.push(b',');
        }
        close(self.0, b'}');
        Ok(())
    }
}

/// Ends a list or an object, whose last member has a comma after it.
fn close(output: &mut Vec<u8>, bracket: u8) {
    output.pop_if(|last| *last == b',');
    output.push(bracket);
}
