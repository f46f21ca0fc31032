//! Turns rumqttc's errors and MQTT's reason codes into errors that name the cause.
//!
//! A failure whose kind is not transient is a final refusal.

use std::fmt::{Debug, Display};
use std::io;

use a2akit_core::{A2AError, ErrorKind};
use rumqttc::v5::mqttbytes::Error as PacketError;
use rumqttc::v5::mqttbytes::v5::{
    ConnectReturnCode, DisconnectReasonCode, PubAck, PubAckReason, SubAck, SubscribeReasonCode,
};
use rumqttc::v5::{ConnectionError, StateError, TlsError};
use rustls::AlertDescription;

use super::endpoint::BrokerUrl;

fn error(kind: ErrorKind, url: &BrokerUrl, problem: impl Display) -> A2AError {
    A2AError::new(kind, format!("the broker at {url} {problem}"))
}

pub(super) fn unreachable(url: &BrokerUrl, cause: &dyn Display) -> A2AError {
    error(ErrorKind::Unreachable, url, format_args!("cannot be reached: {cause}"))
}

pub(super) fn silent(url: &BrokerUrl) -> A2AError {
    error(ErrorKind::Timeout, url, "did not answer in time")
}

pub(super) fn lost(url: &BrokerUrl, cause: &dyn Display) -> A2AError {
    error(ErrorKind::ConnectionLost, url, format_args!("is no longer connected: {cause}"))
}

pub(super) fn lacks(url: &BrokerUrl, feature: &str, remedy: &str) -> A2AError {
    error(ErrorKind::InvalidConfig, url, format_args!("has no {feature}: {remedy}"))
}

pub(super) fn while_connecting(url: &BrokerUrl, failure: &ConnectionError) -> A2AError {
    const NOT_MQTT: &str = "it did not answer in MQTT 5; check the port, and mqtt or mqtts";
    if let Some(cause) = io_cause(failure) {
        return match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(tls) => tls_failure(url, tls),
            None if cause.kind() == io::ErrorKind::ConnectionReset => unreachable(url, &NOT_MQTT),
            None => unreachable(url, cause),
        };
    }
    match failure {
        ConnectionError::ConnectionRefused(code) => connect_refusal(url, *code),
        ConnectionError::Timeout(_) => unreachable(url, &"it did not answer in time"),
        ConnectionError::Tls(cause) => error(ErrorKind::InvalidConfig, url, format!("has {cause}")),
        // An unexpected packet is not shown: it may be our own CONNECT, password and all.
        _ => unreachable(url, &NOT_MQTT),
    }
}

pub(super) fn while_connected(url: &BrokerUrl, failure: &ConnectionError) -> A2AError {
    match failure {
        ConnectionError::MqttState(StateError::ServerDisconnect { reason_code, reason_string }) => {
            let reason = reason(reason_code, reason_string.as_deref());
            match reason_code {
                DisconnectReasonCode::PacketTooLarge => {
                    error(ErrorKind::LimitExceeded, url, format!("refused a packet: {reason}"))
                }
                DisconnectReasonCode::TopicNameInvalid => {
                    error(ErrorKind::InvalidConfig, url, format!("refused a topic: {reason}"))
                }
                // Brokers differ too much in their other codes to take any as final.
                _ => lost(url, &reason),
            }
        }
        ConnectionError::MqttState(StateError::ConnectionAborted) => lost(url, &"it hung up"),
        _ => lost(url, io_cause(failure).map_or(failure as &dyn Display, |cause| cause)),
    }
}

fn io_cause(failure: &ConnectionError) -> Option<&io::Error> {
    match failure {
        ConnectionError::Io(cause)
        | ConnectionError::Tls(TlsError::Io(cause))
        | ConnectionError::MqttState(
            StateError::Io(cause) | StateError::Deserialization(PacketError::Io(cause)),
        ) => Some(cause),
        _ => None,
    }
}

fn tls_failure(url: &BrokerUrl, cause: &rustls::Error) -> A2AError {
    let (kind, problem) = match cause {
        rustls::Error::InvalidCertificate(_) => (
            ErrorKind::InvalidConfig,
            "has a certificate that is not trusted; check the host name and the CA file",
        ),
        rustls::Error::AlertReceived(AlertDescription::InternalError) => {
            (ErrorKind::Unavailable, "failed during the TLS handshake")
        }
        rustls::Error::AlertReceived(_) => {
            (ErrorKind::Unauthenticated, "refused the TLS handshake; check the client certificate")
        }
        _ => (ErrorKind::InvalidConfig, "does not speak TLS as expected; check the port"),
    };
    error(kind, url, format_args!("{problem} ({cause})"))
}

fn connect_refusal(url: &BrokerUrl, code: ConnectReturnCode) -> A2AError {
    use ConnectReturnCode::*;
    let (kind, what) = match code {
        BadUserNamePassword | NotAuthorized | BadAuthenticationMethod => {
            (ErrorKind::Unauthenticated, "the login; check the user name and password")
        }
        Banned | ClientIdentifierNotValid | BadClientId => {
            (ErrorKind::PermissionDenied, "this client's address")
        }
        PacketTooLarge => (ErrorKind::LimitExceeded, "a card of this size"),
        PayloadFormatInvalid => (ErrorKind::InvalidCard, "the card"),
        UnsupportedProtocolVersion | RefusedProtocolVersion => (ErrorKind::InvalidConfig, "MQTT 5"),
        RetainNotSupported => (ErrorKind::InvalidConfig, "retained messages, which cards are"),
        TopicNameInvalid => (ErrorKind::InvalidConfig, "the card's topic"),
        _ => (ErrorKind::Unavailable, "the connection"),
    };
    error(kind, url, format_args!("refused {what} ({code:?})"))
}

pub(super) fn check_puback(
    url: &BrokerUrl,
    ack: PubAck,
    is_call: bool,
    is_retained: bool,
) -> Result<(), A2AError> {
    let kind = match ack.reason {
        PubAckReason::NoMatchingSubscribers if is_call => {
            return Err(error(ErrorKind::Unreachable, url, "has nobody listening at that address"));
        }
        PubAckReason::Success | PubAckReason::NoMatchingSubscribers => return Ok(()),
        PubAckReason::NotAuthorized => ErrorKind::PermissionDenied,
        // For a card this is a refusal. For a call or an event, a queue is full for the moment.
        PubAckReason::QuotaExceeded if is_retained => ErrorKind::LimitExceeded,
        PubAckReason::TopicNameInvalid => ErrorKind::InvalidConfig,
        PubAckReason::PayloadFormatInvalid | PubAckReason::ImplementationSpecificError => {
            if is_call { ErrorKind::InvalidRequest } else { ErrorKind::InvalidCard }
        }
        _ => ErrorKind::Unavailable,
    };
    let reason = reason(ack.reason, ack.properties.and_then(|p| p.reason_string).as_deref());
    Err(error(kind, url, format_args!("refused to publish: {reason}")))
}

pub(super) fn check_suback(url: &BrokerUrl, ack: SubAck) -> Result<(), A2AError> {
    use SubscribeReasonCode::*;
    let Some(code) = ack.return_codes.iter().find(|code| !matches!(code, Success(_))) else {
        return Ok(());
    };
    let kind = match code {
        NotAuthorized => ErrorKind::PermissionDenied,
        TopicFilterInvalid
        | WildcardSubscriptionsNotSupported
        | SharedSubscriptionsNotSupported => ErrorKind::InvalidConfig,
        _ => ErrorKind::Unavailable,
    };
    let reason = reason(code, ack.properties.and_then(|p| p.reason_string).as_deref());
    Err(error(kind, url, format_args!("refused a subscription: {reason}")))
}

fn reason(code: impl Debug, text: Option<&str>) -> String {
    match text {
        Some(text) => format!("{text} ({code:?})"),
        None => format!("{code:?}"),
    }
}
