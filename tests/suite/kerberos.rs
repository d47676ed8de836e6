//! Logins by the current user's ticket, from a real KDC.

use serde_json::json;

use crate::certificates::{
    check_ca_files, check_cbc_suites, check_self_signed, check_verification,
};
use crate::network::{assert_works, attempt};
use crate::support::kdc::{DELEGATION, Kdc, MUTUAL};
use crate::support::server::Tls;
use crate::support::tokens::{error, redirect};
use crate::support::{assert_has, assert_mentions};

#[tokio::test]
#[ignore = "needs krb5-kdc"]
async fn a_ticket_logs_in_under_each_encryption_and_is_never_delegated() {
    let kdc = Kdc::start().await;
    let server = kdc.server();
    for (offered, asked, is_encrypted) in [
        (Tls::Offered, "true", true),
        (Tls::Offered, "false", false),
        (Tls::Strict, "strict", true),
        (Tls::Absent, "none", false),
    ] {
        server.with_tls(offered);
        assert_works(server.settings().with("MSSQL_ENCRYPT", asked)).await;
        let login = server.seen().logins.pop().unwrap();
        assert_eq!(login.is_encrypted, is_encrypted, "{asked}");
        assert_eq!((&*login.database, &*login.password), ("TestDB", ""));
        let (user, flags) = kdc.accepted.lock().unwrap().pop().unwrap();
        assert_eq!(
            (&*user, flags & (DELEGATION | MUTUAL)),
            ("ada@CORP.TEST", MUTUAL)
        );
    }
    kdc.accepted.lock().unwrap().clear();
    for (offered, asked) in [
        (Tls::Absent, "true"),
        (Tls::Absent, "false"),
        (Tls::Ancient, "true"),
        (Tls::HangsUp, "true"),
        (Tls::Offered, "strict"),
    ] {
        server.with_tls(offered);
        let refusal = attempt(server.settings().with("MSSQL_ENCRYPT", asked)).await;
        assert_has(&refusal, json!({"code": "CERTIFICATE"}));
    }
    assert_eq!(*kdc.accepted.lock().unwrap(), []);
}

#[tokio::test]
#[ignore = "needs krb5-kdc"]
async fn certificates_are_checked_as_for_any_other_login() {
    let kdc = Kdc::start().await;
    let start = || kdc.server();
    check_verification(&start).await;
    check_self_signed(&start).await;
    check_ca_files(&start).await;
    check_cbc_suites(&start).await;
    assert!(kdc.accepted.lock().unwrap().len() >= 14);
}

#[tokio::test]
#[ignore = "needs krb5-kdc"]
async fn a_given_spn_is_used_for_the_first_server_only() {
    let kdc = Kdc::start().await;
    let (listener, replica) = (kdc.server(), kdc.server());
    kdc.add("MSSQLSvc/listener.corp.test:1433", "server.keytab");
    let port = replica.port;
    listener.on_login(move |_| Some(redirect("127.0.0.1", port)));
    let spn = "MSSQLSvc/listener.corp.test:1433";
    assert_works(listener.settings().with("MSSQL_SERVER_SPN", spn)).await;
    let tickets =
        String::from_utf8_lossy(&std::fs::read(kdc.path("tickets")).unwrap()).into_owned();
    assert!(tickets.contains("listener.corp.test:1433") && tickets.contains(&format!(":{port}")));
    assert!(!tickets.contains(&format!("127.0.0.1:{}", listener.port)));
}

#[tokio::test]
#[ignore = "needs krb5-kdc"]
async fn each_failure_has_its_own_remedy() {
    let mut kdc = Kdc::start().await;
    let server = kdc.server();
    let with_spn = |spn| server.settings().with("MSSQL_SERVER_SPN", spn);

    std::fs::remove_file(kdc.path("tickets")).unwrap();
    let mcp = server.settings().start().await;
    assert_mentions(&mcp.query("SELECT 2").await["hint"], "kinit");
    kdc.sign_in();
    assert_has(&mcp.query("SELECT 2").await, json!({"rows": [[2]]}));

    let unknown = attempt(with_spn("MSSQLSvc/nowhere:1433")).await;
    assert_mentions(&unknown["error"], "does not know that SPN");
    assert_mentions(&unknown["hint"], "MSSQL_SERVER_SPN");
    kdc.add("MSSQLSvc/other:1433", "other.keytab");
    assert_mentions(
        &attempt(with_spn("MSSQLSvc/other:1433")).await["hint"],
        "setspn -Q",
    );

    server.on_login(|_| Some(error(18_452, "Login failed.")));
    assert_mentions(
        &attempt(server.settings()).await["hint"],
        "Extended Protection",
    );

    // The file's header has the seconds by which this machine's clock is taken to be behind.
    kdc.sign_in();
    let mut tickets = std::fs::read(kdc.path("tickets")).unwrap();
    tickets[8..12].copy_from_slice(&3_600_u32.to_be_bytes());
    std::fs::write(kdc.path("tickets"), tickets).unwrap();
    assert_mentions(
        &attempt(server.settings()).await["hint"],
        "within 5 minutes",
    );

    kdc.sign_in();
    kdc.stop();
    let cut_off = attempt(server.settings().with("MSSQL_CONNECTION_TIMEOUT", 2)).await;
    assert_has(&cut_off, json!({"code": "UNAVAILABLE"}));
    assert_mentions(&cut_off["error"], "no domain controller");
}

#[tokio::test]
#[ignore = "needs krb5-kdc"]
async fn a_server_whose_proof_is_false_or_missing_gets_no_query() {
    let kdc = Kdc::start().await;
    let server = kdc.server();
    for proof in ["not a proof", ""] {
        server.with_tickets(move |_| (proof.into(), true));
        assert_has(
            &attempt(server.settings()).await,
            json!({"code": "LOGIN_FAILED"}),
        );
    }
    assert_eq!(server.seen().messages, 0);
}
