use std::fmt;

use serde::Serialize;

use crate::Id;
use crate::lenient::{Int, NonEmpty, is_default};

/// A string that must not be shown. Its `Debug` output hides it.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether there is no secret.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

/// A webhook that receives a task's events.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskPushNotificationConfig {
    /// Which agent behind the endpoint is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Id>,
    /// Unique within the task. The server fills in an empty one.
    #[serde(skip_serializing_if = "Id::is_empty")]
    pub id: Id,
    /// The task. It is empty inside a send.
    #[serde(skip_serializing_if = "Id::is_empty")]
    pub task_id: Id,
    /// Where events are posted.
    pub url: String,
    /// Sent with each event, so that the receiver can check it.
    #[serde(skip_serializing_if = "Secret::is_empty")]
    pub token: Secret,
    /// The `Authorization` header of each post.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authentication: Option<AuthenticationInfo>,
}

read_struct!(TaskPushNotificationConfig { id, task_id, url, token, authentication, tenant as NonEmpty });

impl TaskPushNotificationConfig {
    /// A webhook at this URL.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    /// Sets the task.
    pub fn task_id(mut self, task_id: impl Into<Id>) -> Self {
        self.task_id = task_id.into();
        self
    }

    /// Sets the token.
    pub fn token(mut self, token: impl Into<Secret>) -> Self {
        self.token = token.into();
        self
    }

    /// Sets the `Authorization` header, as a scheme such as `Bearer` and its credentials.
    pub fn authentication(
        mut self,
        scheme: impl Into<String>,
        credentials: impl Into<Secret>,
    ) -> Self {
        let (scheme, credentials) = (scheme.into(), credentials.into());
        self.authentication = Some(AuthenticationInfo { scheme, credentials });
        self
    }
}

/// How an agent authenticates to a webhook.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct AuthenticationInfo {
    /// An HTTP authentication scheme, such as `Bearer`.
    pub scheme: String,
    /// What follows the scheme in the header.
    #[serde(skip_serializing_if = "Secret::is_empty")]
    pub credentials: Secret,
}

read_struct!(AuthenticationInfo { scheme, credentials });

/// The parameters of `GetTaskPushNotificationConfig` and `DeleteTaskPushNotificationConfig`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskPushNotificationConfigRequest {
    /// Which agent behind the endpoint is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Id>,
    /// The task.
    pub task_id: Id,
    /// The config.
    pub id: Id,
}

read_struct!(TaskPushNotificationConfigRequest { task_id, id, tenant as NonEmpty });

impl TaskPushNotificationConfigRequest {
    /// Names one config of one task.
    pub fn new(task_id: impl Into<Id>, id: impl Into<Id>) -> Self {
        Self { tenant: None, task_id: task_id.into(), id: id.into() }
    }
}

/// The parameters of `ListTaskPushNotificationConfigs`. A task id converts into them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListTaskPushNotificationConfigsRequest {
    /// Which agent behind the endpoint is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Id>,
    /// The task.
    pub task_id: Id,
    /// The most configs on a page, or zero for the server's choice.
    #[serde(skip_serializing_if = "is_default")]
    pub page_size: i32,
    /// The previous page's `next_page_token`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub page_token: String,
}

read_struct!(ListTaskPushNotificationConfigsRequest {
    task_id,
    page_size as Int,
    page_token,
    tenant as NonEmpty,
});

impl<T: Into<Id>> From<T> for ListTaskPushNotificationConfigsRequest {
    fn from(task_id: T) -> Self {
        Self { task_id: task_id.into(), ..Self::default() }
    }
}

/// One page of a task's webhooks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListTaskPushNotificationConfigsResponse {
    /// The configs.
    pub configs: Vec<TaskPushNotificationConfig>,
    /// Empty on the last page.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub next_page_token: String,
}

read_struct!(ListTaskPushNotificationConfigsResponse { configs, next_page_token });
