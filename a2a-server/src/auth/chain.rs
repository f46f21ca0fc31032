//! Trying an agent's authenticators in turn.

use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind};
use http::HeaderMap;

use super::{Authenticator, Caller, names, unauthenticated};

/// Finds the caller, by the first authenticator that knows them. With none, the caller is anonymous.
pub(crate) async fn authenticate_any(
    authenticators: &[Arc<dyn Authenticator>],
    shares_names: bool,
    headers: &HeaderMap,
) -> Result<Caller, A2AError> {
    let mut refusal: Option<A2AError> = None;
    for (index, authenticator) in authenticators.iter().enumerate() {
        let error = match authenticator.authenticate(headers).await {
            Ok(caller) if caller.name().is_none() => {
                unauthenticated("the credentials name no caller")
            }
            Ok(caller) if shares_names => return Ok(caller),
            Ok(caller) => {
                return Ok(match names::prefixed(authenticators, index, caller.owner()) {
                    Some(name) => caller.renamed(name),
                    None => caller,
                });
            }
            Err(error) => error,
        };
        // An authenticator that recognised the credentials has more to say than one that did not.
        refusal = Some(match refusal {
            Some(earlier) if earlier.kind() != ErrorKind::Unauthenticated => earlier,
            Some(earlier)
                if error.kind() == ErrorKind::Unauthenticated
                    && earlier.message() != error.message() =>
            {
                unauthenticated(format!("{earlier}; or {error}"))
            }
            _ => error,
        });
    }
    refusal.map_or_else(|| Ok(Caller::default()), Err)
}
