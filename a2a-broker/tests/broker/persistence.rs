use a2akit_broker::Broker;

use crate::fixtures::*;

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
