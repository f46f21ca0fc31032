//! A2A 0.3 over JSON-RPC, as a conversion at the edge of the one model.
//!
//! 0.3 has no place for a text or data part's file name and media type, which are left out. Its
//! data parts hold only objects, so any other value is wrapped as the official SDKs wrap it.
//!
//! Some agents mix the two versions in their replies, such as 0.3's `kind` with 1.0's names of
//! states. The reader here takes every such mixture, so it also reads what 1.0's reader refuses.

mod card;
mod read;
mod write;

pub use card::card_with_old_fields;
pub(crate) use read::{read_params, read_response};

use crate::Operation;

/// A value of the model that serde reads and writes in the shape of A2A 0.3.
///
/// ```
/// use a2akit_core::{Part, v0_3::Old};
///
/// let text = serde_json::to_string(&Old(&Part::text("hi")))?;
/// assert_eq!(text, r#"{"kind":"text","text":"hi"}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Old<T>(pub T);

/// A status update with its `final` flag given, where the state alone does not tell.
#[derive(Clone, Copy, Debug)]
pub struct Final<'a>(pub &'a crate::TaskStatusUpdateEvent, pub bool);

/// The key in a part's metadata which says that its data is `{"value": …}` around the real value.
const WRAPPED_DATA: &str = "data_part_compat";

#[derive(serde::Serialize, serde::Deserialize)]
struct Wrapped<T> {
    value: T,
}

const ROLE_WORDS: &[&str] = &["unspecified", "user", "agent"];

pub(crate) fn method_name(operation: Operation) -> Option<&'static str> {
    Some(match operation {
        Operation::SendMessage => "message/send",
        Operation::SendStreamingMessage => "message/stream",
        Operation::GetTask => "tasks/get",
        Operation::ListTasks => return None,
        Operation::CancelTask => "tasks/cancel",
        Operation::SubscribeToTask => "tasks/resubscribe",
        Operation::CreateTaskPushNotificationConfig => "tasks/pushNotificationConfig/set",
        Operation::GetTaskPushNotificationConfig => "tasks/pushNotificationConfig/get",
        Operation::ListTaskPushNotificationConfigs => "tasks/pushNotificationConfig/list",
        Operation::DeleteTaskPushNotificationConfig => "tasks/pushNotificationConfig/delete",
        Operation::GetExtendedAgentCard => "agent/getAuthenticatedExtendedCard",
    })
}
