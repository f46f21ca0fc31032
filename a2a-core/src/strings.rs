//! Strings that are shared, not copied, between a request, the store and every stream.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use arcstr::ArcStr;
use serde::de::Visitor;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;

use crate::chunks::room_to_add;
use crate::size::escape_bytes;
use crate::{Measure, Size};

/// Copies a string straight from the parser, whether or not it had escapes.
struct Shared;

impl Visitor<'_> for Shared {
    type Value = ArcStr;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<ArcStr, E> {
        Ok(text.into())
    }
}

macro_rules! shared_string {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name($inner);

        /// The same as the string's, which `Borrow` promises.
        impl Hash for $name {
            fn hash<H: Hasher>(&self, hasher: &mut H) {
                self.as_str().hash(hasher);
            }
        }

        impl $name {
            /// The string itself.
            pub fn as_str(&self) -> &str {
                &self.0
            }

            /// Whether it is empty.
            pub fn is_empty(&self) -> bool {
                self.0.is_empty()
            }
        }

        impl From<std::borrow::Cow<'_, str>> for $name {
            fn from(text: std::borrow::Cow<'_, str>) -> Self {
                Self(ArcStr::from(text).into())
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                self
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                self
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(ArcStr::from(text).into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(ArcStr::from(text).into())
            }
        }

        impl From<&String> for $name {
            fn from(text: &String) -> Self {
                Self(ArcStr::from(text).into())
            }
        }

        impl From<&$name> for $name {
            fn from(other: &$name) -> Self {
                other.clone()
            }
        }

        impl PartialEq<str> for $name {
            fn eq(&self, other: &str) -> bool {
                self.as_str() == other
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, other: &&str) -> bool {
                self.as_str() == *other
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self.as_str(), formatter)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self.as_str(), formatter)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str(Shared).map(|text| Self(text.into()))
            }
        }
    };
}

shared_string! {
    /// The id of a task, context, message or artifact. An empty one is not set, and the server fills
    /// it in. Clones are cheap.
    Id(ArcStr)
}

shared_string! {
    /// The content of a text part. It derefs to `str`, and clones are cheap.
    Text(Measured)
}

/// Limits and stores ask for a text's size several times, so it is found once.
#[derive(Clone)]
struct Measured {
    text: Storage,
    escapes: usize,
}

#[derive(Clone)]
enum Storage {
    /// In one allocation.
    Whole(ArcStr),
    /// With room for further chunks.
    Growing(Arc<String>),
}

impl Default for Measured {
    fn default() -> Self {
        ArcStr::new().into()
    }
}

impl From<ArcStr> for Measured {
    fn from(text: ArcStr) -> Self {
        Self { escapes: escape_bytes(&text), text: Storage::Whole(text) }
    }
}

impl Deref for Measured {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match &self.text {
            Storage::Whole(text) => text,
            Storage::Growing(text) => text,
        }
    }
}

impl PartialEq for Measured {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Measured {}

impl PartialOrd for Measured {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Measured {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl Text {
    /// Appends in place. Text that a clone still shares is copied first, once.
    pub(crate) fn append(&mut self, more: &Self) {
        if more.is_empty() {
            return;
        }
        self.0.escapes += more.0.escapes;
        if let Storage::Growing(shared) = &mut self.0.text
            && let Some(text) = Arc::get_mut(shared)
        {
            text.reserve_exact(room_to_add(text.len(), text.capacity(), more.len()));
            text.push_str(more);
        } else {
            self.0.text = Storage::Growing(Arc::new([self.as_str(), more].concat()));
        }
    }
}

impl Measure for Text {
    fn size(&self) -> Size {
        Size::of_string(self, self.0.escapes)
    }
}

impl Id {
    /// Whether the id is a UUID, in any of its usual spellings.
    pub fn is_uuid(&self) -> bool {
        Uuid::try_parse(self).is_ok()
    }

    /// A UUID of version 4 whose bits are these, such as those of a hash.
    pub fn from_random_bytes(bytes: [u8; 16]) -> Self {
        uuid::Builder::from_random_bytes(bytes).into_uuid().to_string().into()
    }

    /// A new random UUID.
    pub fn random() -> Self {
        Self::from(&*Uuid::new_v4().hyphenated().encode_lower(&mut Uuid::encode_buffer()))
    }
}
