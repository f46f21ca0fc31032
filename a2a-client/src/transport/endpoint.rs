//! The URL at which each kind of interface is called.

use a2akit_core::{A2AError, ErrorKind};
#[cfg(feature = "grpc")]
use a2akit_core::{AgentCard, urls::is_loopback};
use url::Url;

use crate::failure::parse_http_url;
#[cfg(feature = "mqtt")]
use crate::{network::Network, resolver::Listing};

/// Where an HTTP interface is. A relative URL is resolved against the card's own.
pub(super) fn http(address: &str, card_url: Option<&Url>) -> Result<Url, A2AError> {
    let resolved = card_url.and_then(|base| base.join(address).ok());
    parse_http_url(resolved.as_ref().map_or(address, Url::as_str), ErrorKind::InvalidCard)
}

/// Where a gRPC interface is. A bare `host:port` does not say whether to use TLS, so it does as the
/// card's URLs for that port, or else for that host. With none, only loopback goes without.
#[cfg(feature = "grpc")]
pub(super) fn grpc(address: &str, card: &AgentCard) -> Result<Url, A2AError> {
    let parse = |text: &str| parse_http_url(text, ErrorKind::InvalidCard);
    if address.contains("://") {
        return parse(address);
    }
    let secure = parse(&format!("https://{address}"))?;
    let port = secure.port_or_known_default();
    let urls = card.supported_interfaces.iter().filter_map(|interface| parse(&interface.url).ok());
    let nearest = urls
        .filter(|url| url.host() == secure.host())
        .max_by_key(|url| (url.port_or_known_default() == port, url.scheme() == "https"));
    let is_plain = nearest.map_or(is_loopback(&secure), |url| url.scheme() == "http");
    if is_plain && secure.port().is_some() {
        parse(&format!("http://{address}"))
    } else {
        Ok(secure)
    }
}

/// What stands for the interface's URL. The broker is always the directory's, whatever a card says.
#[cfg(feature = "mqtt")]
pub(super) fn mqtt(listing: &Listing, network: &Network) -> Result<Url, A2AError> {
    let wrong = |problem: &str| {
        A2AError::new(ErrorKind::InvalidConfig, format!("{} {problem}", listing.address))
    };
    let url =
        Url::parse(&format!("mqtt:{}", listing.address)).map_err(|_| wrong("is no address"))?;
    if network.provider(&url, Some(listing.address.as_str())).is_none() {
        Ok(url)
    } else if !network.settings.trusts_broker {
        Err(wrong(
            "is called through the broker, which would see the credentials: say trust_broker to allow that",
        ))
    } else if !listing.directory.is_private() {
        Err(wrong(
            "is called through the broker, and credentials go there only over TLS: use mqtts://",
        ))
    } else {
        Ok(url)
    }
}

#[cfg(all(test, feature = "grpc"))]
mod tests {
    use a2akit_core::AgentInterface;

    use super::*;

    #[test]
    fn a_bare_address_uses_tls_as_the_rest_of_the_card_does() {
        for (address, others, expected) in [
            ("a.example:50051", &[][..], "https://a.example:50051/"),
            ("a.example:50051", &["http://b.example"], "https://a.example:50051/"),
            ("a.example:50051", &["http://a.example:9000"], "http://a.example:50051/"),
            ("a.example:80", &["http://a.example", "https://a.example"], "http://a.example/"),
            ("a.example:443", &["http://a.example"], "https://a.example/"),
            ("localhost:8080", &["https://localhost:8080/a2a"], "https://localhost:8080/"),
            ("[::1]:8080", &[], "http://[::1]:8080/"),
            ("http://a.example:1", &["https://a.example:1"], "http://a.example:1/"),
        ] {
            let interfaces = others.iter().map(|url| AgentInterface::json_rpc(*url));
            let card = interfaces.fold(AgentCard::default(), AgentCard::interface);
            assert_eq!(grpc(address, &card).unwrap().as_str(), expected);
        }
    }
}
