//! The media types that an agent's author has declared. Where there are none, any will do.

use std::collections::BTreeSet;

use a2akit_core::{
    A2AError, AgentCard, AgentSkill, ErrorKind, Part, PartContent, SendMessageRequest,
};

pub(crate) struct Modes {
    input: Vec<String>,
    output: Vec<String>,
}

impl Modes {
    /// A message does not say which skill it is for, so it may have the types of any of them.
    pub(crate) fn declared_by(card: &AgentCard, extended_card: Option<&AgentCard>) -> Self {
        type Modes<T> = fn(&T) -> &Vec<String>;
        let union = |of_card: Modes<AgentCard>, of_skill: Modes<AgentSkill>| {
            let cards = || [card].into_iter().chain(extended_card);
            let is_open = |it: &AgentCard| {
                of_card(it).is_empty() && it.skills.iter().any(|skill| of_skill(skill).is_empty())
            };
            let declared = cards()
                .flat_map(|it| of_card(it).iter().chain(it.skills.iter().flat_map(of_skill)));
            let distinct = BTreeSet::from_iter(declared).into_iter().cloned();
            if cards().any(is_open) { Vec::new() } else { distinct.collect() }
        };
        Self {
            input: union(|card| &card.default_input_modes, |skill| &skill.input_modes),
            output: union(|card| &card.default_output_modes, |skill| &skill.output_modes),
        }
    }

    /// A card must have default modes, and they must be ones that are not refused.
    pub(crate) fn fill_defaults(&self, card: &mut AgentCard) {
        for (defaults, known) in [
            (&mut card.default_input_modes, &self.input),
            (&mut card.default_output_modes, &self.output),
        ] {
            if defaults.is_empty() {
                defaults.push(known.first().map_or("text/plain", String::as_str).to_owned());
            }
        }
    }

    pub(crate) fn check(&self, send: &SendMessageRequest) -> Result<(), A2AError> {
        let refusal = |problem| Err(A2AError::new(ErrorKind::ContentTypeNotSupported, problem));
        if let Some(given) =
            send.message.parts.iter().map(media_type).find(|given| !fits(given, &self.input))
        {
            return refusal(format!(
                "this agent takes {}, not {given:.100}",
                self.input.join(", ")
            ));
        }
        let accepted = &send.configuration.accepted_output_modes;
        if !accepted.is_empty() && !accepted.iter().any(|wanted| fits(wanted, &self.output)) {
            return refusal(format!(
                "this agent gives {}, which the caller does not accept",
                self.output.join(", ")
            ));
        }
        Ok(())
    }
}

fn media_type(part: &Part) -> &str {
    part.media_type.as_deref().unwrap_or(match part.content {
        PartContent::Text(_) => "text/*",
        PartContent::Data(_) => "application/json",
        PartContent::Raw(_) | PartContent::Url(_) => "*/*",
    })
}

fn fits(given: &str, declared: &[String]) -> bool {
    // A bare `text` is common in cards and requests, and stands for `text/*`.
    fn halves(media_type: &str) -> [&str; 2] {
        let essence = media_type.split(';').next().unwrap_or_default().trim();
        essence.split_once('/').unwrap_or((essence, "*")).into()
    }
    let agree = |(left, right): (&str, &str)| {
        left == "*" || right == "*" || left.eq_ignore_ascii_case(right)
    };
    declared.is_empty()
        || declared.iter().any(|mode| halves(given).into_iter().zip(halves(mode)).all(agree))
}
