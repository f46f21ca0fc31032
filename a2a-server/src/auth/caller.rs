use std::sync::Arc;
use std::time::SystemTime;

use a2akit_core::{Id, Metadata};

/// The party that made a request. Tasks and contexts belong to its name.
///
/// ```
/// let caller = a2akit_server::Caller::new("billing").with_scopes(["invoices:read"]);
/// assert!(caller.has_scope("invoices:read"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Caller {
    name: Id,
    /// Shared, as a caller is copied for each request.
    grant: Option<Arc<Grant>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Grant {
    scopes: Vec<String>,
    claims: Option<Metadata>,
    expiry: Option<SystemTime>,
    is_operator: bool,
}

impl Caller {
    /// A caller that has proved to be `name`.
    pub fn new(name: impl Into<Id>) -> Self {
        Self { name: name.into(), grant: None }
    }

    /// Sets what the caller has been granted.
    pub fn with_scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.grant_mut().scopes = scopes.into_iter().map(Into::into).collect();
        self
    }

    /// Sets what the caller's credentials say about it.
    pub fn with_claims(mut self, claims: Metadata) -> Self {
        self.grant_mut().claims = Some(claims);
        self
    }

    /// Sets when the caller's credentials expire, which ends the streams that it opens with them.
    pub fn with_expiry(mut self, expiry: SystemTime) -> Self {
        self.grant_mut().expiry = Some(expiry);
        self
    }

    /// The caller's name, or `None` on a server with no authenticator. For a JWT it is `sub`.
    /// It has a prefix if [another authenticator](crate::A2AServer::authenticator) could give it too.
    pub fn name(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|name| !name.is_empty())
    }

    /// What the caller has been granted. Fixed tokens and API keys carry no scopes.
    pub fn scopes(&self) -> &[String] {
        self.grant.as_ref().map_or(&[], |grant| &grant.scopes)
    }

    /// Whether the caller has been granted this scope.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.scopes().iter().any(|granted| granted == scope)
    }

    /// All the claims of the caller's JWT, if it showed one.
    pub fn claims(&self) -> Option<&Metadata> {
        self.grant.as_ref()?.claims.as_ref()
    }

    /// Whether the agent has named this caller as an [operator](crate::A2AServer::operator), who may
    /// act on every caller's tasks.
    pub fn is_operator(&self) -> bool {
        self.grant.as_ref().is_some_and(|grant| grant.is_operator)
    }

    pub(crate) fn set_operator(&mut self, is_operator: bool) {
        if is_operator != self.is_operator() {
            self.grant_mut().is_operator = is_operator;
        }
    }

    pub(crate) fn expiry(&self) -> Option<SystemTime> {
        self.grant.as_ref()?.expiry
    }

    pub(super) fn renamed(self, name: impl Into<Id>) -> Self {
        Self { name: name.into(), ..self }
    }

    pub(crate) fn owner(&self) -> &Id {
        &self.name
    }

    fn grant_mut(&mut self) -> &mut Grant {
        Arc::make_mut(self.grant.get_or_insert_default())
    }
}
