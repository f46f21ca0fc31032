//! The names by which steps are recorded.

use std::fmt;

/// The name of a step: text, or text with a value that tells a loop's rounds apart.
///
/// ```
/// use a2akit_server::StepName;
///
/// assert_eq!(StepName::from(("restock", 7)).to_string(), "restock[7]");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StepName(pub(super) String);

impl From<&str> for StepName {
    fn from(name: &str) -> Self {
        Self(name.to_owned())
    }
}

impl From<String> for StepName {
    fn from(name: String) -> Self {
        Self(name)
    }
}

impl From<&String> for StepName {
    fn from(name: &String) -> Self {
        Self(name.clone())
    }
}

impl<T: fmt::Display> From<(&str, T)> for StepName {
    fn from((name, round): (&str, T)) -> Self {
        Self(format!("{name}[{round}]"))
    }
}

impl fmt::Display for StepName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
