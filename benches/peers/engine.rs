//! The engine under the servers: its address, and the bare driver on it.

use futures_util::TryStreamExt;
use mssql_mcp::config::{Login, Password, Port, Settings, Sources};
use mssql_mcp::driver::{Limits, ReadRequest};
use mssql_mcp::guard::Read;
use tiberius::{AuthMethod, Client, Config};
use tokio::runtime::Runtime;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

const MAKE_BIG: &str = "
IF OBJECT_ID('dbo.Big') IS NULL
BEGIN
    CREATE TABLE dbo.Big (id int PRIMARY KEY, name nvarchar(60), amount decimal(18,4), created datetime2(3), flag bit, note varchar(100));
    WITH hundred AS (SELECT TOP (100) CAST(ROW_NUMBER() OVER (ORDER BY OrderID) - 1 AS int) AS n FROM dbo.Orders ORDER BY OrderID)
    INSERT INTO dbo.Big
    SELECT i, CONCAT(N'Customer ', i), i * 1.2345, DATEADD(second, i, CAST('20240101' AS datetime2(3))), i % 2, CONCAT('note for row ', i)
    FROM (SELECT a.n * 10000 + b.n * 100 + c.n AS i FROM hundred AS a, hundred AS b, hundred AS c) AS numbers;
END";

#[derive(Clone)]
pub struct Engine {
    pub host: String,
    pub port: u16,
    pub database: String,
    pub user: String,
    pub password: String,
}

/// tiberius with nothing on top.
pub struct Floor {
    runtime: Runtime,
    client: Client<Compat<tokio::net::TcpStream>>,
}

impl Engine {
    pub fn from_environment() -> Self {
        let text = std::env::var("MSSQL_TEST_CONNECTION_STRING")
            .expect("MSSQL_TEST_CONNECTION_STRING is set");
        let sources = Sources {
            environment: [("MSSQL_CONNECTION_STRING".to_owned(), text)].into(),
            ..Sources::default()
        };
        let connection = Settings::load(&sources).unwrap().connections.remove(0);
        let (
            Login::Sql {
                user,
                password: Password::Given(password),
            },
            Port::Number(port),
        ) = (connection.login, connection.address.port)
        else {
            panic!("it needs a SQL login and a port")
        };
        let (database, password) = (
            connection.database.expect("it names a database"),
            password.reveal().to_owned(),
        );
        let engine = Self {
            host: connection.address.host,
            port,
            database,
            user,
            password,
        };
        engine.floor().run(MAKE_BIG);
        engine
    }

    pub fn floor(&self) -> Floor {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().unwrap();
        let mut config = Config::new();
        config.database(&self.database);
        config.authentication(AuthMethod::sql_server(&self.user, &self.password));
        config.command_timeout(None);
        config.packet_size(16_383);
        config.trust_cert();
        let client = runtime.block_on(async {
            let stream = tokio::net::TcpStream::connect((self.host.as_str(), self.port))
                .await
                .unwrap();
            stream.set_nodelay(true).unwrap();
            Client::connect(config, stream.compat_write())
                .await
                .unwrap()
        });
        Floor { runtime, client }
    }
}

impl Floor {
    /// The batch that our server sends for a query, with its transaction and rollback.
    pub fn as_sent(sql: &str) -> String {
        let limits = Limits {
            max_rows: 0,
            max_bytes: 0,
            max_value_bytes: Some(0),
        };
        let read = Read::check(sql, None).unwrap();
        let request = ReadRequest::rows(&read.parts()[0], &[], limits);
        request.plain().unwrap().to_owned()
    }

    pub fn run(&mut self, batch: &str) {
        let reading = async {
            let items = self.client.simple_query(batch).await?;
            items.try_for_each(async |_| Ok(())).await
        };
        self.runtime.block_on(reading).unwrap();
    }
}
