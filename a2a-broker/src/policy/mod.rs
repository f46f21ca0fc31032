//! Which cards the registry takes. This sees only JSON and addresses, and nothing of MQTT.

mod key_locations;
mod keys;
mod rate;
mod settings;
mod trust;

use a2akit_core::{A2AError, CardDocument, ErrorKind};
use a2akit_mqtt_registry::{AgentAddress, card_object, card_problems};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use url::Url;

use self::keys::Keys;
use self::rate::RegistrationRate;
pub use self::settings::RegistrySettings;
pub use self::trust::TrustedPrefix;
use crate::limits::UserName;

const MAX_PROBLEMS_NAMED: usize = 10;
/// Each may cost a request.
const MAX_KEY_LOCATIONS: usize = 4;

#[derive(Default)]
pub(crate) struct Policy {
    rate: Mutex<RegistrationRate>,
    keys: Keys,
}

impl Policy {
    /// Applies every setting but the rate limit.
    pub async fn check(
        &self,
        card: &[u8],
        user: &UserName,
        settings: &RegistrySettings,
    ) -> Result<(), A2AError> {
        let (size, limit) = (card.len(), settings.max_card_size);
        if size > limit as usize {
            return Err(invalid_card(format!(
                "the card has {size} bytes; max_card_size is {limit}: shorten it, or raise that"
            )));
        }
        let fields = card_object(card)?;
        if settings.validate_schema {
            check_schema(&fields)?;
        }
        let jwks_uris = key_locations::jwks_uris(&fields);
        if settings.require_security_metadata && jwks_uris.is_empty() {
            return Err(invalid_card(
                "require_security_metadata is on, and no extension of the card has a jwksUri",
            ));
        }
        if settings.trusted_jkus.is_empty() {
            return Ok(());
        }
        self.check_trust(card, jwks_uris, user, settings).await
    }

    /// Counts the registration of `card` in place of `held`, or refuses it.
    pub fn count(
        &self,
        agent: &AgentAddress,
        held: Option<&[u8]>,
        card: &[u8],
        settings: &RegistrySettings,
    ) -> Result<(), A2AError> {
        let limit = settings.registration_rate_limit;
        if self.rate.lock().admit(agent, held, card, limit) {
            return Ok(());
        }
        let message = format!(
            "{agent} has reached the registration_rate_limit of {limit} a minute: try again later"
        );
        Err(A2AError::new(ErrorKind::LimitExceeded, message))
    }

    /// Notes that `held` is being deleted, so that it does not count as new if it comes back soon.
    pub fn note_delete(&self, agent: &AgentAddress, held: &[u8]) {
        self.rate.lock().remember(agent, held);
    }

    async fn check_trust(
        &self,
        card: &[u8],
        mut locations: Vec<String>,
        user: &UserName,
        settings: &RegistrySettings,
    ) -> Result<(), A2AError> {
        let signed = CardDocument::read(card).ok().filter(|it| !it.card().signatures.is_empty());
        locations.extend(signed.iter().flat_map(|it| key_locations::jkus(it.card())));
        locations.dedup();
        let trusted = locations.iter().map(|location| trusted_url(location, settings));
        let trusted = trusted.collect::<Result<Vec<_>, _>>()?;
        let Some(signed) = signed else { return Ok(()) };
        let mut outcome = Err(invalid_card("the card is signed, but has no jwksUri and no jku"));
        for url in trusted.iter().take(MAX_KEY_LOCATIONS) {
            if outcome.is_err() {
                outcome = self.keys.verify(&signed, url, settings.verify_jku_tls, user).await;
            }
        }
        outcome
    }
}

fn check_schema(fields: &Map<String, Value>) -> Result<(), A2AError> {
    let problems = card_problems(fields)?;
    if problems.is_empty() {
        return Ok(());
    }
    let named: Vec<_> = problems.iter().take(MAX_PROBLEMS_NAMED).map(ToString::to_string).collect();
    Err(invalid_card(format!("the card does not fit the schema: {}", named.join("; "))))
}

fn trusted_url(location: &str, settings: &RegistrySettings) -> Result<Url, A2AError> {
    let is_trusted = |url: &Url| settings.trusted_jkus.iter().any(|prefix| prefix.covers(url));
    Url::parse(location).ok().filter(is_trusted).ok_or_else(|| {
        invalid_card(format!("the card's keys at {location:.200} are under none of trusted_jkus"))
    })
}

pub(crate) fn invalid_card(message: impl Into<String>) -> A2AError {
    A2AError::new(ErrorKind::InvalidCard, message)
}
