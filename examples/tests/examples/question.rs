use a2akit_examples::weather::question::{Day, Language, Question, When};

const TODAY: Option<When> = Some(When::On(Day::Today));
const TOMORROW: Option<When> = Some(When::On(Day::Tomorrow));
const AFTER: Option<When> = Some(When::On(Day::AfterTomorrow));
const OTHER: Option<When> = Some(When::Other);

/// Each case is a text, its place (or "") and its day.
fn assert_read(language: Language, cases: &[(&str, &str, Option<When>)]) {
    let misread: Vec<_> = cases
        .iter()
        .filter_map(|&(text, place, when)| {
            let place = (!place.is_empty()).then(|| place.to_owned());
            let read = Question::read(text);
            (read != Question { language, place, when }).then(|| format!("{text}: {read:?}"))
        })
        .collect();
    assert!(misread.is_empty(), "{}", misread.join("\n"));
}

#[test]
fn japanese_questions() {
    assert_read(
        Language::Japanese,
        &[
            ("今日の大阪の天気は?", "大阪", TODAY),
            ("今日の大阪の天気は？", "大阪", TODAY),
            ("明日の東京の天気を教えて", "東京", TOMORROW),
            ("東京の明日の天気を教えてください。", "東京", TOMORROW),
            ("あしたの札幌の天気", "札幌", TOMORROW),
            ("明後日の福岡市の天気予報が知りたいです", "福岡市", AFTER),
            ("あさって、名古屋のお天気はどうですか？", "名古屋", AFTER),
            ("大阪　天気　明日", "大阪", TOMORROW),
            ("天気 さいたま", "さいたま", None),
            ("大阪の天気", "大阪", None),
            ("明日東京は雨ですか", "東京", TOMORROW),
            ("京都は明日晴れる？", "京都", TOMORROW),
            ("明日、神戸で傘は必要？", "神戸", TOMORROW),
            ("明日の朝の横浜の気温は？", "横浜", TOMORROW),
            ("こんにちは！今日のニューヨークの天気を調べて", "ニューヨーク", TODAY),
            ("明日のＯｓａｋａの天気", "Osaka", TOMORROW),
            ("明日の大阪はどう？", "大阪", TOMORROW),
            ("東京都の今日の最高気温は何度？", "東京都", TODAY),
            ("東京の天気情報", "東京", None),
            ("今日と明日の大阪の天気", "大阪", OTHER),
            ("今日はいい天気ですね", "", TODAY),
            ("明日の天気を教えて", "", TOMORROW),
            ("明日は雨？", "", TOMORROW),
            ("天気は？", "", None),
            ("昨日の東京の天気", "東京", OTHER),
            ("しあさっての東京の天気", "東京", OTHER),
            ("来週の金曜日の那覇の天気は", "那覇", OTHER),
            ("１２月１日の大阪の天気", "大阪", OTHER),
        ],
    );
}

#[test]
fn japanese_answers() {
    assert_read(
        Language::Japanese,
        &[
            ("東京", "東京", None),
            ("東京です。", "東京", None),
            ("じゃあ、大阪で", "大阪", None),
            ("札幌でお願いします", "札幌", None),
            ("京都は？", "京都", None),
            ("明日で", "", TOMORROW),
            ("明日でお願いします", "", TOMORROW),
            ("今日です", "", TODAY),
        ],
    );
}

#[test]
fn japanese_places_that_hold_other_words() {
    assert_read(
        Language::Japanese,
        &[
            ("明日香村の天気", "明日香村", None),
            ("明日のきょうとの天気", "きょうと", TOMORROW),
            ("とうきょうの天気", "とうきょう", None),
            ("あしたのとうきょうの天気", "とうきょう", TOMORROW),
            ("今日のながのの天気", "ながの", TODAY),
            ("明日の朝霞の天気", "朝霞", TOMORROW),
            ("雨竜町の天気", "雨竜町", None),
            ("四日市の天気", "四日市", None),
            ("今治の天気", "今治", None),
            ("えびの", "えびの", None),
            ("かなざわ", "かなざわ", None),
        ],
    );
}

#[test]
fn english_questions_and_answers() {
    assert_read(
        Language::English,
        &[
            ("What's the weather in Osaka today?", "Osaka", TODAY),
            ("Tell me tomorrow's weather in Tokyo", "Tokyo", TOMORROW),
            ("tomorrow’s weather in New York", "New York", TOMORROW),
            ("whats the weather like in new york tomorrow", "new york", TOMORROW),
            ("What is the forecast for tomorrow in St. Louis, please?", "St. Louis", TOMORROW),
            ("Will it rain in Rio de Janeiro the day after tomorrow?", "Rio de Janeiro", AFTER),
            ("Do I need an umbrella in London tomorrow morning?", "London", TOMORROW),
            ("What will the weather in Berlin be like in two days?", "Berlin", AFTER),
            ("Good morning! How is the weather in Kyoto right now?", "Kyoto", TODAY),
            ("I'm looking for the weather in Zürich", "Zürich", None),
            ("What's Tokyo's weather for tomorrow?", "Tokyo", TOMORROW),
            ("Osaka weather", "Osaka", None),
            ("WEATHER PARIS, FRANCE", "PARIS, FRANCE", None),
            ("weather in Hot Springs", "Hot Springs", None),
            ("Weather in 大阪 tomorrow", "大阪", TOMORROW),
            ("What's the weather tomorrow?", "", TOMORROW),
            ("Is it going to rain?", "", None),
            ("Weather in Osaka on Friday", "Osaka", OTHER),
            ("What was the weather in Osaka yesterday?", "Osaka", OTHER),
            ("Tokyo weather on Jan 5th", "Tokyo", OTHER),
            ("Is it sunny in London today or tomorrow", "London", OTHER),
            ("Weather in Osaka. Keep it short.", "Osaka", None),
            ("Tokyo", "Tokyo", None),
            ("In Stoke-on-Trent, thanks.", "Stoke-on-Trent", None),
            ("How about The Hague?", "The Hague", None),
            ("tomorrow please", "", TOMORROW),
            ("", "", None),
            ("?!\u{1b}\0", "", None),
        ],
    );
}

#[test]
fn a_later_message_changes_only_what_it_names() {
    let question = Question::read("明日の天気を教えて").followed_by(Question::read("Tokyo"));
    assert_eq!(question, Question::read("明日のTokyoの天気"));
    let question = question.followed_by(Question::read("今日の大阪"));
    assert_eq!(question, Question::read("今日の大阪の天気"));
}
