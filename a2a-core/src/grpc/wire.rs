//! Protobuf's wire format: numbered fields, read within bounds and written with one copy.

use std::cell::Cell;

use bytes::Bytes;

use super::fault::{Fault, Outcome};
use crate::json::Bounds;
use crate::size::{BYTES_PER_ITEM, ITEMS_PER_OBJECT};

/// How a field's content is laid out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WireType {
    Varint = 0,
    SixtyFourBit = 1,
    LengthDelimited = 2,
    StartGroup = 3,
    EndGroup = 4,
    ThirtyTwoBit = 5,
}

fn malformed(problem: &str) -> Fault {
    Fault::new(format_args!("is not protobuf ({problem})"))
}

/// Takes a number from the front: seven bits to a byte, with the eighth set on all but the last.
fn take_varint(bytes: &mut &[u8]) -> Outcome<u64> {
    let mut number = 0;
    for (index, &byte) in bytes.iter().enumerate().take(10) {
        number |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 && (index < 9 || byte < 2) {
            *bytes = &bytes[index + 1..];
            return Ok(number);
        }
    }
    Err(malformed("a number is cut short or too long"))
}

/// Takes a field from the front, and gives its number, its type and its content.
fn take_field<'a>(bytes: &mut &'a [u8]) -> Outcome<(u32, WireType, &'a [u8])> {
    let key = take_varint(bytes)?;
    let number = u32::try_from(key).map(|key| key >> 3).ok().filter(|number| *number > 0);
    let number = number.ok_or_else(|| malformed("a field's number is out of range"))?;
    let (wire_type, length) = match key & 7 {
        0 => {
            let mut after = *bytes;
            take_varint(&mut after)?;
            (WireType::Varint, (bytes.len() - after.len()) as u64)
        }
        1 => (WireType::SixtyFourBit, 8),
        2 => (WireType::LengthDelimited, take_varint(bytes)?),
        3 => (WireType::StartGroup, 0),
        4 => (WireType::EndGroup, 0),
        5 => (WireType::ThirtyTwoBit, 4),
        _ => return Err(malformed("a field has an unknown wire type")),
    };
    let content = usize::try_from(length).ok().and_then(|length| bytes.split_off(..length));
    Ok((number, wire_type, content.ok_or_else(|| malformed("a field is cut short"))?))
}

/// A value with a protobuf form.
pub(crate) trait Protobuf: Sized {
    const WIRE_TYPE: WireType = WireType::LengthDelimited;
    /// Whether an `Option` of this type is `None` where the value is unset.
    const UNSET_IS_NONE: bool = false;

    /// Writes the value, with no field number or length before it.
    fn write(&self, writer: &mut Writer<'_>) -> Outcome;

    fn read(reader: Reader<'_>) -> Outcome<Self>;

    /// Reads a field that has come before. Messages merge, and for the rest the last one wins.
    fn merge(&mut self, reader: Reader<'_>) -> Outcome {
        Self::read(reader).map(|value| *self = value)
    }

    /// Whether the value is left off the wire.
    fn is_unset(&self) -> bool {
        false
    }
}

/// What is left to spend on one message.
pub(super) struct Budget {
    whole: Bytes,
    bounds: Bounds,
    items: Cell<usize>,
}

impl Budget {
    pub(super) fn new(whole: Bytes, bounds: Bounds) -> Self {
        Self { whole, bounds, items: (bounds.memory / BYTES_PER_ITEM).into() }
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        let wire_type = WireType::LengthDelimited;
        Reader { bytes: &self.whole, wire_type, depth: 0, budget: self }
    }
}

/// The content of one field.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub(super) bytes: &'a [u8],
    wire_type: WireType,
    depth: usize,
    budget: &'a Budget,
}

impl Reader<'_> {
    /// Pays for values that are about to be made, as JSON's bounds count them.
    pub(super) fn spend(self, items: usize) -> Outcome<Self> {
        let left = self.budget.items.get().checked_sub(items);
        self.budget.items.set(left.ok_or_else(|| self.budget.bounds.too_many_values())?);
        Ok(self)
    }

    /// Enters what would be an object or an array in JSON.
    pub(super) fn enter(self, items: usize) -> Outcome<Self> {
        if self.depth >= self.budget.bounds.depth {
            return Err(self.budget.bounds.too_deep().into());
        }
        Self { depth: self.depth + 1, ..self }.spend(items)
    }

    pub(super) fn enter_object(self) -> Outcome<Self> {
        self.enter(ITEMS_PER_OBJECT)
    }

    pub(super) fn expect(self, wire_type: WireType) -> Outcome<Self> {
        (self.wire_type == wire_type)
            .then_some(self)
            .ok_or_else(|| Fault::new("has the wrong type"))
    }

    pub(super) fn emptied(self) -> Self {
        Self { bytes: &[], ..self }
    }

    pub(super) fn value<T: Protobuf>(self) -> Outcome<T> {
        T::read(self.expect(T::WIRE_TYPE)?)
    }

    pub(super) fn varint(mut self) -> Outcome<u64> {
        take_varint(&mut self.bytes)
    }

    /// The bytes, shared with the message where they are most of it. Sharing fewer would keep
    /// memory alive that no limit counts.
    pub(super) fn shared(self) -> Bytes {
        match self.bytes.len() > self.budget.whole.len() / 2 {
            true => self.budget.whole.slice_ref(self.bytes),
            false => Bytes::copy_from_slice(self.bytes),
        }
    }

    /// Visits the fields of a message, with their numbers.
    pub(super) fn fields(self, mut visit: impl FnMut(u32, Self) -> Outcome) -> Outcome {
        let mut rest = self.expect(WireType::LengthDelimited)?.bytes;
        // No message of A2A has one of proto2's groups, so what is inside one is unknown.
        let mut open_groups = 0_usize;
        while !rest.is_empty() {
            let (number, wire_type, bytes) = take_field(&mut rest)?;
            match wire_type {
                WireType::EndGroup if open_groups == 0 => {
                    return Err(malformed("no group is open"));
                }
                WireType::EndGroup => open_groups -= 1,
                _ if open_groups == 0 => visit(number, Self { bytes, wire_type, ..self })?,
                _ => {}
            }
            open_groups += usize::from(wire_type == WireType::StartGroup);
        }
        if open_groups == 0 { Ok(()) } else { Err(malformed("a group is cut short")) }
    }
}

/// Goes over a message twice: to find the length of each field, and then to write them.
pub(crate) struct Writer<'a> {
    /// Missing on the first pass.
    output: Option<&'a mut Vec<u8>>,
    /// The lengths of the delimited fields, in the order in which they begin.
    lengths: Vec<usize>,
    begun: usize,
    measured: usize,
}

impl<'a> Writer<'a> {
    /// Appends a message with gRPC's prefix. Whatever fails does so before anything is appended.
    pub(super) fn frame(output: &'a mut Vec<u8>, write: impl Fn(&mut Self) -> Outcome) -> Outcome {
        let mut writer =
            Self { output: None, lengths: Vec::with_capacity(32), begun: 0, measured: 0 };
        write(&mut writer)?;
        let length = u32::try_from(writer.measured)
            .map_err(|_| Fault::new("is over gRPC's limit of 4 GiB"))?;
        output.reserve(super::PREFIX_BYTES + writer.measured);
        output.push(0);
        output.extend(length.to_be_bytes());
        write(&mut Self { output: Some(output), begun: 0, ..writer })
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) -> Outcome {
        match &mut self.output {
            Some(output) => output.extend_from_slice(bytes),
            None => self.measured += bytes.len(),
        }
        Ok(())
    }

    pub(super) fn varint(&mut self, mut number: u64) -> Outcome {
        let Some(output) = &mut self.output else {
            self.measured += (number | 1).ilog2() as usize / 7 + 1;
            return Ok(());
        };
        while number >= 0x80 {
            output.push(number as u8 | 0x80);
            number >>= 7;
        }
        output.push(number as u8);
        Ok(())
    }

    fn key(&mut self, number: u32, wire_type: WireType) -> Outcome {
        self.varint(u64::from(number) << 3 | wire_type as u64)
    }

    /// Writes a field whose content `write` gives.
    pub(super) fn delimited(
        &mut self,
        number: u32,
        write: impl FnOnce(&mut Self) -> Outcome,
    ) -> Outcome {
        self.key(number, WireType::LengthDelimited)?;
        let (index, start) = (self.begun, self.measured);
        self.begun += 1;
        if self.output.is_some() {
            self.varint(self.lengths[index] as u64)?;
            return write(self);
        }
        self.lengths.push(0);
        write(self)?;
        self.lengths[index] = self.measured - start;
        self.varint(self.lengths[index] as u64)
    }

    /// Writes a field, even if its value is unset.
    pub(super) fn field<T: Protobuf>(&mut self, number: u32, value: &T) -> Outcome {
        if T::WIRE_TYPE == WireType::LengthDelimited {
            return self.delimited(number, |writer| value.write(writer));
        }
        self.key(number, T::WIRE_TYPE)?;
        value.write(self)
    }
}
