use a2akit_broker::Broker;

use crate::fixtures::*;

/// Written by release 0.1.0.
const FORMAT_1: &[u8] = include_bytes!("../fixtures/cards-1.redb");
const FORMAT_1_CARDS: [&str; 2] =
    ["com.example/factory-a/ops Ops Watches the line", "com.example/shop/stock 在庫 Counts stock"];

/// The cards that a broker finds in such a file, or why it does not start.
async fn cards_in(file: &[u8]) -> Result<Vec<String>, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("cards.redb"), file).unwrap();
    let started = Broker::builder(FREE_PORT).data_dir(folder.path()).start().await;
    let cards = started.map_err(|error| error.to_string())?.registry().list();
    let entries = cards.iter().map(|card| card.entry.as_ref().unwrap());
    Ok(entries
        .map(|it| format!("{} {} {}", it.address, it.card().name, it.card().description))
        .collect())
}

#[tokio::test]
async fn a_file_of_format_1_opens_whole() {
    assert_eq!(cards_in(FORMAT_1).await.unwrap(), FORMAT_1_CARDS);
}

#[tokio::test]
async fn damage_is_named_and_never_served() {
    let mut changed = FORMAT_1.to_vec();
    for at in 0..changed.len() {
        if changed[at..].starts_with(b"Counts") {
            changed[at] = b'M';
        }
    }
    let error = cards_in(&changed).await.unwrap_err();
    assert!(error.contains("cards.redb cannot be used: it is damaged"), "{error}");

    for page in (0..FORMAT_1.len()).step_by(4096) {
        let mut zeroed = FORMAT_1.to_vec();
        zeroed[page..page + 4096].fill(0);
        for file in [&zeroed[..], &FORMAT_1[..page + 100]] {
            match cards_in(file).await {
                // The page was not in use.
                Ok(cards) => assert_eq!(cards, FORMAT_1_CARDS, "{page}"),
                Err(error) => assert!(error.contains("cards.redb cannot be used"), "{error}"),
            }
        }
    }
}

#[tokio::test]
async fn cards_come_back_offline_until_their_agents_do() {
    let folder = tempfile::tempdir().unwrap();
    let builder = Broker::builder(FREE_PORT).data_dir(folder.path().join("データ"));
    let broker = builder.clone().start().await.unwrap();
    let mut connected = agent(&broker, None).await;
    connected.offer_card(card("運用")).await.unwrap();
    let (registry, deleted) = (broker.registry().clone(), "a/b/deleted".parse().unwrap());
    registry.register(&deleted, card("Deleted").to_string()).await.unwrap();
    registry.delete(&deleted).await.unwrap();

    let error = builder.clone().start().await.unwrap_err();
    assert!(error.message().contains("another broker has it open"), "{error}");
    broker.shutdown().await;
    assert!(registry.delete(&address()).await.unwrap_err().message().contains("stopped"));

    let broker = builder.start().await.unwrap();
    assert_eq!(broker.registry().list().len(), 1);
    assert_eq!(held(&broker).await, "運用 offline broker");
    let _connected = agent(&broker, None).await;
    assert_eq!(held(&broker).await, "運用 online broker");
}

#[tokio::test]
async fn a_file_that_is_no_store_is_named_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("cards.redb");
    std::fs::write(&file, "something else").unwrap();
    let error = Broker::builder(FREE_PORT).data_dir(folder.path()).start().await.unwrap_err();
    assert!(error.message().contains("cards.redb cannot be used"), "{error}");
    assert_eq!(std::fs::read(file).unwrap(), b"something else");
}
