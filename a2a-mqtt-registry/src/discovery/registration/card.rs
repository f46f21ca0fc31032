//! The agent's own card: the checks on it, and the MQTT messages that carry it.

use std::net::IpAddr;
use std::time::UNIX_EPOCH;

use a2akit_core::{A2AError, AgentCard, CardDocument, ErrorKind};
use bytes::Bytes;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{LastWill, LastWillProperties, Publish, PublishProperties};
use url::{Host, Url};

use crate::connection::{Request, Route};
use crate::discovery::presence::Presence;
use crate::{AgentStatus, StatusSource};

/// The will is the whole card, and MQTT gives a will's length two bytes.
const MAX_CARD_BYTES: usize = u16::MAX as usize;

pub(super) struct OwnCard {
    pub topic: String,
    pub since: u64,
    json: Bytes,
    instance: String,
}

impl OwnCard {
    /// Checks that a directory could read the card, and that its callers could reach the agent.
    pub fn new(
        card: &AgentCard,
        route: Option<Route>,
        topic: String,
        instance: &str,
    ) -> Result<Self, A2AError> {
        let json = serde_json::to_vec(card).map_err(|error| {
            A2AError::new(ErrorKind::InvalidCard, format!("the card is not JSON: {error}"))
        })?;
        if json.len() > MAX_CARD_BYTES {
            return Err(too_large(json.len(), &format!("an MQTT will holds {MAX_CARD_BYTES}")));
        }
        CardDocument::read(&json)?;
        card.supported_interfaces.iter().try_for_each(|it| check_reachable(&it.url, route))?;
        let since = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Ok(Self { topic, since, json: json.into(), instance: instance.to_owned() })
    }

    /// A broker hangs up on an oversized CONNECT without a word, which looks like an outage.
    pub fn check_fits(&self, max_packet_bytes: usize, login_bytes: usize) -> Result<(), A2AError> {
        // CONNECT carries the card as its will, so it is the largest packet.
        const CONNECT_FRAMING_BYTES: usize = 24;
        let message = self.message(self.presence(AgentStatus::Offline), self.json.clone());
        let needed = message.size() + login_bytes + CONNECT_FRAMING_BYTES;
        if needed > max_packet_bytes {
            let limit =
                format!("it needs a packet of {needed}; the broker takes {max_packet_bytes}");
            return Err(too_large(self.json.len(), &limit));
        }
        Ok(())
    }

    pub fn publish(&self, status: AgentStatus) -> Request {
        Request::Publish(self.message(self.presence(status), self.json.clone()))
    }

    pub fn clear(&self) -> Request {
        Request::Publish(self.message(self.presence(AgentStatus::Offline), Bytes::new()))
    }

    pub fn will(&self) -> LastWill {
        let offline = self.presence(AgentStatus::Offline);
        let properties = LastWillProperties {
            user_properties: Presence { source: Some(StatusSource::Lwt), ..offline }
                .user_properties(),
            delay_interval: None,
            payload_format_indicator: None,
            message_expiry_interval: None,
            content_type: None,
            response_topic: None,
            correlation_data: None,
        };
        LastWill::new(&self.topic, self.json.clone(), QoS::AtLeastOnce, true, Some(properties))
    }

    /// Whether this very process published `message`.
    pub fn is_author_of(&self, message: &Publish) -> bool {
        Presence::of(message).instance == Some(&self.instance)
    }

    /// Whether `message` is this card, even from a broker that drops or adds properties.
    pub fn is_in(&self, message: &Publish) -> bool {
        message.payload == self.json || self.is_author_of(message)
    }

    fn message(&self, presence: Presence, payload: Bytes) -> Publish {
        let user_properties = presence.user_properties();
        let properties = PublishProperties { user_properties, ..Default::default() };
        let message = Publish::new(&self.topic, QoS::AtLeastOnce, payload, Some(properties));
        Publish { retain: true, ..message }
    }

    fn presence(&self, status: AgentStatus) -> Presence<'_> {
        let (instance, since) = (Some(&*self.instance), Some(self.since));
        Presence { status, source: Some(StatusSource::Agent), instance, since }
    }
}

fn too_large(bytes: usize, limit: &str) -> A2AError {
    let message =
        format!("the card has {bytes} bytes, and {limit}: shorten its descriptions or examples");
    A2AError::new(ErrorKind::LimitExceeded, message)
}

/// There is always a route to loopback, so a broker with no route is a remote one.
fn check_reachable(url: &str, route: Option<Route>) -> Result<(), A2AError> {
    let broker_is_local = route.is_some_and(|route| route.broker.is_loopback());
    let problem = match named_ip(url) {
        Some(ip) if ip.is_loopback() && !broker_is_local => {
            "a loopback address, but the broker is not on loopback"
        }
        Some(ip) if ip.is_unspecified() && route.is_some() => "the unspecified address",
        _ => return Ok(()),
    };
    Err(A2AError::invalid_config(format!(
        "callers could not reach the agent, since its card names {problem}: bind it to a \
         reachable address, or set a public URL"
    )))
}

/// The IP address that a URL stands for, where that takes no look-up.
fn named_ip(url: &str) -> Option<IpAddr> {
    // Read as `http`, since a gRPC endpoint has no scheme and `mqtt` hosts are left unparsed.
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    match Url::parse(&format!("http://{rest}")).ok()?.host()? {
        Host::Ipv4(ip) => Some(ip.into()),
        Host::Ipv6(ip) => Some(ip.to_canonical()),
        Host::Domain(name) => {
            let top_label = name.trim_end_matches('.').rsplit('.').next();
            (top_label == Some("localhost")).then_some([127, 0, 0, 1].into())
        }
    }
}

#[cfg(test)]
mod tests {
    use a2akit_core::AgentInterface;

    use super::*;

    fn check(url: &str, broker: Option<[u8; 4]>) -> Result<(), A2AError> {
        let card = AgentCard::new("Greeter", "", "1").interface(AgentInterface::json_rpc(url));
        let route = broker.map(|ip| Route { local: ip.into(), broker: ip.into() });
        OwnCard::new(&card, route, "topic".into(), "instance").map(drop)
    }

    #[test]
    fn a_loopback_url_is_only_for_a_loopback_broker() {
        for url in [
            "http://127.0.0.1:8080/a2a",
            "http://LOCALHOST./a2a",
            "https://agent.localhost",
            "http://[::1]:8080",
            "http://[::ffff:127.0.0.1]",
            "mqtt://127.0.0.2",
            "localhost:50051",
        ] {
            check(url, Some([127, 0, 0, 1])).unwrap();
            for remote in [Some([192, 0, 2, 1]), None] {
                let error = check(url, remote).unwrap_err().to_string();
                assert!(error.contains("bind it to a reachable address, or set a public URL"));
            }
        }
        for url in ["https://localhost.example/a2a", "http://192.0.2.7:8080"] {
            check(url, Some([192, 0, 2, 1])).unwrap();
        }
    }

    #[test]
    fn the_unspecified_address_is_never_published() {
        check("http://0.0.0.0:8080", Some([127, 0, 0, 1])).unwrap_err();
        check("http://[::]:8080", Some([192, 0, 2, 1])).unwrap_err();
        // With no route, it stands in for the address that is not known yet.
        check("http://0.0.0.0:8080", None).unwrap();
    }
}
