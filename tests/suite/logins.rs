//! Logins by password, and their refusals.

use futures_util::future::join_all;
use serde_json::json;

use crate::network::{assert_works, attempt};
use crate::support::server::Server;
use crate::support::tokens::error;
use crate::support::wire::utf16;
use crate::support::{assert_has, assert_mentions, skip_ahead};

#[tokio::test]
async fn a_wrong_password_is_tried_once_and_a_changed_file_is_read_again() {
    let (server, file) = (Server::echoing(), tempfile::NamedTempFile::new().unwrap());
    server.on_login(|login| {
        (login.password != "new").then(|| error(18_456, "Login failed for user 'reader'."))
    });
    std::fs::write(&file, "old").unwrap();
    let (mcp, _service) = server
        .settings()
        .without("MSSQL_PASSWORD")
        .with("MSSQL_PASSWORD_FILE", file.path().display())
        .in_process()
        .await;
    let storm = (0..30).map(|number| {
        mcp.call(
            "query",
            json!({"query": "SELECT 2", "database": format!("db{}", number % 3)}),
        )
    });
    join_all(storm)
        .await
        .iter()
        .for_each(|reply| assert_has(reply, json!({"code": "LOGIN_FAILED", "number": 18_456})));
    skip_ahead(100).await;
    assert_eq!(server.seen().logins.len(), 1);

    assert_eq!(mcp.query("SELECT 2").await["code"], "LOGIN_FAILED");
    assert_eq!(server.seen().logins.len(), 2);
    std::fs::write(&file, "new\n").unwrap();
    assert_eq!(mcp.query("SELECT 2").await["rows"], json!([[2]]));
}

#[cfg(unix)]
#[tokio::test]
async fn a_password_command_runs_once_and_again_when_its_password_is_refused() {
    let (server, folder) = (Server::echoing(), tempfile::tempdir().unwrap());
    let (vault, runs) = (folder.path().join("vault"), folder.path().join("runs"));
    let with_command = |script: &str| {
        let settings = server.settings().without("MSSQL_PASSWORD");
        settings.with("MSSQL_PASSWORD_COMMAND", format!("/bin/sh -c '{script}'"))
    };
    let script = format!(
        "printf x >> {}; /bin/cat {}",
        runs.display(),
        vault.display()
    );
    let mcp = with_command(&script).start().await;
    let in_database =
        |name: &str| mcp.call("query", json!({"query": "SELECT 2", "database": name}));
    for (password, databases, times) in [("old ", ["a", "b"], "x"), ("new", ["c", "d"], "xx")] {
        std::fs::write(&vault, format!("{password}\r\nuser: reader\n")).unwrap();
        server.on_login(move |login| {
            (login.password != password).then(|| error(18_456, "Login failed."))
        });
        for database in databases {
            assert_has(&in_database(database).await, json!({"rows": [[2]]}));
        }
        assert_eq!(std::fs::read_to_string(&runs).unwrap(), times);
    }

    // The vault has not heard of this change, so it prints the password that was just refused.
    let sent = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let counter = sent.clone();
    server.on_login(move |_| {
        counter.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
        Some(error(18_456, "Login failed."))
    });
    assert_has(&in_database("e").await, json!({"code": "LOGIN_FAILED"}));
    assert_eq!(sent.load(std::sync::atomic::Ordering::SeqCst), 1);
    assert_eq!(std::fs::read_to_string(&runs).unwrap(), "xxx");

    for (script, expected) in [
        (r#"printf "leaked\351""#, "as UTF-8"),
        ("echo leaked; echo leaked >&2; exit 3", "ended with"),
        ("echo", "printed none"),
    ] {
        let failure = attempt(with_command(script)).await;
        assert_has(&failure, json!({"code": "LOGIN_FAILED"}));
        assert_mentions(&failure["error"], expected);
        assert!(!failure.to_string().contains("leaked"));
    }
}

#[tokio::test]
async fn a_domain_user_logs_in_by_ntlm_and_never_sends_the_password() {
    let server = Server::echoing();
    assert_works(server.settings().with("MSSQL_USER", r"CORP\ada")).await;
    let login = server.seen().logins.pop().unwrap();
    let holds = |text| {
        login
            .sspi
            .windows(utf16(text).len())
            .any(|window| window == utf16(text))
    };
    assert!(
        login.sspi.starts_with(b"NTLMSSP\0\x03")
            && holds("CORP")
            && holds("ada")
            && !holds("secret")
            && login.password.is_empty()
    );
}

#[tokio::test]
async fn a_refusal_names_its_remedy() {
    let server = Server::echoing();
    for (number, remedy) in [
        (18_452, "domain is untrusted"),
        (18_486, "unlock"),
        (18_487, "Change the password"),
    ] {
        server.on_login(move |_| Some(error(number, "Login failed.")));
        let refusal = attempt(server.settings()).await;
        assert_has(&refusal, json!({"code": "LOGIN_FAILED", "number": number}));
        assert_mentions(&refusal["hint"], remedy);
    }
}

#[tokio::test]
async fn kerberos_that_would_be_ntlm_says_so() {
    let server = Server::start(|_| Some(error(229, "Denied.")));
    let settings = server
        .settings()
        .with("MSSQL_AUTH", "kerberos")
        .with("MSSQL_USER", r"CORP\ada");
    let (_, report, _) = settings.run(&["--validate"]).await;
    assert!(
        report.contains("asks for Kerberos") && report.contains("reader by NTLM"),
        "{report}"
    );
}

#[tokio::test]
async fn a_contained_user_that_one_database_refuses_still_has_the_others() {
    let server = Server::echoing();
    server.on_login(|login| {
        login
            .database
            .starts_with("Closed")
            .then(|| error(18_456, "Login failed."))
    });
    let mcp = server.settings().start().await;
    let query =
        |database: &str| mcp.call("query", json!({"query": "SELECT 2", "database": database}));
    assert_eq!(query("Closed").await["code"], "LOGIN_FAILED");
    assert_eq!(query("TestDB").await["rows"], json!([[2]]));

    for _ in 0..2 {
        assert_mentions(
            &query("Closed").await["hint"],
            "other databases are not affected",
        );
    }
    assert_eq!(query("Open").await["rows"], json!([[2]]));
    assert_eq!(server.seen().logins.len(), 4);

    // This is also how a changed password looks, so it must not be tried on every database.
    for number in 0..20 {
        query(&format!("Closed{number}")).await;
    }
    assert_eq!(server.seen().logins.len(), 8);
}
