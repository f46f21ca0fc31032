//! Data and metadata as `google.protobuf.Value` and `Struct`, whose only number is the double.

use serde_json::{Number, Value};

use super::field::{read_entry, write_entries};
use super::prelude::*;
use crate::Metadata;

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
    number.as_f64().filter(is_exact).ok_or_else(|| {
        Fault::new(
            "holds an integer past 2^53, which gRPC would round; \
             give it as a string, or use a JSON binding",
        )
    })
}

fn json_number(double: f64) -> Outcome<Number> {
    // Comparing bits leaves -0.0 a double.
    let is_whole = (double as i128 as f64).to_bits() == double.to_bits();
    let whole = is_whole.then(|| Number::from_i128(double as i128)).flatten();
    whole
        .or_else(|| Number::from_f64(double))
        .ok_or_else(|| Fault::new("holds a number that is not finite"))
}
