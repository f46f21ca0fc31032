//! Questions such as "明日の東京の天気を教えて".

use regex::{Captures, regex};

use super::When;

/// Gives the day, and the text that is left for the place.
pub fn read(text: &str) -> (Option<When>, String) {
    let mut when = None;
    let days = regex!(
        r"(?x)
        (?<place> とうきょう | きょうと | あすか | 明日香 )  # names with a day in them
        | [のは]? (?:
              (?<other> 明[々明]後日 | しあさって | 一?昨日 | きのう | おととい | [先今来]週末? | 週末
                  | [先来]月 | [月火水木金土日]曜日? | \d+月\d+日 | \d+日後? )
            | (?<after> 明後日 | あさって )
            | (?<tomorrow> 明日 | あした | あす )
            | 今日 | きょう | 本日 | 今夜 | 今晩 | 今朝 | 現在 | 今の
          )
          (?: の? (?: 朝 | 昼 | 夜 | 夕方 | 午前中? | 午後 ) (?: [のは] | \b ) | の | は | と | って | で\b )?"
    );
    let rest = days.replace_all(text, |found: &Captures| {
        if let Some(place) = found.name("place") {
            return place.as_str().to_owned();
        }
        when = Some(When::named_by(found).beside(when));
        " ".to_owned()
    });

    let weather_talk = regex!(
        r"(?x)
        (?: で?の | で?は | で | って )? \s*
        (?: (?:いい)? お?天気 | 天候 | 予報 | (?:最[高低])?気温 | 降水確率 | 傘 | 晴れ | 曇り | 暑い | 寒い
            | [雨雪] (?: [がはでか降] | \b ) )
        (?: [\p{Hiragana}ー教知調願降要] | 予報 | 情報 | 何度 | 必要 | 下さい )*"
    );
    let courtesies = regex!(
        r"(?x)
        ^ \W* (?: (?: こんにちは | すみません | じゃあ | では | それでは | え[ーっ]+と | あのー? \b ) \W* )+
        | (?: [でをはの]? \s* (?: お願い | おねがい | 教えて | どう(?:です|かな|\b) ) | です | だよ | かな \b ) .*"
    );
    let rest = weather_talk.replace_all(&rest, " ");
    let rest = courtesies.replace_all(&rest, " ");
    // After hiragana, a last の or は is more likely part of the name, as in えびの.
    let last_particle = regex!(r"(\P{Hiragana})[のはで]\W*$");
    (when, last_particle.replace(&rest, "$1").into_owned())
}
