//! The TOML file.

use a2akit_broker::{BrokerBuilder, BrokerConfig, PasswordHash, RegistrySettings};
use a2akit_core::A2AError;
use a2akit_mqtt_registry::{BrokerOptions, Subscription};

use crate::fixtures::{certificate_files, register};

fn load(text: &str) -> Result<BrokerConfig, A2AError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    BrokerConfig::load(file.path())
}

#[test]
fn an_empty_file_has_the_defaults_of_the_emqx_manual() {
    let defaults = "[a2a_registry]\nenable = true\nvalidate_schema = true\nmax_card_size = 65536\n\
                    registration_rate_limit = 10\nrequire_security_metadata = false\n\
                    trusted_jkus = []\nverify_jku_tls = true\n";
    assert_eq!(load("").unwrap().a2a_registry, load(defaults).unwrap().a2a_registry);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let hash = PasswordHash::of("s3cret").unwrap().expose();
    let text = format!(
        "# 工場\n[a2a_registry]\nmax_card_size = 100\n\n\
         [[users]]\nname = \"工場A\"\npassword_hash = \"{hash}\"\nprefix = \"com.example\"\n"
    );
    for text in [format!("\u{feff}{}", text.replace('\n', "\r\n")), text] {
        let config = load(&text).unwrap();
        assert_eq!((config.a2a_registry.max_card_size, &*config.users[0].name), (100, "工場A"));
        assert!(!format!("{config:?}").contains("argon2"));
    }
}

#[test]
fn a_mistake_gets_its_line_and_column_and_shows_no_password() {
    for (text, cause) in [
        ("[a2a_registry]\nmax_size = 1", "line 2, column 1: unknown field `max_size`"),
        ("\u{feff}enable = true", "line 1, column 1: unknown field `enable`"),
        ("[a2a_registry]\r\n\r\nenable = \"はい\"", "line 3, column 10: invalid type"),
        ("[a2a_registry]\nmax_card_size = -1", "line 2, column 17"),
        ("[a2a_registry]\nmax_card_size = 0", "max_card_size must be at least 1"),
        ("[a2a_registry]\ntrusted_jkus = [\"https://u:s3cret@x\"]", "line 2, column 1"),
        ("[listener\nport = 1", "line 1, column 10"),
        ("[[users]]\npassword = \"s3cret\"", "unknown field `password`"),
        ("[[users]]\npassword_hash = \"s3cret\"", "line 2, column 17: this is no Argon2 hash"),
        ("[[users]]\nsubscribe = [\"a/#/b\"]", "must be an MQTT topic filter"),
        ("[[users]]\nprefix = \"a/#\"", "line 2, column 10: the prefix"),
    ] {
        let error = load(text).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("s3cret"), "{text:?} gave {error}");
    }
}

#[test]
fn saving_settings_keeps_comments_and_other_tables() {
    let folder = tempfile::tempdir().unwrap();
    let trusted_jkus = vec!["https://keys.example/".parse().unwrap()];
    let settings = RegistrySettings { max_card_size: 9, trusted_jkus, ..Default::default() };
    let [edited, created] = ["edited.toml", "created.toml"].map(|name| folder.path().join(name));
    let text = "[a2a_registry]\n# 上限\nmax_card_size = 1 # bytes\n\n[listener]\nport = 7\n";
    std::fs::write(&edited, text).unwrap();
    for path in [&edited, &created] {
        BrokerConfig::save_settings(path, &settings).unwrap();
        assert_eq!(BrokerConfig::load(path).unwrap().a2a_registry, settings);
    }
    let saved = std::fs::read_to_string(edited).unwrap();
    assert!(saved.contains("# 上限\nmax_card_size = 9 # bytes\n") && saved.contains("port = 7"));
}

#[tokio::test]
async fn a_file_of_release_0_1_0_still_starts_a_broker_and_can_gain_topics() {
    let released = include_str!("../fixtures/broker-0.1.0.toml");
    for (addition, may_subscribe) in [("", false), ("subscribe = [\"sensors/#\"]\n", true)] {
        let folder = tempfile::tempdir().unwrap();
        let [certificate, _] = certificate_files(folder.path());
        let file = folder.path().join("broker.toml");
        std::fs::write(&file, format!("{released}{addition}")).unwrap();
        let broker = BrokerBuilder::from(BrokerConfig::load(&file).unwrap()).start().await.unwrap();
        assert_eq!(broker.registry().settings().max_card_size, 16384);
        let options = BrokerOptions::new(broker.url())
            .credentials("factory-a", "s3cret")
            .ca_file(certificate);
        register(&options, "Ops").await.unwrap().shutdown().await;
        assert_eq!(Subscription::start(options, "sensors/+").await.is_ok(), may_subscribe);
    }
}
