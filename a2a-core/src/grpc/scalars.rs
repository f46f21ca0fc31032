//! Strings, bytes, numbers, enums and times.

use bytes::Bytes;

use super::prelude::*;
use super::wire::WireType;
use crate::{Id, Role, Secret, TaskState, Text, Timestamp};

macro_rules! strings {
    ($($name:ident by $as_str:ident),*) => {$(
        impl Protobuf for $name {
            const UNSET_IS_NONE: bool = true;

            fn write(&self, writer: &mut Writer<'_>) -> Outcome {
                writer.bytes(self.$as_str().as_bytes())
            }

            fn read(reader: Reader<'_>) -> Outcome<Self> {
                simdutf8::basic::from_utf8(reader.bytes).map(Self::from).map_err(|_| Fault::new("is not UTF-8"))
            }

            fn is_unset(&self) -> bool {
                self.is_empty()
            }
        }
    )*};
}

strings!(String by as_str, Id by as_str, Text by as_str, Secret by expose);

macro_rules! varints {
    ($($name:ident: $from_wire:expr;)*) => {$(
        impl Protobuf for $name {
            const WIRE_TYPE: WireType = WireType::Varint;

            fn write(&self, writer: &mut Writer<'_>) -> Outcome {
                writer.varint(*self as u64)
            }

            fn read(reader: Reader<'_>) -> Outcome<Self> {
                reader.varint().and_then($from_wire)
            }

            fn is_unset(&self) -> bool {
                *self == Self::default()
            }
        }
    )*};
}

varints! {
    bool: |number| Ok(number != 0);
    i32: |number| Ok(number as i32);
    i64: |number| Ok(number as i64);
    Role: |number| numbered(Role::ALL, number);
    TaskState: |number| numbered(TaskState::ALL, number);
}

fn numbered<T: Copy>(all: &[T], number: u64) -> Outcome<T> {
    let known = usize::try_from(number).ok().and_then(|index| all.get(index)).copied();
    known.ok_or_else(|| Fault::new(format_args!("has the unknown value {}", number as i64)))
}

impl Protobuf for f64 {
    const WIRE_TYPE: WireType = WireType::SixtyFourBit;

    fn write(&self, writer: &mut Writer<'_>) -> Outcome {
        writer.bytes(&self.to_le_bytes())
    }

    fn read(reader: Reader<'_>) -> Outcome<Self> {
        reader.bytes.try_into().map(Self::from_le_bytes).map_err(Fault::new)
    }
}

impl Protobuf for Bytes {
    fn write(&self, writer: &mut Writer<'_>) -> Outcome {
        writer.bytes(self)
    }

    fn read(reader: Reader<'_>) -> Outcome<Self> {
        Ok(reader.shared())
    }
}

impl<T: Protobuf> Protobuf for Box<T> {
    fn write(&self, writer: &mut Writer<'_>) -> Outcome {
        T::write(self, writer)
    }

    fn read(reader: Reader<'_>) -> Outcome<Self> {
        T::read(reader).map(Self::new)
    }

    fn merge(&mut self, reader: Reader<'_>) -> Outcome {
        T::merge(self, reader)
    }
}

impl Protobuf for Timestamp {
    fn write(&self, writer: &mut Writer<'_>) -> Outcome {
        let seconds = &self.unix_millis().div_euclid(1000);
        let nanos = &(self.unix_millis().rem_euclid(1000) * 1_000_000);
        write_fields!(writer, { 1 seconds, 2 nanos })
    }

    fn read(reader: Reader<'_>) -> Outcome<Self> {
        let (seconds, nanos) = (&mut 0_i64, &mut 0_i32);
        read_fields!(reader, { 1 seconds, 2 nanos })?;
        let millis = seconds.saturating_mul(1000).saturating_add(i64::from(*nanos / 1_000_000));
        Self::from_unix_millis(millis).ok_or_else(|| Fault::new("is not within the years ±9999"))
    }
}
