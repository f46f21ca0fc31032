use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use a2akit_core::A2AError;

/// Keeps every topic that holds an address far below MQTT's limit.
const MAX_PART_BYTES: usize = 1024;

/// Where an agent is registered: `org/unit/agent`. It is also the agent's MQTT client id.
///
/// Each part is made of ASCII letters, digits, `.`, `_` and `-`.
///
/// ```
/// use a2akit_mqtt_registry::AgentAddress;
///
/// let address: AgentAddress = "com.example/factory-a/iot-ops".parse()?;
/// assert_eq!(address.unit(), "factory-a");
/// # Ok::<(), a2akit_core::A2AError>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AgentAddress(Arc<str>);

impl AgentAddress {
    /// Joins three parts. The error names the first one that is not allowed.
    pub fn new(org: &str, unit: &str, agent: &str) -> Result<Self, A2AError> {
        check_parts([org, unit, agent])?;
        Ok(Self([org, unit, agent].join("/").into()))
    }

    /// An address that no other client has, for one that is not an agent.
    pub(crate) fn made_up(org: &str, unit: &str, role: &str) -> Self {
        Self(format!("{org}/{unit}/{role}-{}", uuid::Uuid::new_v4().simple()).into())
    }

    /// A fresh client id, under which a card can be looked at without displacing this agent.
    pub(crate) fn look(&self) -> Self {
        Self::made_up(self.org(), self.unit(), &format!("{}.look", self.agent()))
    }

    /// The client id of the process with this instance id, while it does not hold this address.
    /// Access rules see it as a [`look`](Self::look).
    pub(crate) fn standby(&self, instance: &str) -> Self {
        Self(format!("{self}.look-{instance}").into())
    }

    /// The organization, such as `com.example`.
    pub fn org(&self) -> &str {
        self.part(0)
    }

    /// The unit within the organization, such as a site or an environment.
    pub fn unit(&self) -> &str {
        self.part(1)
    }

    /// The agent's id within its unit.
    pub fn agent(&self) -> &str {
        self.part(2)
    }

    /// The whole address.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn part(&self, index: usize) -> &str {
        self.0.split('/').nth(index).unwrap_or_default()
    }
}

fn check_parts(parts: [&str; 3]) -> Result<(), A2AError> {
    ["org", "unit", "agent"].into_iter().zip(parts).try_for_each(|(name, it)| check_part(name, it))
}

pub(crate) fn check_part(name: &str, part: &str) -> Result<(), A2AError> {
    let allowed = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    let problem = if part.is_empty() {
        "is empty".to_owned()
    } else if part.len() > MAX_PART_BYTES {
        format!("is longer than {MAX_PART_BYTES} bytes")
    } else if let Some(bad) = part.chars().find(|c| !allowed(c)) {
        format!("is {part:?}, and may not hold {bad:?}: use ASCII letters, digits, '.', '_' or '-'")
    } else {
        return Ok(());
    };
    Err(A2AError::invalid_config(format!("the {name} part of the agent address {problem}")))
}

impl FromStr for AgentAddress {
    type Err = A2AError;

    fn from_str(text: &str) -> Result<Self, A2AError> {
        let mut parts = text.split('/');
        let [Some(org), Some(unit), Some(agent), None] = std::array::from_fn(|_| parts.next())
        else {
            return Err(A2AError::invalid_config(format!(
                "the agent address {text:?} must have three parts, ORG/UNIT/AGENT, such as \
                 com.example/demo/greeter"
            )));
        };
        check_parts([org, unit, agent])?;
        Ok(Self(text.into()))
    }
}

impl Borrow<str> for AgentAddress {
    fn borrow(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for AgentAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl fmt::Debug for AgentAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_three_parts() {
        let address: AgentAddress = "com.example/Factory_A/ops-1".parse().unwrap();
        assert_eq!(address, AgentAddress::new("com.example", "Factory_A", "ops-1").unwrap());
        let parts = [address.org(), address.unit(), address.agent()];
        assert_eq!(parts, ["com.example", "Factory_A", "ops-1"]);
    }

    #[test]
    fn an_error_names_the_bad_part() {
        let long = format!("a/b/{}", "c".repeat(MAX_PART_BYTES + 1));
        for (text, cause) in [
            ("", "three parts"),
            ("a/b", "three parts"),
            ("a/b/c/d", "three parts"),
            ("/b/c", "org part of the agent address is empty"),
            ("a/+/c", "unit part of the agent address is \"+\""),
            ("a/b/my agent", "may not hold ' '"),
            ("a/b/天気", "may not hold '天'"),
            ("a/b/c\n", "may not hold '\\n'"),
            (&long, "agent part of the agent address is longer"),
        ] {
            let error = text.parse::<AgentAddress>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text:?} gave {error:?}");
        }
        assert!(AgentAddress::new("a", "b/c", "d").unwrap_err().to_string().contains("unit"));
    }
}
