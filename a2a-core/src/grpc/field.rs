//! How often a field occurs, and the macros that make a message from a table of its fields.

use std::collections::BTreeMap;

use super::fault::Outcome;
use super::wire::{Protobuf, Reader, Writer};

/// A single, optional, repeated or map field.
pub(super) trait Field {
    fn write_as(&self, number: u32, writer: &mut Writer<'_>) -> Outcome;

    /// Takes in one occurrence of the field.
    fn absorb(&mut self, reader: Reader<'_>) -> Outcome;
}

impl<T: Protobuf> Field for T {
    fn write_as(&self, number: u32, writer: &mut Writer<'_>) -> Outcome {
        if self.is_unset() { Ok(()) } else { writer.field(number, self) }
    }

    fn absorb(&mut self, reader: Reader<'_>) -> Outcome {
        self.merge(reader.expect(T::WIRE_TYPE)?)
    }
}

impl<T: Protobuf> Field for Option<T> {
    fn write_as(&self, number: u32, writer: &mut Writer<'_>) -> Outcome {
        self.iter().try_for_each(|value| writer.field(number, value))
    }

    fn absorb(&mut self, reader: Reader<'_>) -> Outcome {
        match self {
            Some(value) => value.absorb(reader)?,
            None => *self = Some(reader.value()?),
        }
        self.take_if(|value| T::UNSET_IS_NONE && value.is_unset());
        Ok(())
    }
}

impl<T: Protobuf> Field for Vec<T> {
    fn write_as(&self, number: u32, writer: &mut Writer<'_>) -> Outcome {
        self.iter().enumerate().try_for_each(|(index, item)| {
            writer.field(number, item).map_err(|fault| fault.within(&format!("[{index}]")))
        })
    }

    fn absorb(&mut self, reader: Reader<'_>) -> Outcome {
        let item = reader.enter(1)?.value();
        let item = item.map_err(|fault| fault.within(&format!("[{}]", self.len())))?;
        // Most lists have one item, and a first push would make room for four.
        self.reserve_exact(usize::from(self.is_empty()));
        self.push(item);
        Ok(())
    }
}

impl<T: Protobuf> Field for BTreeMap<String, T> {
    fn write_as(&self, number: u32, writer: &mut Writer<'_>) -> Outcome {
        write_entries(self, number, writer)
    }

    fn absorb(&mut self, reader: Reader<'_>) -> Outcome {
        let (key, value) = read_entry(reader)?;
        self.insert(key, value);
        Ok(())
    }
}

pub(super) fn write_entries<'a, T: Protobuf + 'a>(
    entries: impl IntoIterator<Item = (&'a String, &'a T)>,
    number: u32,
    writer: &mut Writer<'_>,
) -> Outcome {
    entries.into_iter().try_for_each(|(key, value)| {
        writer.delimited(number, |entry| entry.field(1, key).and_then(|()| entry.field(2, value)))
    })
}

pub(super) fn read_entry<T: Protobuf>(reader: Reader<'_>) -> Outcome<(String, T)> {
    let (mut key, mut value) = (String::new(), None);
    reader.spend(1)?.fields(|number, field| match number {
        1 => key.absorb(field),
        2 => value.absorb(field),
        _ => Ok(()),
    })?;
    // A missing value is an empty one.
    Ok((key, value.map_or_else(|| T::read(reader.emptied()), Ok)?))
}

/// Writes variables that refer to fields, each under its number.
macro_rules! write_fields {
    ($writer:ident, { $($number:literal $field:ident),* }) => {{
        $(Field::write_as($field, $number, $writer).map_err(|it| it.within(stringify!($field)))?;)*
        Outcome::Ok(())
    }};
}

/// Reads a message into variables that refer to fields. Unknown numbers are skipped.
macro_rules! read_fields {
    ($reader:expr, { $($number:literal $field:ident),* }) => {
        $reader.fields(|number, field| match number {
            $($number => Field::absorb($field, field).map_err(|it| it.within(stringify!($field))),)*
            _ => Ok(()),
        })
    };
}

/// Gives structs their protobuf form. Every field must be listed, so none can be forgotten.
macro_rules! messages {
    ($($name:ident { $($number:literal $field:ident),* $(,)? } $(unless $unset:path)?;)*) => {$(
        impl Protobuf for $name {
            fn write(&self, writer: &mut Writer<'_>) -> Outcome {
                let Self { $($field),* } = self;
                write_fields!(writer, { $($number $field),* })
            }

            fn read(reader: Reader<'_>) -> Outcome<Self> {
                let mut message = Self::default();
                message.merge(reader).map(|()| message)
            }

            fn merge(&mut self, reader: Reader<'_>) -> Outcome {
                let Self { $($field),* } = self;
                read_fields!(reader.enter_object()?, { $($number $field),* })
            }

            $(fn is_unset(&self) -> bool { $unset(self) })?
        }
    )*};
}

/// Gives an enum the form of a message that holds one `oneof`.
macro_rules! one_of {
    ($name:ident { $($number:literal $key:ident => $variant:ident),* $(,)? } $expected:literal) => {
        impl Protobuf for $name {
            fn write(&self, writer: &mut Writer<'_>) -> Outcome {
                match self {
                    $(Self::$variant(value) => {
                        writer.field($number, value).map_err(|it| it.within(stringify!($key)))
                    })*
                }
            }

            fn read(reader: Reader<'_>) -> Outcome<Self> {
                let mut chosen = None;
                reader.enter_object()?.fields(|number, field| {
                    chosen = Some(match number {
                        $($number => Self::$variant(field.value().map_err(|it| it.within(stringify!($key)))?),)*
                        _ => return Ok(()),
                    });
                    Ok(())
                })?;
                chosen.ok_or_else(|| Fault::new(concat!("needs one of ", $expected)))
            }
        }
    };
}
