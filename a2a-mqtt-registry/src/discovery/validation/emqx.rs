//! The shape that EMQX 6.2 demands of a card: the fields of A2A 1.0, no others, and no nulls.

use serde_json::{Map, Value};

use self::Shape::{AnyObject, Flag, List, MapOf, Object, Text};
use super::{CardProblem, MISSING};

const MAX_PROBLEMS: usize = 100;

enum Shape {
    Text,
    Flag,
    AnyObject,
    List(&'static Shape),
    MapOf(&'static Shape),
    /// The required fields, and the optional ones.
    Object(Fields, Fields),
}

/// Names that share a shape are written together, with spaces between them.
type Fields = &'static [(&'static str, Shape)];

const TEXTS: Shape = List(&Text);

const CARD: Shape = Object(
    &[
        ("name description version", Text),
        ("supportedInterfaces", List(&INTERFACE)),
        ("capabilities", CAPABILITIES),
        ("defaultInputModes defaultOutputModes", TEXTS),
        ("skills", List(&SKILL)),
    ],
    &[
        ("documentationUrl iconUrl", Text),
        ("provider", Object(&[("url organization", Text)], &[])),
        ("securitySchemes", MapOf(&SCHEME)),
        ("securityRequirements", REQUIREMENTS),
        ("signatures", List(&Object(&[("protected signature", Text)], &[("header", AnyObject)]))),
    ],
);
const INTERFACE: Shape =
    Object(&[("url protocolBinding protocolVersion", Text)], &[("tenant", Text)]);
const CAPABILITIES: Shape = optional(&[
    ("streaming pushNotifications extendedAgentCard", Flag),
    ("extensions", List(&EXTENSION)),
]);
const EXTENSION: Shape =
    optional(&[("uri description", Text), ("required", Flag), ("params", AnyObject)]);
const SKILL: Shape = Object(
    &[("id name description", Text), ("tags", TEXTS)],
    &[("examples inputModes outputModes", TEXTS), ("securityRequirements", REQUIREMENTS)],
);
const REQUIREMENTS: Shape = List(&optional(&[("schemes", MapOf(&optional(&[("list", TEXTS)])))]));
const SCHEME: Shape = optional(&[
    ("apiKeySecurityScheme", optional(&[("description location name", Text)])),
    ("httpAuthSecurityScheme", optional(&[("description scheme bearerFormat", Text)])),
    ("oauth2SecurityScheme", optional(&[("description oauth2MetadataUrl", Text), FLOWS])),
    ("openIdConnectSecurityScheme", optional(&[("description openIdConnectUrl", Text)])),
    ("mtlsSecurityScheme", optional(&[("description", Text)])),
]);
const FLOWS: (&str, Shape) = (
    "flows",
    optional(&[
        ("authorizationCode", optional(&[CODE_URLS, SCOPES, ("pkceRequired", Flag)])),
        ("clientCredentials password", optional(&[("tokenUrl refreshUrl", Text), SCOPES])),
        ("deviceCode", optional(&[("deviceAuthorizationUrl tokenUrl refreshUrl", Text), SCOPES])),
        ("implicit", optional(&[("authorizationUrl refreshUrl", Text), SCOPES])),
    ]),
);
const CODE_URLS: (&str, Shape) = ("authorizationUrl tokenUrl refreshUrl", Text);
const SCOPES: (&str, Shape) = ("scopes", MapOf(&Text));

const fn optional(fields: Fields) -> Shape {
    Object(&[], fields)
}

pub(super) fn problems(card: &Map<String, Value>) -> Vec<CardProblem> {
    let mut found = Findings(Vec::new());
    found.check(&Value::Object(card.clone()), &CARD, "");
    found.0
}

struct Findings(Vec<CardProblem>);

impl Findings {
    fn check(&mut self, value: &Value, shape: &Shape, path: &str) {
        match (shape, value) {
            (Text, Value::String(_)) | (Flag, Value::Bool(_)) | (AnyObject, Value::Object(_)) => {}
            (List(shape), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    self.check(item, shape, &format!("{path}[{index}]"));
                }
            }
            (MapOf(shape), Value::Object(entries)) => {
                entries.iter().for_each(|(key, it)| self.check(it, shape, &child(path, key)));
            }
            (Object(required, optional), Value::Object(entries)) => {
                self.check_fields(entries, required, optional, path);
            }
            (Text, _) => self.note(path, "is not a string"),
            (Flag, _) => self.note(path, "is not true or false"),
            (List(_), _) => self.note(path, "is not an array"),
            _ => self.note(path, "is not an object"),
        }
    }

    fn check_fields(
        &mut self,
        entries: &Map<String, Value>,
        required: Fields,
        optional: Fields,
        path: &str,
    ) {
        // A snake_case name is allowed, but does not stand in for a required field.
        for (name, _) in each(required).filter(|(name, _)| !entries.contains_key(*name)) {
            self.note(&child(path, name), MISSING);
        }
        for (key, value) in entries {
            let mut known = each(required).chain(each(optional));
            match known.find(|(name, _)| name == key || snake_case(name) == *key) {
                Some((_, shape)) => self.check(value, shape, &child(path, key)),
                None => self.note(&child(path, key), "is not a field of A2A 1.0"),
            }
        }
    }

    fn note(&mut self, path: &str, problem: &'static str) {
        if self.0.len() < MAX_PROBLEMS {
            self.0.push(CardProblem { path: path.to_owned(), problem });
        }
    }
}

fn each(fields: Fields) -> impl Iterator<Item = (&'static str, &'static Shape)> {
    fields.iter().flat_map(|(names, shape)| names.split(' ').map(move |name| (name, shape)))
}

fn child(path: &str, key: &str) -> String {
    if path.is_empty() { format!("{key:.100}") } else { format!("{path}.{key:.100}") }
}

fn snake_case(name: &str) -> String {
    name.chars().fold(String::new(), |mut snake, letter| {
        snake.extend(letter.is_ascii_uppercase().then_some('_'));
        snake.push(letter.to_ascii_lowercase());
        snake
    })
}
