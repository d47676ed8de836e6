//! Finding one's way in TestDB. Each test runs twice: on recorded answers, and live.

macro_rules! recorded_and_live {
    ($($test:ident),* $(,)?) => {
        mod recorded {
            $(#[tokio::test]
            async fn $test() {
                let replay = crate::support::recording::replay;
                let server = crate::support::server::Server::start(replay);
                server.with_version("12.0.2000.8", 3);
                let settings = server.settings().with("MSSQL_REQUEST_TIMEOUT", 300);
                super::$test(&settings.start().await).await;
            })*
        }
        mod live {
            $(#[tokio::test]
            #[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
            async fn $test() {
                super::$test(&crate::support::live::settings("TestDB").await.start().await).await;
            })*
        }
    };
}

mod describing;
mod finding;
mod listing;

use serde_json::Value;

use crate::support::client::Mcp;

/// In lower case, since Babelfish keeps names so.
async fn call(mcp: &Mcp, tool: &str, arguments: Value) -> Value {
    serde_json::from_str(&mcp.call(tool, arguments).await.to_string().to_lowercase()).unwrap()
}

fn each(list: &Value, key: &str) -> Vec<String> {
    list.as_array()
        .unwrap_or_else(|| panic!("no list in {list}"))
        .iter()
        .map(|item| item[key].as_str().unwrap().to_owned())
        .collect()
}
