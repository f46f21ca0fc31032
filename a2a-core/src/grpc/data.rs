//! Data and metadata as `google.protobuf.Value` and `Struct`, whose only number is the double.

use serde_json::{Number, Value};

use super::field::{read_entry, write_entries};
use super::prelude::*;
use crate::json::{self, Tokens};
use crate::{Data, Metadata};

impl Protobuf for Metadata {
    fn write(&self, writer: &mut Writer<'_>) -> Outcome {
        write_entries(self, 1, writer)
    }

    fn read(reader: Reader<'_>) -> Outcome<Self> {
        let mut entries = Self::new();
        entries.merge(reader).map(|()| entries)
    }

    fn merge(&mut self, reader: Reader<'_>) -> Outcome {
        reader.enter_object()?.fields(|number, field| {
            if number == 1 {
                let (key, value) = read_entry(field)?;
                self.insert(key, value);
            }
            Ok(())
        })
    }

    fn is_unset(&self) -> bool {
        self.is_empty()
    }
}

impl Protobuf for Value {
    fn write(&self, writer: &mut Writer<'_>) -> Outcome {
        match self {
            Self::Null => writer.field(1, &0),
            Self::Number(number) => writer.field(2, &exact_double(number)?),
            Self::String(text) => writer.field(3, text),
            Self::Bool(flag) => writer.field(4, flag),
            Self::Object(entries) => writer.field(5, entries),
            Self::Array(items) => {
                writer.delimited(6, |list| items.iter().try_for_each(|item| list.field(1, item)))
            }
        }
    }

    fn read(reader: Reader<'_>) -> Outcome<Self> {
        let mut value = Self::Null;
        reader.fields(|number, field| {
            value = match number {
                1 => Self::Null,
                2 => Self::Number(json_number(field.value()?)?),
                3 => Self::String(field.value()?),
                4 => Self::Bool(field.value()?),
                5 => Self::Object(field.value()?),
                6 => Self::Array(read_list(field)?),
                _ => return Ok(()),
            };
            Ok(())
        })?;
        Ok(value)
    }
}

fn read_list(reader: Reader<'_>) -> Outcome<Vec<Value>> {
    let mut items = Vec::new();
    reader.enter(1)?.fields(|number, field| {
        if number == 1 {
            items.push(field.spend(1)?.value()?);
        }
        Ok(())
    })?;
    Ok(items)
}

/// Such integers are mostly ids, and a rounded id is another thing's.
fn exact_double(number: &Number) -> Outcome<f64> {
    let is_exact = |double: &f64| number.as_i128().is_none_or(|whole| *double as i128 == whole);
    number.as_f64().filter(is_exact).ok_or_else(would_round)
}

fn would_round() -> Fault {
    Fault::new(
        "holds an integer past 2^53, which gRPC would round; \
         give it as a string, or use a JSON binding",
    )
}

fn json_number(double: f64) -> Outcome<Number> {
    // Comparing bits leaves -0.0 a double.
    let is_whole = (double as i128 as f64).to_bits() == double.to_bits();
    let whole = is_whole.then(|| Number::from_i128(double as i128)).flatten();
    whole
        .or_else(|| Number::from_f64(double))
        .ok_or_else(|| Fault::new("holds a number that is not finite"))
}

/// A data part goes between its JSON text and protobuf with no tree in between.
impl Protobuf for Data {
    fn write(&self, writer: &mut Writer<'_>) -> Outcome {
        let mut tokens = Tokens(self.json());
        write_token(tokens.next().unwrap_or("null"), &mut tokens, writer)
    }

    fn read(reader: Reader<'_>) -> Outcome<Self> {
        let mut text = Vec::with_capacity(reader.bytes.len());
        read_as_json(reader, &mut text)?;
        Self::from_json(String::from_utf8(text).map_err(Fault::new)?).map_err(Fault::new)
    }
}

/// Writes the value that begins with `first`, and takes the rest of it from `tokens`.
fn write_token(first: &str, tokens: &mut Tokens<'_>, writer: &mut Writer<'_>) -> Outcome {
    match first {
        "null" => writer.field(1, &0),
        "true" | "false" => writer.field(4, &(first == "true")),
        "{" => writer.delimited(5, |object| {
            while let Some(key) = tokens.next_member() {
                object.delimited(1, |entry| {
                    write_string(1, key, entry)?;
                    entry.delimited(2, |value| write_token(tokens.value_after_key(), tokens, value))
                })?;
            }
            Ok(())
        }),
        "[" => writer.delimited(6, |list| {
            while let Some(item) = tokens.next_member() {
                list.delimited(1, |value| write_token(item, tokens, value))?;
            }
            Ok(())
        }),
        _ if first.starts_with('"') => write_string(3, first, writer),
        _ => {
            let double: f64 = first.parse().map_err(Fault::new)?;
            let is_long_integer = first.len() > 15 && !first.contains(['.', 'e', 'E']);
            if is_long_integer && format!("{double:.0}") != first {
                return Err(would_round());
            }
            writer.field(2, &double)
        }
    }
}

fn write_string(number: u32, token: &str, writer: &mut Writer<'_>) -> Outcome {
    let text: crate::lenient::Chars<'_> = serde_json::from_str(token).map_err(Fault::new)?;
    writer.delimited(number, |writer| writer.bytes(text.as_bytes()))
}

/// Appends a `google.protobuf.Value` as JSON.
fn read_as_json(reader: Reader<'_>, text: &mut Vec<u8>) -> Outcome {
    let start = text.len();
    text.extend_from_slice(b"null");
    reader.fields(|number, field| {
        if !(1..=6).contains(&number) {
            return Ok(());
        }
        // Of a `oneof`, the last field wins.
        text.truncate(start);
        match number {
            1 => text.extend_from_slice(b"null"),
            2 => json::write(text, &json_number(field.value()?)?),
            3 => json::write(text, &field.value::<String>()?),
            4 => json::write(text, &field.value::<bool>()?),
            5 => read_members(field, text, *b"{}", read_entry_as_json)?,
            _ => read_members(field, text, *b"[]", read_as_json)?,
        }
        Ok(())
    })
}

/// Appends the entries of a `Struct` or the items of a `ListValue`, between their brackets.
fn read_members(
    reader: Reader<'_>,
    text: &mut Vec<u8>,
    [open, close]: [u8; 2],
    read_member: fn(Reader<'_>, &mut Vec<u8>) -> Outcome,
) -> Outcome {
    text.push(open);
    reader.enter(0)?.fields(|number, field| {
        if number == 1 {
            read_member(field, text)?;
            text.push(b',');
        }
        Ok(())
    })?;
    text.pop_if(|last| *last == b',');
    text.push(close);
    Ok(())
}

fn read_entry_as_json(reader: Reader<'_>, text: &mut Vec<u8>) -> Outcome {
    // The value may come before the key.
    let (mut key, mut value) = (String::new(), reader.emptied());
    reader.fields(|number, field| {
        match number {
            1 => key = field.value()?,
            2 => value = field,
            _ => {}
        }
        Ok(())
    })?;
    json::write(text, &key);
    text.push(b':');
    read_as_json(value, text)
}
