use std::borrow::Cow;

/// The text without the control codes that could drive a terminal. Line feeds and tabs stay.
///
/// ```
/// assert_eq!(a2akit_core::printable("晴れ\u{1b}[2J\r\n"), "晴れ[2J\n");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    if text.contains(is_unsafe) { text.replace(is_unsafe, "").into() } else { text.into() }
}
