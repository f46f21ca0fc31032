use a2akit_core::A2AError;

/// A task's place in a list: its status time, then the order in which statuses were stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) unix_millis: i64,
    pub(super) tick: u64,
}

impl Place {
    pub(super) fn token(self) -> String {
        format!("{:016x}{:016x}", self.unix_millis, self.tick)
    }

    pub(super) fn from_token(token: &str) -> Result<Option<Self>, A2AError> {
        if token.is_empty() {
            return Ok(None);
        }
        let number = u128::from_str_radix(token, 16).ok().filter(|_| token.len() == 32);
        let place =
            number.map(|number| Self { unix_millis: (number >> 64) as i64, tick: number as u64 });
        place
            .map(Some)
            .ok_or_else(|| A2AError::invalid_param("pageToken", "is not one of this server's"))
    }
}
