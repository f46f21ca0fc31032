use a2akit_core::*;
use proptest::prelude::*;
use serde_json::json;

fn update(artifact: Artifact, append: bool) -> Event {
    TaskArtifactUpdateEvent::new(artifact).append(append).into()
}

#[test]
fn a_chunk_extends_its_artifact_and_merges_metadata_by_key() {
    let mut task = Task::default();
    task.apply(update(
        Artifact::new("a").id("x").name("first").metadata("kept", 1).metadata("set", 1),
        true,
    ));
    task.apply(update(Artifact::new("b").id("x").metadata("set", 2), true));
    let parts = json!([{"text": "ab"}]);
    let artifact = json!({"artifactId": "x", "name": "first", "parts": parts, "metadata": {"kept": 1, "set": 2}});
    assert_eq!(json!(task.artifacts), json!([artifact]));
}

#[test]
fn a_status_message_joins_the_history() {
    let mut task = Task::new(TaskState::Working).artifact(Artifact::new("draft"));
    assert_eq!(task.text(), "draft");
    let question = TaskStatus::new(TaskState::InputRequired).message("Which city?");
    task.apply(TaskStatusUpdateEvent::new(question).metadata("step", 2).into());
    assert_eq!(
        (&*task.text(), task.history.len(), &task.metadata["step"]),
        ("Which city?", 1, &json!(2))
    );
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn artifacts_are_extended_or_replaced_in_place(updates in prop::collection::vec((0..40_u8, any::<bool>()), 0..150)) {
        let (mut task, mut reducer) = (Task::default(), Reducer::default());
        let mut expected: Vec<(String, String)> = Vec::new();
        for (step, (id, append)) in updates.into_iter().enumerate() {
            let (id, text) = (id.to_string(), format!("{step} "));
            reducer.apply(&mut task, update(Artifact::new(&text).id(&id), append));
            match expected.iter_mut().find(|(known, _)| *known == id) {
                Some((_, so_far)) if append => *so_far += &text,
                Some((_, so_far)) => *so_far = text,
                None => expected.push((id, text)),
            }
        }
        let got: Vec<_> = task.artifacts.iter().map(|it| (it.artifact_id.to_string(), it.text().into_owned())).collect();
        prop_assert_eq!(got, expected);
    }
}

fn folded(updates: impl IntoIterator<Item = (Vec<Part>, bool)>) -> Vec<Part> {
    let mut task = Task::default();
    for (parts, append) in updates {
        task.apply(update(Artifact::new(parts).id("a"), append));
    }
    task.artifacts.pop().map(|artifact| artifact.parts).unwrap_or_default()
}

#[test]
fn only_a_chunks_first_part_joins_and_only_a_part_like_it() {
    let (text, file) = (Part::text, |bytes: &'static str| Part::raw(bytes));
    let markdown = |it| text(it).media_type("text/markdown");
    let thought = text("a").metadata("adk_thought", true);
    let data = Part::from(json!(1));
    for (first, chunk, expected) in [
        (text("a"), vec![text("b"), text("c")], vec![text("ab"), text("c")]),
        (markdown("a"), vec![text("b")], vec![markdown("ab")]),
        (text("a"), vec![markdown("b")], vec![text("a"), markdown("b")]),
        (thought.clone(), vec![text("b")], vec![thought, text("b")]),
        (data.clone(), vec![data.clone()], vec![data.clone(), data]),
        (file("a").filename("x"), vec![file("b")], vec![file("ab").filename("x")]),
        (file("a"), vec![file("b").filename("y")], vec![file("a"), file("b").filename("y")]),
        (file("a"), vec![text("")], vec![file("a")]),
    ] {
        assert_eq!(folded([(vec![first], true), (chunk, true)]), expected);
    }
}

#[test]
fn a_long_stream_is_seldom_moved_and_leaves_its_snapshots_as_they_were() {
    for part in [Part::text("天\n"), Part::raw("abcd")] {
        let place = |task: &Task| {
            let part = &task.artifacts[0].parts[0];
            part.as_text().map_or_else(|| part.as_raw().unwrap().as_ptr(), str::as_ptr)
        };
        let chunk = || update(Artifact::new(part.clone()).id("a"), true);
        let mut task = Task::default();
        task.apply(chunk());
        let (mut moves, mut snapshot) = (0, None);
        for count in 2..=50_000 {
            let before = place(&task);
            task.apply(chunk());
            moves += usize::from(place(&task) != before);
            if count == 1000 {
                snapshot = Some(task.clone());
            }
        }
        assert!(moves < 150, "{moves}");
        let repeated = |count| match part.as_text() {
            Some(text) => Part::text(text.repeat(count)),
            None => Part::raw(b"abcd".repeat(count)),
        };
        assert_eq!(snapshot.unwrap().artifacts[0].parts, [repeated(1000)]);
        assert!(task.artifacts[0].parts == [repeated(50_000)]);
        assert_eq!(task.artifacts[0].parts[0].size(), repeated(50_000).size());
    }
}

fn part() -> impl Strategy<Value = Part> {
    prop_oneof![
        4 => "[aあ🌦]{1,3}".prop_map(Part::text),
        1 => "[aあ]{1,2}".prop_map(|text| Part::text(text).metadata("adk_thought", true)),
        2 => prop::collection::vec(0..2_u8, 1..3).prop_map(Part::raw),
        1 => Just(Part::raw(vec![0]).filename("named")),
        1 => Just(Part::from(json!({"n": 1}))),
    ]
}

fn caught_up(seen: Vec<Part>, now: Vec<Part>) -> Vec<Part> {
    let [seen, now] = [seen, now].map(|parts| Artifact::new(parts).id("a"));
    let missed =
        now.updates_since(Some(&seen)).into_iter().map(|it| (it.artifact.parts, it.append));
    folded([(seen.parts, false)].into_iter().chain(missed))
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_reader_of_joined_chunks_catches_up_exactly(chunks in prop::collection::vec(prop::collection::vec(part(), 1..3), 1..12), cut: prop::sample::Index) {
        let upto = |end: usize| folded(chunks[..end].iter().map(|parts| (parts.clone(), true)));
        let now = upto(chunks.len());
        prop_assert_eq!(caught_up(upto(1 + cut.index(chunks.len())), now.clone()), now);
    }

    /// Most other servers store a part for each chunk.
    #[test]
    fn a_reader_of_separate_chunks_gets_each_character_once(chunks in prop::collection::vec(part(), 1..12), cut: prop::sample::Index) {
        let joined = |parts: &[Part]| folded(parts.iter().map(|part| (vec![part.clone()], true)));
        let seen = joined(&chunks[..=cut.index(chunks.len())]);
        prop_assert_eq!(joined(&caught_up(seen, chunks.clone())), joined(&chunks));
    }
}
