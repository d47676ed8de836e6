//! Certificates, CA files and ciphers as SQL Server's users have them.

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair};
use serde_json::json;
use tempfile::TempDir;

use crate::network::{assert_works, attempt};
use crate::support::client::Settings;
use crate::support::server::Server;
use crate::support::tls::{IDENTITY, acceptor, ca_file, server_config};
use crate::support::wire::utf16;
use crate::support::{assert_has, assert_mentions};

/// Starts a server. Kerberos has TLS of its own, and so runs these checks too.
pub type Start<'a> = &'a dyn Fn() -> Server;

fn trusting(settings: Settings, folder: &TempDir, name: &str, contents: &[u8]) -> Settings {
    let path = folder.path().join(name);
    std::fs::write(&path, contents).unwrap();
    settings.with("MSSQL_CA_FILE", path.display())
}

/// A server whose certificate signs itself and names `db.example.test` only in its CN, and settings that trust it.
fn self_signed(
    start: Start,
    folder: &TempDir,
    adjust: impl FnOnce(&mut CertificateParams),
) -> (Server, Settings) {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::CommonName, "db.example.test");
    adjust(&mut params);
    let key = KeyPair::generate().unwrap();
    let certificate = params.self_signed(&key).unwrap();
    let server = start();
    server.with_acceptor(acceptor(server_config(&certificate, &key)));
    let settings = server
        .settings()
        .with("MSSQL_HOST_NAME_IN_CERTIFICATE", "db.example.test");
    (
        server,
        trusting(settings, folder, "server.pem", certificate.pem().as_bytes()),
    )
}

#[tokio::test]
async fn the_certificate_is_verified_unless_told_otherwise() {
    check_verification(&Server::echoing).await;
}

pub async fn check_verification(start: Start<'_>) {
    let server = start();
    let no_ca = server.settings().without("MSSQL_CA_FILE");
    let untrusted = attempt(no_ca.clone()).await;
    assert_eq!(untrusted["code"], "CERTIFICATE", "{untrusted}");
    assert_mentions(&untrusted["hint"], "MSSQL_CA_FILE");
    let misnamed = attempt(
        server
            .settings()
            .with("MSSQL_HOST_NAME_IN_CERTIFICATE", "other.example.test"),
    )
    .await;
    assert_mentions(&misnamed["hint"], "MSSQL_HOST_NAME_IN_CERTIFICATE");
    assert!(server.seen().logins.is_empty());

    assert_works(
        server
            .settings()
            .with("MSSQL_HOST_NAME_IN_CERTIFICATE", "db.example.test"),
    )
    .await;
    assert_works(no_ca.clone().with("MSSQL_TRUST_SERVER_CERTIFICATE", true)).await;
    if cfg!(target_os = "linux") {
        assert_works(no_ca.with("SSL_CERT_FILE", ca_file())).await;
    }
}

#[tokio::test]
async fn a_self_signed_certificate_with_only_a_common_name_is_accepted_until_it_expires() {
    check_self_signed(&Server::echoing).await;
}

pub async fn check_self_signed(start: Start<'_>) {
    let folder = tempfile::tempdir().unwrap();
    // `openssl req -x509` marks its certificate as a CA's.
    for is_ca in [IsCa::Ca(BasicConstraints::Unconstrained), IsCa::NoCa] {
        let (_server, settings) = self_signed(start, &folder, |params| params.is_ca = is_ca);
        assert_works(settings).await;
    }
    let (_server, settings) = self_signed(start, &folder, |params| {
        params.not_after = rcgen::date_time_ymd(2001, 1, 1)
    });
    assert_mentions(&attempt(settings).await["hint"], "renew");
}

#[tokio::test]
async fn a_ca_file_is_read_by_its_contents() {
    check_ca_files(&Server::echoing).await;
}

pub async fn check_ca_files(start: Start<'_>) {
    let server = start();
    let folder = tempfile::tempdir().unwrap();
    let pem = std::fs::read_to_string(ca_file()).unwrap();
    for (name, contents) in [
        ("base64.cer", pem.clone().into_bytes()),
        ("der.cer", IDENTITY.ca_der.clone()),
        ("der.crt", IDENTITY.ca_der.clone()),
        (
            "bundle",
            format!("subject=another\n{}{pem}", IDENTITY.certificate_pem).into_bytes(),
        ),
        (
            "from powershell.txt",
            utf16(&format!(
                "\u{feff}{}",
                pem.replace("\r\n", "\n").replace('\n', "\r\n")
            )),
        ),
    ] {
        assert_works(trusting(server.settings(), &folder, name, &contents)).await;
    }
    let refusal = attempt(trusting(
        server.settings(),
        &folder,
        "key.pem",
        IDENTITY.key_pem.as_bytes(),
    ))
    .await;
    assert_eq!(refusal["code"], "CERTIFICATE", "{refusal}");
    assert_mentions(&refusal["error"], "key.pem cannot be used");
}

#[tokio::test]
async fn encrypt_false_verifies_when_asked_to_or_before_it_sends_a_token() {
    let server = Server::echoing();
    let relaxed = server
        .settings()
        .without("MSSQL_CA_FILE")
        .with("MSSQL_ENCRYPT", false);
    let command = if cfg!(windows) {
        "cmd /c echo token"
    } else {
        "/bin/echo token"
    };
    let with_token = relaxed
        .clone()
        .without("MSSQL_USER")
        .without("MSSQL_PASSWORD")
        .with("MSSQL_TOKEN_COMMAND", command);
    for settings in [
        relaxed.with("MSSQL_TRUST_SERVER_CERTIFICATE", false),
        with_token.clone(),
    ] {
        assert_has(&attempt(settings).await, json!({"code": "CERTIFICATE"}));
    }
    assert!(server.seen().logins.is_empty());
    assert_works(with_token.with("MSSQL_TRUST_SERVER_CERTIFICATE", true)).await;
}

/// The suites of Windows Server 2012 R2, which rustls cannot serve.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_server_with_only_cbc_suites_connects() {
    check_cbc_suites(&Server::echoing).await;
}

#[cfg(target_os = "linux")]
pub async fn check_cbc_suites(start: Start<'_>) {
    use openssl::pkey::PKey;
    use openssl::ssl::{SslAcceptor, SslMethod, SslVersion};

    let key = PKey::from_rsa(openssl::rsa::Rsa::generate(2_048).unwrap()).unwrap();
    let key_pem = String::from_utf8(key.private_key_to_pem_pkcs8().unwrap()).unwrap();
    let names = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let certificate = names
        .self_signed(&KeyPair::from_pem(&key_pem).unwrap())
        .unwrap();
    let folder = tempfile::tempdir().unwrap();
    for suite in [
        "ECDHE-RSA-AES256-SHA384",
        "ECDHE-RSA-AES128-SHA",
        "AES256-SHA256",
        "AES128-SHA",
    ] {
        let mut builder = SslAcceptor::mozilla_intermediate(SslMethod::tls()).unwrap();
        builder
            .set_max_proto_version(Some(SslVersion::TLS1_2))
            .unwrap();
        builder.set_cipher_list(suite).unwrap();
        builder.set_private_key(&key).unwrap();
        builder
            .set_certificate(&openssl::x509::X509::from_der(certificate.der()).unwrap())
            .unwrap();
        let openssl = builder.build();
        let server = start();
        server.with_acceptor(std::sync::Arc::new(move |plain| {
            match openssl.accept(plain) {
                Ok(stream) => Ok(Box::new(stream)),
                Err(_) => Err(std::io::ErrorKind::InvalidData.into()),
            }
        }));
        assert_works(trusting(
            server.settings(),
            &folder,
            "server.pem",
            certificate.pem().as_bytes(),
        ))
        .await;
    }
}
