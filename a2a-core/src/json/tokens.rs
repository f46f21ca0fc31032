//! Walking over JSON text that is known to be valid, without building values.

/// The tokens of valid JSON: each bracket, comma and colon, each string with its quotes, and each
/// number or literal.
#[derive(Clone, Debug)]
pub(crate) struct Tokens<'a>(pub(crate) &'a str);

impl<'a> Tokens<'a> {
    /// The first token of the next item, or the key of the next entry. `None` after the closing
    /// bracket.
    pub(crate) fn next_member(&mut self) -> Option<&'a str> {
        self.find(|token| *token != ",").filter(|token| !matches!(*token, "]" | "}"))
    }

    /// The first token of the value that follows a key.
    pub(crate) fn value_after_key(&mut self) -> &'a str {
        self.nth(1).unwrap_or("null")
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let text = self.0.trim_ascii_start();
        let length = match text.as_bytes() {
            [] => return None,
            [b'{' | b'}' | b'[' | b']' | b',' | b':', ..] => 1,
            [b'"', rest @ ..] => text.len() - after_string(rest).len(),
            bytes => {
                let ends = |byte: &u8| matches!(byte, b',' | b'}' | b']' | ..=b' ');
                bytes.iter().position(ends).unwrap_or(bytes.len())
            }
        };
        let (token, rest) = text.split_at(length);
        self.0 = rest;
        Some(token)
    }
}

/// What follows the string whose opening quote is just before `rest`.
pub(super) fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}
