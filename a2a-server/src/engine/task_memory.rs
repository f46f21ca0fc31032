//! The memory of the tasks that later turns have read from a database.

use std::sync::Arc;

use a2akit_core::{A2AError, Measure, Task};

use crate::endpoint::{CallerKey, MemoryBudget, Reservation};
use crate::handler::CallInfo;
use crate::storage::Storage;

/// A budget apart from that of requests and replies, or a turn's task could leave no room for the
/// reply that shows it. There is none for a store in memory, whose own cap covers its tasks.
pub(super) struct TaskMemory(Option<Arc<MemoryBudget>>);

/// Attached to a call, which its turn keeps until it ends.
#[derive(Clone)]
struct Charge {
    _reservation: Arc<Reservation>,
}

impl TaskMemory {
    pub(super) fn new(storage: &dyn Storage, limit: usize) -> Self {
        Self(storage.coordinator().map(|_| MemoryBudget::new(limit)))
    }

    /// Charges a task to the call that continues it, or refuses the call if there is no room.
    pub(super) fn charge(&self, call: &mut CallInfo, task: &Task) -> Result<(), A2AError> {
        let Some(budget) = &self.0 else { return Ok(()) };
        let bytes = task.size().memory();
        if MemoryBudget::counts(bytes) {
            let mut reservation =
                budget.reservation(CallerKey::new(&call.caller, call.peer_address));
            reservation.grow_to(bytes)?;
            call.attach(Charge { _reservation: Arc::new(reservation) });
        }
        Ok(())
    }
}
