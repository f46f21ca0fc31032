use a2akit_broker::Broker;
use a2akit_core::ErrorKind;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::raw_client::{RawClient, in_time};

#[tokio::test]
async fn shutdown_and_drop_both_hang_up_and_free_the_port() {
    let mut broker = Broker::start("127.0.0.1:0").await.unwrap();
    let address = broker.local_addr();
    assert_eq!(broker.url(), format!("mqtt://127.0.0.1:{}", address.port()));
    for by_drop in [false, true] {
        let mut client = RawClient::connect(address).await;
        match by_drop {
            true => drop(broker),
            false => broker.shutdown().await,
        }
        assert_eq!(client.next().await, None);
        broker = Broker::start(address).await.unwrap();
    }
    RawClient::connect(address).await;
}

#[tokio::test]
async fn a_busy_port_is_named() {
    let first = Broker::start("127.0.0.1:0").await.unwrap();
    let error = Broker::start(first.local_addr()).await.unwrap_err();
    assert!(error.message().contains(&format!("{}: the port is in use", first.local_addr())));
}

#[tokio::test]
async fn a_malformed_address_is_named() {
    for address in ["", "127.0.0.1", "127.0.0.1:99999"] {
        let error = Broker::start(address).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert!(error.message().contains(&format!("{address:?}")), "{error}");
    }
}

#[tokio::test]
async fn a_client_that_speaks_no_mqtt_harms_no_other() {
    let broker = Broker::start("127.0.0.1:0").await.unwrap();
    let mut bystander = RawClient::connect(broker.local_addr()).await;
    let mut browser = TcpStream::connect(broker.local_addr()).await.unwrap();
    browser.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").await.unwrap();
    assert_eq!(in_time(browser.read(&mut [0; 64])).await.unwrap_or(0), 0);
    assert!(bystander.exchange([]).await.is_empty());
}
