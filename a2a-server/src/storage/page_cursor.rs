//! Page tokens.

use a2akit_core::A2AError;

/// A task's position in a list: its status time, then the order in which statuses were stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PageCursor {
    pub(super) unix_millis: i64,
    pub(super) tick: u64,
}

impl PageCursor {
    pub(super) fn token(self) -> String {
        format!("{:016x}{:016x}", self.unix_millis, self.tick)
    }

    pub(super) fn from_token(token: &str) -> Result<Option<Self>, A2AError> {
        if token.is_empty() {
            return Ok(None);
        }
        match u128::from_str_radix(token, 16) {
            Ok(number) if token.len() == 32 => {
                Ok(Some(Self { unix_millis: (number >> 64) as i64, tick: number as u64 }))
            }
            _ => Err(A2AError::invalid_param("pageToken", "is not one of this server's")),
        }
    }
}
