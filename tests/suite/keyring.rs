//! Passwords in the system's credential store. These use the real one outside Linux, so they run only when asked for.

use serde_json::json;

use crate::support::keyring::User;
use crate::support::server::Server;
use crate::support::tokens::error;
use crate::support::{assert_has, assert_mentions};

#[tokio::test]
#[ignore = "needs a credential store"]
async fn a_stored_password_is_tried_first_and_a_running_server_finds_its_change() {
    let (server, user) = (Server::echoing(), User::with_store().await);
    let name = format!("test-{}", uuid::Uuid::new_v4());
    let settings = server.settings().without("MSSQL_PASSWORD");
    let settings = settings.with("MSSQL_PASSWORD_KEYRING", name);
    let mcp = user.running(settings.clone()).start().await;
    let query = |database| mcp.call("query", json!({"query": "SELECT 2", "database": database}));
    assert_mentions(&query("a").await["hint"], "mssql-mcp login");

    // The second is longer than an entry may be on Windows.
    let long = "long".repeat(700);
    for (password, database) in [("pässword #1 ", "a"), (&long, "b"), ("short", "c")] {
        let wanted = password.to_owned();
        server.on_login(move |login| {
            (login.password != wanted).then(|| error(18_456, "Login failed."))
        });
        let log_in = async |typed: &str| {
            user.types(typed, settings.clone(), &["login", "--password-stdin"])
                .await
        };
        let (succeeded, printed) = log_in(&format!("{password}\r\n")).await;
        assert!(succeeded && printed.contains("as reader"), "{printed}");
        let (succeeded, printed) = log_in("mistyped").await;
        assert!(!succeeded && !printed.contains("mistyped"), "{printed}");
        assert_has(&query(database).await, json!({"rows": [[2]]}));
        assert!(!user.has_on_disk(password));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn with_no_store_the_error_names_another_place() {
    let settings = Server::echoing().settings().without("MSSQL_PASSWORD");
    let settings = settings.with("MSSQL_PASSWORD_KEYRING", "any");
    let user = User::without_store();
    let refusal = crate::network::attempt(user.running(settings)).await;
    assert_has(&refusal, json!({"code": "LOGIN_FAILED"}));
    assert_mentions(&refusal["hint"], "MSSQL_PASSWORD_FILE");
}
