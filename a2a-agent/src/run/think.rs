//! Hides the reasoning that some models write at the start of their text, as `<think>…</think>`.

use std::mem;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";
/// A text that begins with more white space than this has no tag after it.
const MAX_HELD_BYTES: usize = 64;

/// A tag may be split over any number of tokens.
#[derive(Default)]
pub(super) struct ThinkFilter {
    place: Place,
    /// What may yet turn out to be part of a tag.
    held: String,
}

#[derive(Default, PartialEq, Eq)]
enum Place {
    #[default]
    Start,
    Reasoning,
    AfterReasoning,
    Answer,
}

impl ThinkFilter {
    /// Gives the text that can be shown now.
    pub(super) fn push(&mut self, token: String) -> String {
        if self.place == Place::Answer {
            return token;
        }
        self.held += &token;
        if self.place == Place::Start {
            let start = self.held.trim_start();
            if start.starts_with(OPEN) {
                self.place = Place::Reasoning;
            } else if !OPEN.starts_with(start) || self.held.len() > MAX_HELD_BYTES {
                self.place = Place::Answer;
            }
        }
        if self.place == Place::Reasoning {
            let hidden = match self.held.find(CLOSE) {
                Some(at) => {
                    self.place = Place::AfterReasoning;
                    at + CLOSE.len()
                }
                None => self.held.floor_char_boundary(self.held.len().saturating_sub(CLOSE.len())),
            };
            self.held.drain(..hidden);
        }
        if self.place == Place::AfterReasoning {
            self.held = self.held.trim_start().to_owned();
            if !self.held.is_empty() {
                self.place = Place::Answer;
            }
        }
        if self.place == Place::Answer { mem::take(&mut self.held) } else { String::new() }
    }

    /// Gives what was held back for a tag that never came.
    pub(super) fn finish(&mut self) -> String {
        if self.place == Place::Start { mem::take(&mut self.held) } else { String::new() }
    }
}
