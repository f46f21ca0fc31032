//! Small messages and ended tasks as one run of bytes each, which takes a fifth of the memory.
//!
//! The bytes never leave the process, so the form has no version.

use a2akit_core::{
    Artifact, Data, Id, Message, Metadata, Part, PartContent, Role, Size, Task, TaskState,
    TaskStatus, Text, Timestamp,
};
use bytes::Bytes;
use serde_json::{Number, Value};

/// Larger content is mostly text and files, which are better shared than copied.
const PACKED_UP_TO: usize = 8 << 10;

/// The ids that the store has anyway. Each takes one byte, however often it occurs.
pub(super) type Known<'a> = [&'a Id; 2];

pub(super) fn is_worth_packing(size: Size) -> bool {
    size.bytes <= PACKED_UP_TO
}

pub(super) fn pack(value: &impl Pack, size: Size, known: Known<'_>) -> Box<[u8]> {
    let mut output = Output { bytes: Vec::with_capacity(size.bytes), known };
    value.write(&mut output);
    output.bytes.as_slice().into()
}

pub(super) fn unpack<T: Pack>(bytes: &[u8], known: Known<'_>) -> T {
    T::read(&mut Input { bytes, known }).expect("the bytes are the store's own")
}

pub(super) struct Output<'a> {
    bytes: Vec<u8>,
    known: Known<'a>,
}

impl Output<'_> {
    fn run(&mut self, bytes: &[u8]) {
        (bytes.len() as u64).write(self);
        self.bytes.extend_from_slice(bytes);
    }

    fn tagged(&mut self, tag: u64, value: &impl Pack) {
        tag.write(self);
        value.write(self);
    }
}

pub(super) struct Input<'a> {
    bytes: &'a [u8],
    known: Known<'a>,
}

impl<'a> Input<'a> {
    fn next<T: Pack>(&mut self) -> Option<T> {
        T::read(self)
    }

    fn run(&mut self) -> Option<&'a [u8]> {
        let length = self.next::<u64>()? as usize;
        self.bytes.split_off(..length)
    }

    fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.run()?).ok()
    }
}

pub(super) trait Pack: Sized {
    fn write(&self, output: &mut Output<'_>);
    fn read(input: &mut Input<'_>) -> Option<Self>;
}

macro_rules! pack {
    ($($(<$item:ident>)? for $type:ty: |$value:ident, $output:ident| $write:expr, |$input:ident| $read:expr;)*) => {$(
        impl$(<$item: Pack>)? Pack for $type {
            fn write(&self, $output: &mut Output<'_>) {
                let $value = self;
                $write;
            }

            fn read($input: &mut Input<'_>) -> Option<Self> {
                $read
            }
        }
    )*};
}

/// A field that is added to the model and not here does not compile.
macro_rules! pack_fields {
    ($($type:ident { $($field:ident),* })*) => {
        pack! {$(
            for $type: |it, output| { $(it.$field.write(output);)* },
                |input| Some(Self { $($field: input.next()?),* });
        )*}
    };
}

pack_fields! {
    Part { content, filename, media_type, metadata }
    Message { message_id, context_id, task_id, role, parts, metadata, extensions, reference_task_ids }
    Artifact { artifact_id, name, description, parts, metadata, extensions }
    TaskStatus { state, message, timestamp }
    Task { id, context_id, status, artifacts, history, metadata }
}

pack! {
    for String: |it, output| output.run(it.as_bytes()), |input| input.text().map(Self::from);
    for Text: |it, output| output.run(it.as_bytes()), |input| input.text().map(Self::from);
    for Data: |it, output| output.run(it.json().as_bytes()), |input| input.text()?.parse().ok();
    for Bytes: |it, output| output.run(it), |input| input.run().map(Self::copy_from_slice);
    for Role: |it, output| (*it as u64).write(output),
        |input| Self::ALL.get(input.next::<u64>()? as usize).copied();
    for TaskState: |it, output| (*it as u64).write(output),
        |input| Self::ALL.get(input.next::<u64>()? as usize).copied();
    for Timestamp: |it, output| (it.unix_millis() as u64).write(output),
        |input| Self::from_unix_millis(input.next::<u64>()? as i64);
    <T> for Box<T>: |it, output| T::write(it, output), |input| input.next().map(Self::new);
}

/// Seven bits to a byte, with the eighth set on all but the last.
impl Pack for u64 {
    fn write(&self, output: &mut Output<'_>) {
        let mut rest = *self;
        while rest >= 0x80 {
            output.bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        output.bytes.push(rest as u8);
    }

    fn read(input: &mut Input<'_>) -> Option<Self> {
        let digits = input.bytes.split_off(..=input.bytes.iter().position(|byte| *byte < 0x80)?)?;
        Some(digits.iter().rfold(0, |number, digit| number << 7 | u64::from(digit & 0x7f)))
    }
}

impl Pack for Id {
    fn write(&self, output: &mut Output<'_>) {
        let index = output.known.iter().position(|known| *known == self);
        (index.unwrap_or(output.known.len()) as u64).write(output);
        if index.is_none() {
            output.run(self.as_bytes());
        }
    }

    fn read(input: &mut Input<'_>) -> Option<Self> {
        let index = input.next::<u64>()? as usize;
        input.known.get(index).map(|known| Id::clone(known)).or_else(|| input.text().map(Id::from))
    }
}

impl<T: Pack> Pack for Option<T> {
    fn write(&self, output: &mut Output<'_>) {
        u64::from(self.is_some()).write(output);
        self.iter().for_each(|value| value.write(output));
    }

    fn read(input: &mut Input<'_>) -> Option<Self> {
        if input.next::<u64>()? == 0 { Some(None) } else { input.next().map(Some) }
    }
}

impl<T: Pack> Pack for Vec<T> {
    fn write(&self, output: &mut Output<'_>) {
        (self.len() as u64).write(output);
        self.iter().for_each(|item| item.write(output));
    }

    fn read(input: &mut Input<'_>) -> Option<Self> {
        let length = input.next::<u64>()? as usize;
        let mut list = Vec::with_capacity(length);
        (0..length).try_for_each(|_| input.next().map(|item| list.push(item))).map(|()| list)
    }
}

impl Pack for Metadata {
    fn write(&self, output: &mut Output<'_>) {
        (self.len() as u64).write(output);
        for (key, value) in self {
            key.write(output);
            value.write(output);
        }
    }

    fn read(input: &mut Input<'_>) -> Option<Self> {
        let mut object = Self::new();
        for _ in 0..input.next::<u64>()? {
            object.insert(input.next()?, input.next()?);
        }
        Some(object)
    }
}

impl Pack for PartContent {
    fn write(&self, output: &mut Output<'_>) {
        match self {
            Self::Text(text) => output.tagged(0, text),
            Self::Raw(bytes) => output.tagged(1, bytes),
            Self::Url(url) => output.tagged(2, url),
            Self::Data(value) => output.tagged(3, value),
        }
    }

    fn read(input: &mut Input<'_>) -> Option<Self> {
        match input.next::<u64>()? {
            0 => input.next().map(Self::Text),
            1 => input.next().map(Self::Raw),
            2 => input.next().map(Self::Url),
            _ => input.next().map(Self::Data),
        }
    }
}

impl Pack for Value {
    fn write(&self, output: &mut Output<'_>) {
        match self {
            Self::Null => 0.write(output),
            Self::Bool(flag) => output.tagged(1, &u64::from(*flag)),
            Self::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => output.tagged(2, &whole),
                (_, Some(negative)) => output.tagged(3, &(!negative as u64)),
                _ => output.tagged(4, &number.as_f64().unwrap_or_default().to_bits()),
            },
            Self::String(text) => output.tagged(5, text),
            Self::Array(items) => output.tagged(6, items),
            Self::Object(entries) => output.tagged(7, entries),
        }
    }

    fn read(input: &mut Input<'_>) -> Option<Self> {
        Some(match input.next::<u64>()? {
            0 => Self::Null,
            1 => Self::Bool(input.next::<u64>()? != 0),
            2 => input.next::<u64>()?.into(),
            3 => (!input.next::<u64>()? as i64).into(),
            4 => Number::from_f64(f64::from_bits(input.next()?))?.into(),
            5 => Self::String(input.next()?),
            6 => Self::Array(input.next()?),
            _ => Self::Object(input.next()?),
        })
    }
}

#[cfg(test)]
mod tests {
    use a2akit_core::Measure;
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn value() -> impl Strategy<Value = Value> {
        let scalar = prop_oneof![
            any::<Option<bool>>().prop_map(Value::from),
            any::<u64>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            ".{0,9}".prop_map(Value::from),
        ];
        scalar.prop_recursive(3, 12, 3, |inner| {
            let object = btree_map(".{0,3}", inner.clone(), 0..3).prop_map(Value::from_iter);
            prop_oneof![vec(inner, 0..3).prop_map(Value::from), object]
        })
    }

    fn part() -> impl Strategy<Value = Part> {
        prop_oneof![
            ".{0,200}".prop_map(Part::text),
            (any::<Vec<u8>>(), ".{0,9}").prop_map(|(file, name)| Part::raw(file).filename(name)),
            ".{0,9}".prop_map(|url| Part::url(url).media_type("")),
            value().prop_map(Part::from),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..Default::default() })]

        #[test]
        fn a_task_comes_back_as_it_was(
            parts in vec(part(), 0..3),
            extra in value(),
            [id, context_id, other_id] in ["[ab]{0,2}", "[ab]{0,2}", "[ab]{0,2}"].prop_map(|ids| ids.map(Id::from)),
            time in -1_i64 << 47..1 << 47,
        ) {
            let message = Message::agent(parts.clone()).task_id(&id).reference_task(&other_id);
            let timestamp = Timestamp::from_unix_millis(time);
            let status = TaskStatus { timestamp, ..TaskState::Rejected.into() }.message(message.clone());
            let history = vec![message.context_id(&context_id).metadata("k", extra.clone())];
            let task = Task { id, context_id, history, ..Task::new(status) };
            let task = task.artifact(Artifact::new(parts).id(other_id).name("")).metadata("", extra);
            let known = [&task.id, &task.context_id];
            let packed = pack(&task, Size::default(), known);
            prop_assert!(packed.len() < task.size().memory());
            prop_assert_eq!(&unpack::<Task>(&packed, known), &task);
        }
    }
}
