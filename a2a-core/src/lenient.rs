//! Reading JSON in every spelling that ProtoJSON allows: camelCase or snake_case keys, null for an
//! unset field, enums by name or number, and integers as strings.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};

use crate::Id;
use crate::free_form::FreeForm;

/// Implements `Deserialize` for a struct, given all its fields. Unknown keys and nulls are skipped.
/// `field as Reader` reads the field as `Reader` and converts it, and `Struct as Wrapper` implements
/// it for a wrapper of the struct.
macro_rules! read_struct {
    ($name:ident $fields:tt) => { read_struct!($name as $name $fields); };
    ($name:ident as $target:ty { $($field:ident $(as $reader:ty)?),* $(,)? }) => {
        impl<'de> serde::Deserialize<'de> for $target {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Fields;
                impl<'de> serde::de::Visitor<'de> for Fields {
                    type Value = $name;

                    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        formatter.write_str(concat!("an object (", stringify!($name), ")"))
                    }

                    fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> Result<$name, A::Error> {
                        let mut read = $name { $($field: Default::default()),* };
                        while let Some(key) = map.next_key::<$crate::lenient::Chars<'de>>()? {
                            $(if $crate::lenient::is_spelling_of(&key, stringify!($field)) {
                                if let Some(value) = map.next_value()? {
                                    read.$field = read_struct!(@convert $field value $($reader)?);
                                }
                                continue;
                            })*
                            map.next_value::<serde::de::IgnoredAny>()?;
                        }
                        Ok(read)
                    }
                }
                deserializer.deserialize_map(Fields).map(Into::into)
            }
        }
    };
    (@convert metadata $value:ident) => { <$crate::free_form::FreeForm<$crate::Metadata>>::into_field($value) };
    (@convert $field:ident $value:ident) => { $value };
    (@convert $field:ident $value:ident $reader:ty) => { <$reader>::into_field($value) };
}

/// Implements `Deserialize` for an enum that stands for a protobuf `oneof`.
macro_rules! read_one_of {
    ($name:ident { $($key:ident => $variant:ident),* $(,)? } $expected:literal) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Choice;
                impl<'de> serde::de::Visitor<'de> for Choice {
                    type Value = $name;

                    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        formatter.write_str(concat!("an object with one of ", $expected))
                    }

                    fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> Result<$name, A::Error> {
                        let wrong = || serde::de::Error::custom(concat!("needs exactly one of ", $expected));
                        let mut chosen = None;
                        while let Some(key) = map.next_key::<$crate::lenient::Chars<'de>>()? {
                            $(if $crate::lenient::is_spelling_of(&key, stringify!($key)) {
                                if let Some(value) = map.next_value()? {
                                    if chosen.replace($name::$variant(value)).is_some() {
                                        return Err(wrong());
                                    }
                                }
                                continue;
                            })*
                            map.next_value::<serde::de::IgnoredAny>()?;
                        }
                        chosen.ok_or_else(wrong)
                    }
                }
                deserializer.deserialize_map(Choice)
            }
        }
    };
}

/// Defines a protobuf enum, whose variants are listed in the order of their numbers.
macro_rules! proto_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $wire:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$variant_meta])* $variant,)* }

        impl $name {
            /// Every value, in the order of the protocol's numbers.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The name on the wire.
            pub fn wire_name(self) -> &'static str {
                match self { $(Self::$variant => $wire,)* }
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.wire_name())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let names = $crate::lenient::EnumIndex(&[$($wire),*]);
                deserializer.deserialize_any(names).map(|index| Self::ALL[index])
            }
        }
    };
}

/// A string, borrowed from the input where it has no escapes.
#[derive(serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct Chars<'a>(#[serde(borrow)] Cow<'a, str>);

/// Whether the key is the snake_case `field`, or its camelCase form.
#[inline]
pub(crate) fn is_spelling_of(key: &str, field: &str) -> bool {
    let mut key = key.bytes();
    let mut expected = field.bytes();
    while let Some(wanted) = expected.next() {
        let got = key.next();
        let starts_word = wanted == b'_' && got != Some(b'_');
        let wanted = match starts_word {
            true => expected.next().map(|letter| letter.to_ascii_uppercase()),
            false => Some(wanted),
        };
        if got != wanted {
            return false;
        }
    }
    key.next().is_none()
}

/// A field's name as JSON spells it.
pub(crate) fn camel_case(field: &str) -> String {
    let mut words = field.split('_');
    let mut name = words.next().unwrap_or_default().to_owned();
    for (initial, rest) in words.filter_map(|word| word.split_at_checked(1)) {
        name.extend([&initial.to_ascii_uppercase(), rest]);
    }
    name
}

impl Deref for Chars<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Finds an enum's value from its name or its number.
pub(crate) struct EnumIndex(pub(crate) &'static [&'static str]);

impl Visitor<'_> for EnumIndex {
    type Value = usize;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "one of {}", self.0[1..].join(", "))
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<usize, E> {
        let index = self.0.iter().position(|known| *known == name);
        index.ok_or_else(|| E::invalid_value(de::Unexpected::Str(name), &self))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<usize, E> {
        let index = usize::try_from(number).ok().filter(|index| *index < self.0.len());
        index.ok_or_else(|| E::invalid_value(de::Unexpected::Unsigned(number), &self))
    }
}

/// An optional value for which the empty string means "not set".
#[derive(serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct NonEmpty<T = Id>(T);

impl<T: AsRef<str>> NonEmpty<T> {
    pub(crate) fn into_field(self) -> Option<T> {
        Some(self.0).filter(|text| !text.as_ref().is_empty())
    }
}

/// A 32-bit integer written as `3`, `3.0` or `"3"`.
pub(crate) struct Int(i32);

impl Int {
    pub(crate) fn into_field<T: From<i32>>(self) -> T {
        self.0.into()
    }
}

impl<'de> Deserialize<'de> for Int {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let FreeForm(value) = FreeForm::<serde_json::Value>::deserialize(deserializer)?;
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
        number
            .filter(|number| f64::from(*number as i32) == *number)
            .map(|number| Self(number as i32))
            .ok_or_else(|| de::Error::custom("expected a 32-bit integer"))
    }
}

/// A list that usually has one item, and so starts with room for one where `Vec` takes four.
pub(crate) struct ShortList<T>(Vec<T>);

impl<T> ShortList<T> {
    pub(crate) fn into_field(self) -> Vec<T> {
        self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ShortList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
            type Value = ShortList<T>;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("an array")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
                let mut list = Vec::with_capacity(1);
                while let Some(item) = items.next_element()? {
                    list.push(item);
                }
                // Limits count the items, and not the room for more.
                list.shrink_to_fit();
                Ok(ShortList(list))
            }
        }
        deserializer.deserialize_seq(Items(PhantomData))
    }
}

/// For `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
