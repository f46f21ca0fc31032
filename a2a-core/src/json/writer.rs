//! A serializer that gives the same bytes as serde_json's, and is quicker over strings.
//!
//! serde_json has no hook for escaping, which is most of the work of writing A2A. sonic-rs and
//! json-escape-simd reserve six times each string's length, which a large file cannot afford.

use std::fmt::{self, Write};

use serde::ser::{self, Error as _};
use serde::{Serialize, Serializer};
use serde_json::Error;

use super::escape::{append_escaped, needs_escape};

type Outcome<T = ()> = Result<T, Error>;

/// Room for what usually follows a long string, so that the buffer is not copied to fit it.
const SPARE_BYTES: usize = 1024;

pub(super) struct Writer<'a>(pub(super) &'a mut Vec<u8>);

impl<'a> Writer<'a> {
    #[inline]
    fn open(self, opening: u8, closing: &'static str) -> Outcome<Items<'a>> {
        self.0.push(opening);
        Ok(Items { buffer: self.0, closing, is_first: true })
    }

    /// Opens the object whose one key is the name of an enum's variant.
    fn variant(self, name: &str) -> Outcome<Self> {
        self.0.push(b'{');
        Writer(self.0).serialize_str(name)?;
        self.0.push(b':');
        Ok(self)
    }
}

impl Write for Writer<'_> {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        append_escaped(self.0, piece);
        Ok(())
    }
}

macro_rules! left_to_serde_json {
    ($($method:ident($type:ty)),*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Outcome {
            serde_json::to_writer(self.0, &value)
        }
    )*};
}

impl<'a> Serializer for Writer<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Items<'a>;
    type SerializeTuple = Items<'a>;
    type SerializeTupleStruct = Items<'a>;
    type SerializeTupleVariant = Items<'a>;
    type SerializeMap = Items<'a>;
    type SerializeStruct = Items<'a>;
    type SerializeStructVariant = Items<'a>;

    left_to_serde_json! {
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_i128(i128), serialize_u128(u128), serialize_f32(f32), serialize_f64(f64),
        serialize_bool(bool), serialize_char(char), serialize_bytes(&[u8])
    }

    fn serialize_str(self, text: &str) -> Outcome {
        if self.0.capacity() - self.0.len() < text.len() {
            self.0.reserve(text.len() + text.len() / 8 + SPARE_BYTES);
        }
        self.0.push(b'"');
        append_escaped(self.0, text);
        self.0.push(b'"');
        Ok(())
    }

    fn collect_str<T: fmt::Display + ?Sized>(mut self, value: &T) -> Outcome {
        self.0.push(b'"');
        write!(self, "{value}").map_err(Error::custom)?;
        self.0.push(b'"');
        Ok(())
    }

    fn serialize_unit(self) -> Outcome {
        serde_json::to_writer(self.0, &())
    }

    fn serialize_none(self) -> Outcome {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Outcome {
        value.serialize(self)
    }

    fn serialize_unit_struct(self, _: &str) -> Outcome {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &str, _: u32, name: &str) -> Outcome {
        self.serialize_str(name)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Outcome {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        name: &str,
        value: &T,
    ) -> Outcome {
        let mut object = self.open(b'{', "}")?;
        object.field(name, value)?;
        object.close()
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Outcome<Items<'a>> {
        self.open(b'[', "]")
    }

    fn serialize_tuple(self, _: usize) -> Outcome<Items<'a>> {
        self.open(b'[', "]")
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Outcome<Items<'a>> {
        self.open(b'[', "]")
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, name: &str, _: usize) -> Outcome<Items<'a>> {
        self.variant(name)?.open(b'[', "]}")
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Outcome<Items<'a>> {
        self.open(b'{', "}")
    }

    #[inline]
    fn serialize_struct(self, name: &str, _: usize) -> Outcome<Items<'a>> {
        // serde_json's raw values, and its numbers of arbitrary precision, pose as such structs.
        if name.starts_with("$serde_json::") {
            return Ok(Items { buffer: self.0, closing: "", is_first: true });
        }
        self.open(b'{', "}")
    }

    fn serialize_struct_variant(self, _: &str, _: u32, name: &str, _: usize) -> Outcome<Items<'a>> {
        self.variant(name)?.open(b'{', "}}")
    }
}

/// The inside of an array or an object.
pub(super) struct Items<'a> {
    buffer: &'a mut Vec<u8>,
    /// Empty where the one field is a string of ready-made JSON.
    closing: &'static str,
    is_first: bool,
}

impl Items<'_> {
    #[inline]
    fn separate(&mut self) {
        if !std::mem::take(&mut self.is_first) {
            self.buffer.push(b',');
        }
    }

    #[inline]
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Outcome {
        self.separate();
        value.serialize(Writer(self.buffer))
    }

    /// The name is one from the source code, and so is not searched for escapes.
    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Outcome {
        if self.closing.is_empty() {
            let json = serde_json::to_value(value)?;
            self.buffer.extend_from_slice(json.as_str().unwrap_or("null").as_bytes());
            return Ok(());
        }
        debug_assert!(!name.bytes().any(needs_escape));
        self.separate();
        self.buffer.push(b'"');
        self.buffer.extend_from_slice(name.as_bytes());
        self.buffer.extend_from_slice(b"\":");
        value.serialize(Writer(self.buffer))
    }

    #[inline]
    fn close(self) -> Outcome {
        self.buffer.extend_from_slice(self.closing.as_bytes());
        Ok(())
    }
}

macro_rules! items {
    ($($trait:ident::$method:ident($($name:ident)?) => $write:ident;)*) => {$(
        impl ser::$trait for Items<'_> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &str,)? value: &T) -> Outcome {
                self.$write($($name,)? value)
            }

            #[inline]
            fn end(self) -> Outcome {
                self.close()
            }
        }
    )*};
}

items! {
    SerializeSeq::serialize_element() => element;
    SerializeTuple::serialize_element() => element;
    SerializeTupleStruct::serialize_field() => element;
    SerializeTupleVariant::serialize_field() => element;
    SerializeStruct::serialize_field(name) => field;
    SerializeStructVariant::serialize_field(name) => field;
}

impl ser::SerializeMap for Items<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Outcome {
        self.separate();
        let start = self.buffer.len();
        key.serialize(Writer(self.buffer))?;
        match self.buffer.get(start) {
            Some(b'"') => {}
            Some(b'{' | b'[' | b'n') => return Err(Error::custom("a key must be a string")),
            _ => {
                self.buffer.insert(start, b'"');
                self.buffer.push(b'"');
            }
        }
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Outcome {
        self.buffer.push(b':');
        value.serialize(Writer(self.buffer))
    }

    fn end(self) -> Outcome {
        self.close()
    }
}
