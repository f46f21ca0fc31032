//! The answer of a task, whole and as it comes. The client's tests have other frameworks' shapes.

use a2akit_core::*;
use proptest::prelude::*;
use serde_json::json;

fn task(state: TaskState, said: impl IntoParts, output: impl IntoParts) -> Task {
    Task::new(TaskStatus::new(state).message(Message::agent(said))).artifact(Artifact::new(output))
}

#[test]
fn a_question_or_a_reason_is_the_text_and_the_draft_is_still_there() {
    for state in [TaskState::InputRequired, TaskState::Failed] {
        let task = task(state, "Send it?", "Dear Sir");
        assert_eq!(
            (&*task.text(), &*task.answer().to_string()),
            ("Send it?", "Dear Sir\nSend it?")
        );
    }
}

#[test]
fn a_status_adds_only_what_the_artifacts_lack() {
    let (chart, table) = (Part::raw("png"), Part::from(json!([1])));
    let said = [Part::text("Done."), chart.clone(), table.clone()];
    let both = task(TaskState::Completed, said.clone(), [Part::text("Sales rose."), chart.clone()]);
    assert_eq!(both.answer().to_string(), "Sales rose.\n[file of 3 bytes]\n[1]");
    assert_eq!((&*both.text(), both.answer().remark()), ("Sales rose.", "Done."));

    let only_files = task(TaskState::Completed, said, chart.clone());
    assert_eq!(Vec::from_iter(only_files.answer().parts()), [&chart, &Part::text("Done."), &table]);
    assert_eq!((&*only_files.text(), only_files.answer().remark()), ("Done.", ""));
}

#[test]
fn progress_is_never_the_answer_of_a_task_that_failed_or_runs() {
    for (state, text) in [
        (TaskState::Failed, ""),
        (TaskState::Canceled, ""),
        (TaskState::Working, ""),
        (TaskState::Completed, "Ten"),
    ] {
        let history = vec![Message::user("How warm?"), Message::agent("Ten")];
        assert_eq!(Task { history, ..Task::new(state) }.text(), text);
    }
}

#[test]
fn an_answer_in_the_history_has_all_of_its_chunks_and_no_others() {
    // Each letter is the id of one message.
    let cases: [(&str, &[&str], &str); 13] = [
        ("abc", &["I", "'m", " fine."], "I'm fine."),
        ("abcd", &["Measuring.", "I", "'m", " fine."], "I'm fine."),
        ("abcd", &["Looking it up", "I", "'m", " fine."], "I'm fine."),
        ("abcd", &["3", ".", "14", " it is."], "3.14 it is."),
        ("abcd", &["I", "'m", " fine.", "I'm fine."], "I'm fine."),
        ("abcd", &["Measuring", "Ten ", "Ten deg", "Ten degrees."], "Ten degrees."),
        ("abc", &["Ten", " deg", "rees."], "Ten degrees."),
        ("ab", &["Measuring", "Ten degrees."], "Ten degrees."),
        ("aab", &["Let me", " check.", "It is Paris."], "It is Paris."),
        ("aabb", &["Let me", " check.", "It is", " Paris."], "It is Paris."),
        ("abb", &["Checking ", "Par", "is"], "Paris"),
        ("aa", &["Ten ", "Ten degrees."], "Ten degrees."),
        ("aab", &["Ten ", "degrees.", "Ten degrees."], "Ten degrees."),
    ];
    for (ids, texts, answer) in cases {
        let says = |(id, text): (char, &&str)| Message {
            message_id: id.to_string().into(),
            ..Message::agent(*text)
        };
        let history = ids.chars().zip(texts).map(says).collect();
        assert_eq!(Task { history, ..Task::new(TaskState::Completed) }.text(), answer, "{texts:?}");
    }
}

#[test]
fn a_later_turn_shows_neither_the_old_draft_nor_the_old_question_again() {
    let waiting = Task { id: "t".into(), ..task(TaskState::InputRequired, "Send it?", "Dear Sir") };
    let mut live = LiveAnswer::default();
    assert_eq!(live.update(&waiting.clone().into(), Some(&waiting)).len(), 1);
    let question = AnswerUpdate::Message(vec![Part::text("Send it?")]);
    assert_eq!(live.closing_message(&waiting), Some(question));
    assert_eq!(live.end_turn().count(), 1);
    assert_eq!(live.update(&waiting.clone().into(), Some(&waiting)), []);
    assert_eq!(live.end_turn().count(), 0);
}

fn event() -> impl Strategy<Value = Event> {
    let thought = Part::text("hm").metadata("adk_thought", true);
    let part = prop_oneof![4 => "[aあ]{0,2}".prop_map(Part::text), 1 => Just(thought)];
    ("[xy]", prop::collection::vec(part, 1..3), any::<bool>()).prop_map(|(id, parts, append)| {
        TaskArtifactUpdateEvent::new(Artifact::new(parts).id(id)).append(append).into()
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn what_is_shown_live_is_always_the_tasks_text(events in prop::collection::vec(event(), 0..20)) {
        let (mut task, mut live) = (Task::default(), LiveAnswer::default());
        let mut shown = std::collections::HashMap::<Id, String>::new();
        for event in events {
            task.apply(event.clone());
            for update in live.update(&event, Some(&task)) {
                match update {
                    AnswerUpdate::Replace(it) => _ = shown.insert(it.artifact_id.clone(), it.text().into()),
                    AnswerUpdate::Begin(it) | AnswerUpdate::Continue(it) | AnswerUpdate::Add(it) => {
                        *shown.entry(it.artifact_id.clone()).or_default() += &it.text();
                    }
                    other => prop_assert!(false, "{other:?}"),
                }
            }
            for artifact in &task.artifacts {
                prop_assert_eq!(shown.get(&artifact.artifact_id).map_or("", String::as_str), artifact.text());
            }
        }
    }
}
