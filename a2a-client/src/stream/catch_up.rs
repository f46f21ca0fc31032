//! The events that a reader missed, worked out from what it has seen and a later snapshot.

use std::collections::{HashMap, HashSet};

use a2akit_core::{
    Artifact, Event, Id, Message, Role, Task, TaskArtifactUpdateEvent, TaskState, TaskStatus,
    TaskStatusUpdateEvent,
};

/// Progress messages, then output, then the new status. Applying them to `seen` gives `now`'s
/// status and content.
pub(crate) fn missed_events(seen: &Task, now: Task) -> Vec<Event> {
    let update = TaskStatusUpdateEvent {
        task_id: now.id.clone(),
        context_id: now.context_id.clone(),
        ..Default::default()
    };
    let mut events: Vec<Event> = Vec::new();
    for message in missed_messages(seen, &now) {
        let status = TaskStatus::new(TaskState::Working).message(message.clone());
        events.push(TaskStatusUpdateEvent { status, ..update.clone() }.into());
    }
    let status_is_new = !events.is_empty() || !is_same_status(&seen.status, &now.status);

    let known: HashMap<&Id, &Artifact> =
        seen.artifacts.iter().map(|it| (&it.artifact_id, it)).collect();
    for artifact in now.artifacts {
        let earlier = known.get(&artifact.artifact_id).copied();
        let mut chunks = artifact.updates_since(earlier);
        // A snapshot does not tell whether an artifact is whole, unless the task is.
        if let Some(last) = chunks.last_mut() {
            last.last_chunk = now.status.state == TaskState::Completed;
        }
        events.extend(chunks.into_iter().map(|chunk| {
            let (task_id, context_id) = (update.task_id.clone(), update.context_id.clone());
            Event::from(TaskArtifactUpdateEvent { task_id, context_id, ..chunk })
        }));
    }
    if status_is_new {
        let metadata =
            if now.metadata == seen.metadata { Default::default() } else { now.metadata };
        events.push(TaskStatusUpdateEvent { status: now.status, metadata, ..update }.into());
    }
    events
}

fn is_same_status(seen: &TaskStatus, now: &TaskStatus) -> bool {
    // Some agents stamp the stored status and its event apart, so a message's id counts for more.
    let is_same_moment = match (&seen.message, &now.message) {
        (Some(seen), Some(now)) => seen.message_id == now.message_id,
        (None, None) => seen.timestamp == now.timestamp,
        _ => false,
    };
    seen.state == now.state && is_same_moment
}

/// What the agent has said since the last message that the reader knows, but for the current status.
fn missed_messages<'a>(seen: &Task, now: &'a Task) -> impl Iterator<Item = &'a Message> {
    let known: HashSet<&Id> = seen
        .history
        .iter()
        .chain(seen.status.message.as_deref())
        .map(|it| &it.message_id)
        .collect();
    let last_known =
        now.history.iter().rposition(|it| it.role == Role::User || known.contains(&it.message_id));
    let current = now.status.message.as_ref().map(|message| &message.message_id);
    now.history[last_known.map_or(0, |index| index + 1)..]
        .iter()
        .filter(move |it| Some(&it.message_id) != current)
}

#[cfg(test)]
mod tests {
    use a2akit_core::Part;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn event() -> impl Strategy<Value = Event> {
        let part = prop_oneof!["[aあ]{1,2}".prop_map(Part::text), Just(Part::raw(vec![1]))];
        let chunk = ("[xy]", part, prop::bool::weighted(0.8)).prop_map(|(id, part, append)| {
            TaskArtifactUpdateEvent::new(Artifact::new(part).id(id)).append(append).into()
        });
        let progress = "[a-z]".prop_map(|text| {
            TaskStatusUpdateEvent::new(
                TaskStatus::new(TaskState::Working).message(Message::agent(text)),
            )
            .into()
        });
        prop_oneof![3 => chunk, 1 => progress]
    }

    fn folded(events: &[Event]) -> Task {
        let mut task = Task::new(TaskState::Submitted);
        events.iter().cloned().for_each(|event| task.apply(event));
        task
    }

    fn content(task: &Task) -> Vec<(&Id, String)> {
        let shown = |part: &Part| part.as_text().unwrap_or("<file>").to_owned();
        task.artifacts
            .iter()
            .map(|it| (&it.artifact_id, it.parts.iter().map(shown).collect()))
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_reader_catches_up_from_any_point(events in prop::collection::vec(event(), 0..24), cut: prop::sample::Index) {
            let (mut seen, now) = (folded(&events[..cut.index(events.len() + 1)]), folded(&events));
            missed_events(&seen, now.clone()).into_iter().for_each(|event| seen.apply(event));
            prop_assert_eq!((content(&seen), &seen.history, &seen.status), (content(&now), &now.history, &now.status));
            prop_assert_eq!(missed_events(&seen, now), []);
        }
    }

    #[test]
    fn text_that_the_agent_has_joined_is_not_repeated() {
        let with = |parts: &[&str]| {
            Task::new(TaskState::Working).artifact(
                Artifact::new(parts.iter().copied().map(Part::text).collect::<Vec<_>>()).id("a"),
            )
        };
        let missed = missed_events(&with(&["今日", "は"]), with(&["今日は晴れ"]));
        assert_eq!(
            missed,
            [TaskArtifactUpdateEvent::new(Artifact::new("晴れ").id("a")).append(true).into()]
        );
    }
}
