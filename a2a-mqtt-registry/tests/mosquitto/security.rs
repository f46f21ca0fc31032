use std::path::PathBuf;
use std::process::Command;

use a2akit_core::ErrorKind;
use a2akit_mqtt_registry::{BrokerOptions, Directory, Query};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::scenarios::fixtures::*;
use crate::server::{Folder, TestBroker, share};

async fn assert_admitted(options: BrokerOptions) {
    let registration = register(&options, "Greeter").await;
    assert_eq!(listed(&Directory::connect(options).await.unwrap(), Query::all()), [GREETER]);
    registration.shutdown().await;
}

async fn assert_refused(options: BrokerOptions, kind: ErrorKind, cause: &str) {
    assert_error(&try_register(&options).await.unwrap_err(), kind, cause);
    let error = Directory::connect(options).await.unwrap_err();
    assert_error(&error, kind, cause);
    assert!(!format!("{error:?}").contains("s3cret"));
}

#[tokio::test]
async fn a_user_name_and_password_are_checked() {
    let (port, folder) = (Port::reserve(), Folder::new());
    let passwords = folder.write("passwords", "agent:s3cret/@\n");
    assert!(Command::new("mosquitto_passwd").arg("-U").arg(&passwords).status().unwrap().success());
    share(&passwords);
    let settings = format!("password_file {}", passwords.display());
    let _broker = TestBroker::configured(&port, &settings).await;

    let with_login = |login| BrokerOptions::new(format!("mqtt://{login}@{}", port.address));
    assert_admitted(with_login("agent:s3cret%2F%40")).await;
    assert_admitted(with_login("agent:outdated").credentials("agent", "s3cret/@")).await;
    for wrong in [port.url().into(), with_login("agent:s3cret")] {
        assert_refused(wrong, ErrorKind::Unauthenticated, "user name and password").await;
    }
}

#[tokio::test]
async fn an_agent_may_register_only_where_the_access_list_says() {
    let (port, folder) = (Port::reserve(), Folder::new());
    let rules = folder.write("acl", &format!("topic readwrite {}\n", topic(GREETER)));
    let settings = format!("allow_anonymous true\nacl_file {}", rules.display());
    let _broker = TestBroker::configured(&port, &settings).await;
    register(port.url(), "Greeter").await.shutdown().await;
    let elsewhere = try_register(BrokerOptions::new(port.url()).topic_prefix("other")).await;
    assert_error(&elsewhere.unwrap_err(), ErrorKind::PermissionDenied, "NotAuthorized");
}

struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: Folder,
    file: PathBuf,
}

impl Authority {
    fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let folder = Folder::new();
        Self { file: folder.write("ca.pem", &issuer.pem()), issuer, folder }
    }

    /// One file with a certificate and its key.
    fn issue(&self, name: &str) -> PathBuf {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new([name.to_owned()]).unwrap();
        let certificate = params.signed_by(&key, &self.issuer).unwrap();
        self.folder.write(name, &(certificate.pem() + &key.serialize_pem()))
    }

    async fn broker(&self, port: &Port, require_certificate: bool) -> (TestBroker, BrokerOptions) {
        let (ca, server) = (self.file.display(), self.issue("localhost").display().to_string());
        let settings = format!(
            "allow_anonymous true\ncafile {ca}\ncertfile {server}\nkeyfile {server}\n\
             require_certificate {require_certificate}"
        );
        let options = BrokerOptions::new(format!("mqtts://localhost:{}", port.address.port()));
        (TestBroker::configured(port, &settings).await, options.ca_file(&self.file))
    }
}

#[tokio::test]
async fn the_brokers_certificate_is_checked_against_a_private_ca() {
    let (port, ours, other) = (Port::reserve(), Authority::new("Ours"), Authority::new("Other"));
    let (_broker, options) = ours.broker(&port, false).await;
    assert_admitted(options.clone()).await;

    let wrong_name = BrokerOptions::new(format!("mqtts://{}", port.address)).ca_file(&ours.file);
    for untrusted in [options.ca_file(&other.file), wrong_name] {
        assert_refused(untrusted, ErrorKind::InvalidConfig, "not trusted").await;
    }
    let system_roots = Directory::connect(format!("mqtts://localhost:{}", port.address.port()));
    assert_eq!(system_roots.await.unwrap_err().kind(), ErrorKind::InvalidConfig);
    let without_tls = Directory::connect(port.url()).await.unwrap_err();
    assert_error(&without_tls, ErrorKind::Unreachable, "mqtt or mqtts");
}

#[tokio::test]
async fn a_client_certificate_is_presented_even_from_files_saved_on_windows() {
    let (port, ours, other) = (Port::reserve(), Authority::new("Ours"), Authority::new("Other"));
    let (_broker, options) = ours.broker(&port, true).await;
    let from_windows = |name, path: &PathBuf| {
        let text = std::fs::read_to_string(path).unwrap().replace('\n', "\r\n");
        ours.folder.write(name, &text.replace("-----BEGIN", "\u{feff}-----BEGIN"))
    };
    let (ca, client) = (from_windows("a", &ours.file), from_windows("b", &ours.issue("agent")));
    assert_admitted(options.clone().ca_file(ca).client_certificate(&client, &client)).await;

    let stranger = other.issue("agent");
    for refused in [options.clone().client_certificate(&stranger, &stranger), options] {
        assert_refused(refused, ErrorKind::Unauthenticated, "client certificate").await;
    }
}
