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
