//! Adding events and messages, and keeping the lists up to date.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use crate::engine::unix_micros;
use crate::storage::sql::committer::Replica;
use crate::storage::sql::encoding::{Key, Rows, state_number};
use crate::storage::sql::link::{Link, cells};

/// Replicas that start one after another count in different rows, and so do not wait for each other.
const SLOTS: u64 = 16;

/// Later than every earlier one of this process, and in its last digits unlike other replicas'.
fn next_tick(fence: u64) -> i64 {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(unix_micros(), Relaxed);
    LAST.fetch_add(1, Relaxed) * 1000 + (fence % 1000) as i64
}

/// The tick of this long ago.
pub(in crate::storage::sql) fn tick_before(age: Duration) -> i64 {
    (unix_micros() * 1000).saturating_sub(age.as_nanos().try_into().unwrap_or(i64::MAX))
}

/// Changes to the numbers of tasks, by scope and state.
#[derive(Default)]
pub(in crate::storage::sql) struct Counts(BTreeMap<(Key, i64), i64>);

impl Counts {
    /// The slot that no replica's committer uses.
    pub(in crate::storage::sql) const SPARE_SLOT: u64 = SLOTS;

    pub(in crate::storage::sql) fn add(&mut self, scope: Key, state: i64, tasks: i64) {
        *self.0.entry((scope, state)).or_default() += tasks;
    }

    pub(in crate::storage::sql) async fn write(
        &self,
        link: &mut Link<'_>,
        slot: u64,
    ) -> sqlx::Result<()> {
        let changed = self.0.iter().filter(|(_, tasks)| **tasks != 0);
        let rows: Vec<_> =
            changed.map(|((scope, state), tasks)| cells![scope, *state, slot, *tasks]).collect();
        let sql = "INSERT INTO a2a_counts (scope, state, slot, tasks) VALUES {rows}
                   ON CONFLICT (scope, state, slot) DO UPDATE SET tasks = a2a_counts.tasks + excluded.tasks";
        link.run_for(sql, &rows).await.map(drop)
    }
}

pub(super) async fn write(
    link: &mut Link<'_>,
    replica: &Replica,
    commits: &[&Rows],
) -> sqlx::Result<()> {
    let (agent, fence) = (&*replica.agent.name, replica.fence());
    let (mut heads, mut runs, mut messages, mut webhooks) = (vec![], vec![], vec![], vec![]);
    let mut counts = Counts::default();
    for Rows { task, context, head, runs: own_runs, messages: said, webhooks: list, .. } in commits
    {
        let tick = next_tick(fence);
        if let Some(head) = head {
            let state = state_number(head.state);
            heads.push(cells![
                task,
                agent,
                &head.scope,
                context,
                state,
                head.status_time,
                tick,
                head.bytes
            ]);
            counts.add(head.scope, state, 1);
            head.earlier_state
                .inspect(|earlier| counts.add(head.scope, state_number(*earlier), -1));
        }
        runs.extend(own_runs.iter().map(|run| {
            cells![task, run.first_version, run.last_version, i64::from(run.is_output), &*run.lines]
        }));
        messages.extend(said.iter().map(|message| cells![agent, context, tick, &**message]));
        webhooks.extend(list.as_deref().map(|list| cells![task, list]));
    }
    let sql = "INSERT INTO a2a_tasks (task, agent, scope, context, state, status_time, tick, bytes)
               VALUES {rows} ON CONFLICT (task) DO UPDATE SET state = excluded.state,
               status_time = excluded.status_time, tick = excluded.tick, bytes = excluded.bytes";
    link.run_for(sql, &heads).await?;
    let sql = "INSERT INTO a2a_events (task, first_version, last_version, is_output, events) VALUES {rows}";
    link.run_for(sql, &runs).await?;
    link.run_for(
        "INSERT INTO a2a_messages (agent, context, tick, message) VALUES {rows}",
        &messages,
    )
    .await?;
    let sql = "INSERT INTO a2a_webhooks (task, webhooks) VALUES {rows}
               ON CONFLICT (task) DO UPDATE SET webhooks = excluded.webhooks";
    link.run_for(sql, &webhooks).await?;
    counts.write(link, fence % SLOTS).await
}
