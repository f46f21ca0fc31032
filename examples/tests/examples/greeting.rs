use a2akit::prelude::*;
use a2akit_examples::greeting::Greeting;

#[tokio::test]
async fn a_greeting_gets_one_message_in_its_own_language() {
    let agent = LocalAgent::new(Greeting);
    for (greeting, opening) in [
        ("Hello", "Hello!"),
        ("hi there", "Hi!"),
        ("Hi, GOOD MORNING!", "Good morning!"),
        ("Guten Tag", "Guten Tag! Wie"),
        ("こんにちは", "こんにちは！"),
        ("皆さん、おはようございます", "おはようございます！"),
        ("Is this high?", "I only know greetings"),
    ] {
        let events: Vec<_> = agent.stream(greeting).await.unwrap().try_collect().await.unwrap();
        let [Event::Message(answer)] = &events[..] else { panic!("{greeting}: {events:?}") };
        assert!(answer.text().starts_with(opening), "{greeting}: {}", answer.text());
    }
}
