//! The engine that `MSSQL_TEST_CONNECTION_STRING` names. Its login must be able to create databases.

use mssql_mcp::actors::Target;
use mssql_mcp::call::Service;
use mssql_mcp::config::{Encryption, Login, Password, Port};
use mssql_mcp::db::Database;
use tiberius::{AuthMethod, Client, Config, EncryptionLevel};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use super::client::Settings;

/// For tests that write, so that TestDB stays as it was seeded.
pub const SCRATCH: &str = "TestDB_scratch";

fn base() -> Settings {
    let text = std::env::var("MSSQL_TEST_CONNECTION_STRING")
        .expect("the live suite needs MSSQL_TEST_CONNECTION_STRING");
    Settings::default()
        .with("MSSQL_CONNECTION_STRING", text)
        .with(
            "MSSQL_CA_FILE",
            std::env::var("MSSQL_TEST_CA_FILE").unwrap_or_default(),
        )
}

pub fn address() -> (String, u16) {
    let address = base().load().unwrap().connections.remove(0).address;
    let Port::Number(port) = address.port else {
        panic!("give the port, not an instance")
    };
    (address.host, port)
}

/// Settings for one of the two databases, which are made anew once for each run.
pub async fn settings(database: &str) -> Settings {
    static SEEDED: OnceCell<()> = OnceCell::const_new();
    let seed = async || {
        make_empty(SCRATCH).await;
        execute("master", include_str!("../../test-data/01-init-db.sql")).await;
    };
    SEEDED.get_or_init(seed).await;
    base().with("MSSQL_DATABASE", database)
}

/// Settings for the database of `test-data/legacy.sql`, which no test changes.
pub async fn legacy() -> Settings {
    const DATABASE: &str = "TestDB_legacy";
    static MADE: OnceCell<()> = OnceCell::const_new();
    let make = async || {
        make_empty(DATABASE).await;
        execute(DATABASE, include_str!("../../test-data/legacy.sql")).await;
    };
    MADE.get_or_init(make).await;
    base().with("MSSQL_DATABASE", DATABASE)
}

/// Makes a database anew. Tests take turns, since an engine may refuse to make two at once.
pub async fn make_empty(database: &str) {
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _turn = TURN.lock().await;
    let script = format!("DROP DATABASE IF EXISTS {database}\nGO\nCREATE DATABASE {database}");
    execute("master", &script).await;
}

/// A session past the server under test, with the bare driver.
pub async fn connect(database: &str) -> Client<Compat<TcpStream>> {
    let (connection, (host, port), mut config) = (
        base().load().unwrap().connections.remove(0),
        address(),
        Config::new(),
    );
    let Login::Sql {
        user,
        password: Password::Given(password),
    } = &connection.login
    else {
        panic!("the live suite needs a SQL login with its password")
    };
    config.host(&host);
    config.database(database);
    config.authentication(AuthMethod::sql_server(user, password.reveal()));
    config.encryption(if connection.link.encryption == Encryption::None {
        EncryptionLevel::NotSupported
    } else {
        EncryptionLevel::Required
    });
    match &connection.link.ca_file {
        Some(path) => config.trust_cert_ca(path.display()),
        None if connection.link.trusts_any_certificate => config.trust_cert(),
        None => {}
    }
    Client::connect(
        config,
        TcpStream::connect((host, port))
            .await
            .unwrap()
            .compat_write(),
    )
    .await
    .unwrap()
}

pub async fn execute(database: &str, script: &str) {
    let mut client = connect(database).await;
    for batch in script
        .replace('\r', "")
        .split("\nGO\n")
        .filter(|batch| !batch.trim().is_empty())
    {
        let outcome = async { client.simple_query(batch).await?.into_results().await };
        outcome
            .await
            .unwrap_or_else(|error| panic!("{error}\nin {batch}"));
    }
}

/// Babelfish lacks some views and features, which the server must then report as unavailable.
pub async fn is_babelfish(mcp: &super::client::Mcp) -> bool {
    mcp.query("SELECT @@VERSION").await["rows"][0][0]
        .as_str()
        .unwrap()
        .contains("Babelfish")
}

/// The service's own database, for a test that reads without a tool.
pub fn database_of(service: &Service) -> Database {
    service.local_database(&Target::default()).unwrap()
}
