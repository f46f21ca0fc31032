//! The URLs that poolers and managed services hand out.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::PathBuf;

use sqlx::Connection;
use tokio::net::{TcpSocket, TcpStream};
use tokio::process::Command;

use crate::support::*;

fn address_of(postgres: &TestPostgres) -> String {
    postgres.url().split(['@', '/']).nth(3).unwrap().to_owned()
}

async fn refusal(url: &str) -> String {
    SqlStorage::open(url, "agent").await.unwrap_err().to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_work_through_pgbouncer_with_its_default_settings() {
    let (postgres, folder) = (TestPostgres::start().await, tempfile::tempdir().unwrap());
    // Bound but not listening, which keeps the port from other tests and lets PgBouncer have it.
    let reservation = TcpSocket::new_v4().unwrap();
    reservation.set_reuseaddr(true).unwrap();
    reservation.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = reservation.local_addr().unwrap();
    let settings = format!(
        "[databases]\n* = host={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n\
         unix_socket_dir =\nauth_type = trust\nauth_file = users.txt\n",
        address_of(&postgres).replace(':', " port="),
        address.port()
    );
    std::fs::write(folder.path().join("pgbouncer.ini"), settings).unwrap();
    std::fs::write(folder.path().join("users.txt"), "\"postgres\" \"\"\n").unwrap();
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = Command::new("/usr/sbin/pgbouncer");
    command.args(["--quiet", "pgbouncer.ini"]).current_dir(&folder).kill_on_drop(true);
    if folder.path().metadata().unwrap().uid() == 0 {
        command.arg("--user=nobody");
    }
    let _pgbouncer = command.spawn().expect("this needs Debian's package pgbouncer");
    eventually(async || TcpStream::connect(address).await.ok()).await;

    // The second round gets server connections that the first has used.
    let options = || SqlOptions::new(format!("postgres://postgres@{address}/postgres"), "agent");
    for _ in 0..2 {
        let [(first, one), (second, two)] =
            [serve_on(options(), agent()).await, serve_on(options(), agent()).await];
        let waiting = run(&one, "ask").await;
        let mut subscription = one.subscribe(&waiting.id).await.unwrap();
        assert_eq!(run(&two, answer(&waiting, "Nara")).await.text(), "Nara");
        assert_eq!(chunks(&mut subscription).await.unwrap(), ["Nara"]);
        tokio::join!(first.shutdown(), second.shutdown());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_several_hosts_the_one_that_can_be_written_is_used() {
    let (mut first, second) = tokio::join!(TestPostgres::start(), TestPostgres::start());
    let read_only = async |setting: &str| {
        sql(&second.url(), &format!("ALTER SYSTEM SET default_transaction_read_only = {setting}"))
            .await;
        sql(&second.url(), "SELECT pg_reload_conf()").await;
        let is_set =
            format!("SELECT 1 WHERE current_setting('transaction_read_only') = '{setting}'");
        eventually(async || (sql(&second.url(), &is_set).await == 1).then_some(())).await;
    };
    // A standby has the primary's tables.
    SqlStorage::open(second.url(), "other").await.unwrap();
    read_only("on").await;
    // It takes connections, and says nothing.
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (refusing, _reservation) = refusing_url();
    let hosts = [refusing.replace("http://", ""), address_of(&second), address_of(&first)];
    let url = format!(
        "postgresql://postgres@{},{}/postgres?connect_timeout=2&target_session_attrs=read-write",
        silent.local_addr().unwrap(),
        hosts.join(",")
    );
    let (_server, client) = serve_on(SqlOptions::new(url, "agent"), agent()).await;
    run(&client, "task").await;
    assert_eq!(sql(&first.url(), "SELECT 1 FROM a2a_tasks").await, 1);

    let ports: Vec<_> = hosts.iter().map(|host| host.rsplit(':').next().unwrap()).collect();
    let as_parameters =
        format!("postgres://postgres@/postgres?host=127.0.0.1&port={}", ports.join(","));
    SqlStorage::open(&as_parameters, "other").await.unwrap();
    first.stop(Shutdown::Immediate).await;
    refusal(&as_parameters).await;

    read_only("off").await;
    eventually(async || client.ask("task").await.ok()).await;
    assert_eq!(sql(&second.url(), "SELECT 1 FROM a2a_tasks").await, 1);
}

/// Gives the server a new certificate for 127.0.0.1, and gives that certificate's file.
async fn turn_tls_on(postgres: &TestPostgres) -> PathBuf {
    let mut connection = sqlx::PgConnection::connect(&postgres.url()).await.unwrap();
    let folder: String =
        sqlx::query_scalar("SHOW data_directory").fetch_one(&mut connection).await.unwrap();
    let (folder, made) =
        (PathBuf::from(folder), rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    for (name, pem) in
        [("server.crt", made.cert.pem()), ("server.key", made.signing_key.serialize_pem())]
    {
        std::fs::write(folder.join(name), pem).unwrap();
        std::fs::set_permissions(folder.join(name), PermissionsExt::from_mode(0o600)).unwrap();
        chown(folder.join(name), Some(folder.metadata().unwrap().uid()), None).unwrap();
    }
    sql(&postgres.url(), "ALTER SYSTEM SET ssl = on").await;
    sql(&postgres.url(), "SELECT pg_reload_conf()").await;
    let is_on = "SELECT 1 FROM pg_stat_ssl WHERE ssl AND pid = pg_backend_pid()";
    eventually(async || (sql(&postgres.url(), is_on).await == 1).then_some(())).await;
    folder.join("server.crt")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_url_never_gets_less_protection_than_it_asks_for() {
    let postgres = TestPostgres::start().await;
    let url = |parameters: &str| format!("{}?{parameters}", postgres.url());
    for parameters in ["channel_binding=require", "ssl=true", "sslrootcert=system"] {
        assert!(refusal(&url(parameters)).await.contains("does not support TLS"), "{parameters}");
    }
    SqlStorage::open(url("channel_binding=prefer&gssencmode=disable"), "agent").await.unwrap();

    let certificate = turn_tls_on(&postgres).await;
    let bound = "sslmode=require&channel_binding=require";
    assert!(refusal(&url(bound)).await.contains("give sslrootcert=FILE"));
    let other = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &other,
        rcgen::generate_simple_self_signed(["other".into()]).unwrap().cert.pem(),
    )
    .unwrap();
    let other_root = format!("sslmode=require&sslrootcert={}", other.path().display());
    assert!(refusal(&url(&other_root)).await.contains("certificate"));

    let trusted =
        url(&format!("{bound}&application_name=bound&sslrootcert={}", certificate.display()));
    let (_server, client) = serve_on(SqlOptions::new(trusted, "agent"), agent()).await;
    assert_eq!(run(&client, "task").await.text(), "ok");
    let connections = "SELECT 1 FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'bound'";
    assert!(sql(&postgres.url(), connections).await > 0);
    assert_eq!(sql(&postgres.url(), &format!("{connections} AND NOT ssl")).await, 0);
}
