//! Questions such as "What's the weather in Osaka today?".

use regex::{Captures, regex};

use super::When;

/// Gives the day, and the text that is left for the place.
pub fn read(text: &str) -> (Option<When>, String) {
    let mut when = None;
    let days = regex!(
        r"(?ix) \b (?: (?: for | on | in | and | or ) \s+ )? (?:
              (?<after> (?:the \s+)? day \s+ after \s+ tomorrow | (?: two | 2 ) \s+ days )
            | (?<tomorrow> tomm?orr?ow )
            | (?<other> yesterday | \d+ \s+ days | \d{4}-\d\d-\d\d
                | (?: jan | feb | mar | apr | may | jun | jul | aug | sep | oct | nov | dec ) \w* \s+ \d\w*
                | (?: (?: this | next | last | the ) \s+ )?
                  (?: week(?:end)? | month | (?: mon | tues | wednes | thurs | fri | satur | sun ) day ) )
            | today | tonight | (?:right \s+)? now | this \s+ (?: morning | afternoon | evening )
        ) (?: '?s )? \b"
    );
    let rest = days.replace_all(text, |found: &Captures| {
        when = Some(When::named_by(found).beside(when));
        " "
    });
    let times_of_day = regex!(r"(?i)\b((in\s+the|at)\s+)?(morning|noon|afternoon|evening|night)\b");
    let rest = times_of_day.replace_all(&rest, " ");

    let place = match regex!(r"(?i).*\b(?:in|for|at|near|around)\s+([^?!]+)").captures(&rest) {
        // What follows the last "in" is a name even if it begins like talk, as Hot Springs does.
        Some(found) if !without_closing_talk(&found[1]).is_empty() => found[1].to_owned(),
        _ => without_opening_talk(&rest).to_owned(),
    };
    // A full stop ends the name, except after a short word such as "St".
    let place = regex!(r"(\w{4})\.\s.*").replace(&place, "$1");
    (when, without_closing_talk(&place).to_owned())
}

fn without_opening_talk(text: &str) -> &str {
    // "The Hague" keeps its article.
    let article = regex!(r"The\s+$");
    let start = words(text).find(|word| !is_talk(word.as_str())).map_or(text.len(), |w| w.start());
    &text[article.find(&text[..start]).map_or(start, |article| article.start())..]
}

fn without_closing_talk(text: &str) -> &str {
    let end = words(text).filter(|word| !is_talk(word.as_str())).last().map_or(0, |w| w.end());
    let name = &text[..end];
    name.strip_suffix("'s").unwrap_or(name)
}

fn words(text: &str) -> impl Iterator<Item = regex::Match<'_>> {
    regex!(r"\w[\w'-]*").find_iter(text)
}

fn is_talk(word: &str) -> bool {
    const TALK: &str = "
        a about an and any are at be can check cloudy cold could current do does expect for \
        forecast get give going gonna good hello hey hi hot how how's hows i i'd i'm in is it \
        it's know like look looking me mean meant need ok okay outside please rain raining rainy \
        report show snow snowing sorry sunny tell temperature thank thanks the there to try \
        umbrella want warm was weather what what'll what's whats will windy would you";
    TALK.split_whitespace().any(|talk| talk.eq_ignore_ascii_case(word))
}
