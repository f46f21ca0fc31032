//! The field numbers of the agent card.

use std::collections::BTreeMap;

use super::field::{read_entry, write_entries};
use super::prelude::*;
use crate::card::*;

messages! {
    AgentCard {
        1 name, 2 description, 3 supported_interfaces, 4 provider, 5 version, 6 documentation_url,
        7 capabilities, 8 security_schemes, 9 security_requirements, 10 default_input_modes,
        11 default_output_modes, 12 skills, 13 signatures, 14 icon_url,
    };
    AgentInterface { 1 url, 2 protocol_binding, 3 tenant, 4 protocol_version };
    AgentProvider { 1 url, 2 organization };
    AgentCapabilities { 1 streaming, 2 push_notifications, 3 extensions, 4 extended_agent_card };
    AgentExtension { 1 uri, 2 description, 3 required, 4 params };
    AgentSkill {
        1 id, 2 name, 3 description, 4 tags, 5 examples, 6 input_modes, 7 output_modes,
        8 security_requirements,
    };
    AgentCardSignature { 1 protected, 2 signature, 3 header };
    SecurityRequirement { 1 schemes };
    Scopes { 1 list };
}

/// A list must be wrapped in a message to be a map's value.
#[derive(Default)]
struct Scopes {
    list: Vec<String>,
}

impl Field for BTreeMap<String, Vec<String>> {
    fn write_as(&self, number: u32, writer: &mut Writer<'_>) -> Outcome {
        self.iter().try_for_each(|(name, list)| {
            write_entries([(name, &Scopes { list: list.clone() })], number, writer)
        })
    }

    fn absorb(&mut self, reader: Reader<'_>) -> Outcome {
        let (name, scopes) = read_entry::<Scopes>(reader)?;
        self.insert(name, scopes.list);
        Ok(())
    }
}

macro_rules! schemes {
    ($($kind:literal $variant:ident { $($number:literal $field:ident),* };)*) => {
        impl Protobuf for SecurityScheme {
            fn write(&self, writer: &mut Writer<'_>) -> Outcome {
                match self {$(
                    Self::$variant { $($field),* } => {
                        writer.delimited($kind, |writer| write_fields!(writer, { $($number $field),* }))
                    }
                )*}
            }

            fn read(reader: Reader<'_>) -> Outcome<Self> {
                let mut scheme = None;
                reader.enter_object()?.fields(|kind, fields| match kind {
                    $($kind => match scheme.insert(Self::$variant { $($field: Default::default()),* }) {
                        Self::$variant { $($field),* } => read_fields!(fields, { $($number $field),* }),
                        _ => Ok(()),
                    },)*
                    _ => Ok(()),
                })?;
                scheme.ok_or_else(|| Fault::new("holds an unknown kind of security scheme"))
            }
        }
    };
}

schemes! {
    1 ApiKey { 1 description, 2 location, 3 name };
    2 Http { 1 description, 2 scheme, 3 bearer_format };
    3 OAuth2 { 1 description, 2 flows, 3 oauth2_metadata_url };
    4 OpenIdConnect { 1 description, 2 open_id_connect_url };
    5 MutualTls { 1 description };
}

macro_rules! flows {
    ($($kind:literal $flow:ident { $($number:literal $field:ident),* };)*) => {
        impl Protobuf for OAuthFlows {
            // The message has room for one flow, so the first is the one that goes.
            fn write(&self, writer: &mut Writer<'_>) -> Outcome {
                $(if let Some(OAuthFlow { $($field,)* .. }) = &self.$flow {
                    return writer.delimited($kind, |writer| write_fields!(writer, { $($number $field),* }));
                })*
                Ok(())
            }

            fn read(reader: Reader<'_>) -> Outcome<Self> {
                let mut flows = Self::default();
                reader.enter_object()?.fields(|kind, fields| match kind {
                    $($kind => {
                        let OAuthFlow { $($field,)* .. } = flows.$flow.get_or_insert_default();
                        read_fields!(fields.enter_object()?, { $($number $field),* })
                    })*
                    _ => Ok(()),
                })?;
                Ok(flows)
            }
        }
    };
}

flows! {
    1 authorization_code { 1 authorization_url, 2 token_url, 3 refresh_url, 4 scopes, 5 pkce_required };
    2 client_credentials { 1 token_url, 2 refresh_url, 3 scopes };
    5 device_code { 1 device_authorization_url, 2 token_url, 3 refresh_url, 4 scopes };
    3 implicit { 1 authorization_url, 2 refresh_url, 3 scopes };
    4 password { 1 token_url, 2 refresh_url, 3 scopes };
}
