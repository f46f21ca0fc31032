use std::net::SocketAddr;

use a2akit_core::{A2AError, ErrorKind};

use crate::Broker;

/// The settings of a [`Broker`] that has not started yet.
///
/// ```no_run
/// # async fn example() -> Result<(), a2akit_core::A2AError> {
/// let broker = a2akit_broker::Broker::builder("0.0.0.0:1883").allow_anonymous(true).start().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use = "nothing listens until `start` is called"]
pub struct BrokerBuilder {
    address: String,
    allow_anonymous: bool,
}

impl BrokerBuilder {
    pub(crate) fn new(address: String) -> Self {
        Self { address, allow_anonymous: false }
    }

    /// Permits listening off loopback, where anyone who reaches the port can replace any card.
    pub fn allow_anonymous(mut self, allow: bool) -> Self {
        self.allow_anonymous = allow;
        self
    }

    /// Starts the broker, and returns once it accepts connections.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`] if the address is malformed or cannot be bound, or is off
    /// loopback without [`allow_anonymous`](Self::allow_anonymous).
    pub async fn start(self) -> Result<Broker, A2AError> {
        let address = self.resolve().await?;
        self.check_exposure(address)?;
        Broker::spawn(address).await
    }

    async fn resolve(&self) -> Result<SocketAddr, A2AError> {
        let invalid = |cause: &dyn std::fmt::Display| {
            let message = format!(
                "the broker cannot listen on {:?} ({cause}): write HOST:PORT, such as 127.0.0.1:1883",
                self.address
            );
            A2AError::new(ErrorKind::InvalidConfig, message)
        };
        let found = tokio::net::lookup_host(&self.address).await.map_err(|e| invalid(&e))?;
        // `localhost` has both families, and more clients try IPv4.
        found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| invalid(&"the host has no address"))
    }

    fn check_exposure(&self, address: SocketAddr) -> Result<(), A2AError> {
        if self.allow_anonymous || address.ip().to_canonical().is_loopback() {
            return Ok(());
        }
        let message = format!(
            "the broker has no authentication, so anyone who reaches {address} could replace any \
             card: listen on 127.0.0.1, or set `allow_anonymous`"
        );
        Err(A2AError::new(ErrorKind::InvalidConfig, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listening_off_loopback_takes_allow_anonymous() {
        let check = |address: &str, allow| {
            let builder = Broker::builder(address).allow_anonymous(allow);
            builder.check_exposure(address.parse().unwrap())
        };
        for open in ["0.0.0.0:1883", "[::]:1883", "192.0.2.1:1883"] {
            assert!(check(open, false).unwrap_err().to_string().contains("allow_anonymous"));
            check(open, true).unwrap();
        }
        for loopback in ["127.0.0.1:1883", "[::1]:1883", "[::ffff:127.0.0.1]:1883"] {
            check(loopback, false).unwrap();
        }
    }
}
