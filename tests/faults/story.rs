//! Holds one stored task against its script, and against all that was shown of it.

use a2akit_tests::counted;

use crate::callers::HOOKED;
use crate::record::Shown;
use crate::sighting::*;

type Verdict<T = ()> = Result<T, String>;

fn ensure(holds: bool, problem: &str) -> Verdict {
    if holds { Ok(()) } else { Err(problem.to_owned()) }
}

pub fn has_webhook(task: &Snapshot) -> bool {
    task.history.first().is_some_and(|first| first.id.ends_with(HOOKED))
}

/// Gives the number of posts that its webhook had had before.
pub fn check(stored: &Snapshot, shown: &Shown) -> Verdict<usize> {
    check_against_script(stored)?;
    let story = Story::of(stored, shown);
    for task in &shown.answers {
        story.place_of_task(task)?;
    }
    let is_true = |state: &String| stored.status.state.ends_with(state);
    ensure(shown.endings.iter().all(is_true), "a refusal named another ending")?;
    for stream in &shown.streams {
        let places: Vec<_> = stream.iter().map(|it| story.place(it)).collect::<Verdict<_>>()?;
        let is_unbroken = places.windows(2).all(|pair| pair[1] == pair[0] + 1);
        ensure(is_unbroken, "a stream skipped or repeated an event")?;
    }
    if has_webhook(stored) { story.check_posts(&shown.posts) } else { Ok(0) }
}

fn check_against_script(task: &Snapshot) -> Verdict {
    let script = &task.history.first().ok_or("it has no history")?.text;
    let said = task.history.len() - usize::from(task.status.message.is_some());
    let (output, ending) = match script.split(' ').collect::<Vec<_>>()[..] {
        ["stream", chunks, ..] => (counted(chunks.parse().unwrap()).concat(), COMPLETED),
        ["echo", ..] => (String::new(), FAILED),
        ["hold"] => (String::new(), CANCELED),
        ["ask"] | ["linger", _] => {
            ensure(said != 2, "it ended while it waited for its answer")?;
            ensure(said <= 3, "it took two answers")?;
            (task.history[..said].get(2).map(|it| it.text.clone()).unwrap_or_default(), COMPLETED)
        }
        _ => ("ok".to_owned(), COMPLETED),
    };
    if task.status.state == FAILED {
        let reason = task.status.message.as_ref().map_or("", |message| &message.text);
        ensure(reason.ends_with("before the work was done."), "it failed for no fault's reason")?;
        return ensure(output.starts_with(&task.output), "its output is not the script's");
    }
    ensure(task.status.state == ending, "it has not ended as its script does")?;
    ensure(task.output == output, "its output is not the script's")
}

/// A stored task's events in order: each a state or the text of a chunk, and none twice.
struct Story<'a> {
    stored: &'a Snapshot,
    events: Vec<&'a str>,
}

impl<'a> Story<'a> {
    fn of(stored: &'a Snapshot, shown: &Shown) -> Self {
        let said = stored.history.len() - usize::from(stored.status.message.is_some());
        // A task that ends with no output keeps no trace of whether it had begun to work.
        let updates =
            shown.streams.iter().flatten().chain(&shown.posts).filter_map(Sighting::status);
        let mut statuses = updates.chain(shown.answers.iter().map(|task| &task.status));
        let has_worked =
            said > 1 || !stored.output.is_empty() || statuses.any(|it| it.state == WORKING);

        let mut events = vec![SUBMITTED];
        events.extend((said > 1).then_some(WAITING));
        events.extend(has_worked.then_some(WORKING));
        events.extend(stored.chunks());
        events.push(&stored.status.state);
        Self { stored, events }
    }

    fn place_of(&self, event: &str) -> Verdict<usize> {
        let place = self.events.iter().position(|it| *it == event);
        place.ok_or_else(|| format!("{event:?} was shown and is not stored"))
    }

    fn place_of_status(&self, status: &Status) -> Verdict<usize> {
        ensure(!status.has_ended() || *status == self.stored.status, "it has two endings")?;
        let is_kept = status.message.as_ref().is_none_or(|it| self.stored.history.contains(it));
        ensure(is_kept, "a status's message was shown and is not stored")?;
        self.place_of(&status.state)
    }

    /// The place of the last event that it holds.
    fn place_of_task(&self, task: &Snapshot) -> Verdict<usize> {
        let stored = self.stored;
        ensure(stored.output.starts_with(&task.output), "output was shown and is not stored")?;
        ensure(stored.history.starts_with(&task.history), "history was shown and is not stored")?;
        let of_status = self.place_of_status(&task.status)?;
        ensure(!task.status.has_ended() || task == stored, "it changed after its end")?;
        let of_output = task.chunks().last().map_or(Ok(0), |chunk| self.place_of(chunk))?;
        Ok(of_status.max(of_output))
    }

    fn place(&self, sighting: &Sighting) -> Verdict<usize> {
        match sighting {
            Sighting::Task(task) => self.place_of_task(task),
            Sighting::Status(status) => self.place_of_status(status),
            Sighting::Chunk(chunk) => self.place_of(chunk),
        }
    }

    /// A post may go back, but only a whole task may leap ahead.
    fn check_posts(&self, posts: &[Sighting]) -> Verdict<usize> {
        let (mut due, mut repeats) = (0, 0);
        for post in posts {
            let place = self.place(post)?;
            ensure(
                place <= due || matches!(post, Sighting::Task(_)),
                "its webhook missed an event",
            )?;
            repeats += usize::from(place < due);
            due = due.max(place + 1);
        }
        ensure(due == self.events.len(), "its webhook missed the end").map(|()| repeats)
    }
}
