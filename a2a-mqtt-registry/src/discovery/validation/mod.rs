//! Whether a registry would take a card, and if not, why.

mod emqx;

use std::fmt;

use a2akit_core::{A2AError, CardDocument, ErrorKind, Oddity, json, printable};
use serde_json::{Map, Value};

/// What is wrong with a card, by the rules of a2akit's broker and by those of EMQX.
///
/// ```
/// use a2akit_mqtt_registry::CardReport;
///
/// let card = br#"{"name": "Stock", "description": "", "version": "1",
///                 "url": "https://stock.example", "skills": []}"#;
/// let report = CardReport::of(card)?;
/// assert!(report.problems.is_empty());
/// assert!(report.emqx_problems.iter().any(|problem| problem.path == "url"));
/// # Ok::<(), a2akit_core::A2AError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CardReport {
    /// Why a2akit's broker would refuse the card. It wants `name`, `description`, `version`,
    /// `skills` and an endpoint, and the right type in every field that it knows.
    pub problems: Vec<CardProblem>,
    /// Why EMQX 6.2 would refuse it. It wants exactly the fields of A2A 1.0.
    pub emqx_problems: Vec<CardProblem>,
}

/// One thing that is wrong with a card.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CardProblem {
    /// The field's JSON path, such as `skills[0].id`.
    pub path: String,
    /// Words that follow the path, such as `is missing`.
    pub problem: &'static str,
}

impl fmt::Display for CardProblem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", printable(&self.path).replace('\n', " "), self.problem)
    }
}

const MISSING: &str = "is missing";

impl CardReport {
    /// Checks a card.
    ///
    /// # Errors
    ///
    /// As for [`card_object`].
    pub fn of(card: &[u8]) -> Result<Self, A2AError> {
        let fields = card_object(card)?;
        Ok(Self { problems: card_problems(&fields)?, emqx_problems: emqx::problems(&fields) })
    }
}

/// The fields of a card, whatever they are.
///
/// # Errors
///
/// [`ErrorKind::InvalidCard`] if it is no JSON object. Broken JSON gets its line and column.
pub fn card_object(card: &[u8]) -> Result<Map<String, Value>, A2AError> {
    let invalid = |cause: &dyn fmt::Display| {
        A2AError::new(ErrorKind::InvalidCard, format!("the card is not valid JSON: {cause}"))
    };
    let text = json::checked_text(card, json::Bounds::default()).map_err(|e| invalid(&e))?;
    match json::value(text).map_err(|error| invalid(&error))? {
        Value::Object(fields) => Ok(fields),
        _ => Err(A2AError::new(ErrorKind::InvalidCard, "the card must be a JSON object")),
    }
}

/// Only the [`problems`](CardReport::problems) of a report, for the fields of a [`card_object`].
pub fn card_problems(fields: &Map<String, Value>) -> Result<Vec<CardProblem>, A2AError> {
    let mut problems = Vec::new();
    let mut fields = fields.clone();
    let read = |fields: &Map<String, Value>| {
        let mut text = Vec::new();
        json::write(&mut text, fields);
        CardDocument::read(&text)
    };
    // The reader stops at a card with no name or endpoint, so stand-ins let it report the rest.
    if fields.get("name").and_then(Value::as_str).is_none_or(str::is_empty) {
        problems.push(CardProblem { path: "name".into(), problem: "is missing, or is not text" });
        fields.insert("name".into(), "stand-in".into());
    }
    let document = read(&fields).or_else(|_| {
        let problem = "is missing, and supportedInterfaces names no endpoint either";
        problems.push(CardProblem { path: "url".into(), problem });
        fields.insert("url".into(), "stand-in".into());
        read(&fields)
    })?;
    let faults = document.oddities().iter().filter(|oddity| !is_tolerated(oddity));
    problems.extend(faults.map(|it| CardProblem { path: it.path.clone(), problem: it.problem }));
    Ok(problems)
}

/// The fields that the protocol requires, but the sample card in EMQX's manual does without.
fn is_tolerated(oddity: &Oddity) -> bool {
    let field = oddity.path.rsplit('.').next().unwrap_or_default();
    oddity.problem == MISSING
        && matches!(field, "capabilities" | "defaultInputModes" | "defaultOutputModes" | "tags")
}
