//! Logins by an Entra ID token. Every token comes from a mock on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio_rustls::rustls::{ServerConnection, StreamOwned};

#[cfg(unix)]
use crate::network::assert_works;
use crate::network::attempt;
use crate::support::client::Settings;
use crate::support::proxy::Proxy;
use crate::support::server::{Server, settings_for};
use crate::support::tls::IDENTITY;
use crate::support::tokens::error;
use crate::support::{assert_has, assert_mentions};

/// Issues `token-1`, `token-2`, … and keeps each request.
fn token_service(uses_tls: bool, lifetime_seconds: i64) -> (u16, Arc<Mutex<Vec<String>>>) {
    fn answer(
        stream: impl Read + Write,
        asked: &Mutex<Vec<String>>,
        lifetime: i64,
    ) -> std::io::Result<()> {
        let mut stream = BufReader::new(stream);
        let head: Vec<_> = stream
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let mut body = vec![
            0;
            head.iter()
                .find_map(|line| line
                    .to_lowercase()
                    .strip_prefix("content-length: ")?
                    .parse()
                    .ok())
                .unwrap_or(0)
        ];
        stream.read_exact(&mut body)?;
        let mut asked = asked.lock().unwrap();
        asked.push(head.join("\n") + &String::from_utf8_lossy(&body));
        let token = json!({"access_token": format!("token-{}", asked.len()), "token_type": "Bearer", "resource": "", "expires_in": lifetime,
            "ext_expires_in": lifetime, "expires_on": (jiff::Timestamp::now().as_second() + lifetime).to_string()}).to_string();
        write!(
            stream.get_mut(),
            "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{token}",
            token.len()
        )
    }
    let (listener, asked) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        Arc::<Mutex<Vec<String>>>::default(),
    );
    let (port, kept) = (listener.local_addr().unwrap().port(), asked.clone());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let _ = match uses_tls {
                true => answer(
                    StreamOwned::new(
                        ServerConnection::new(IDENTITY.config.clone()).unwrap(),
                        stream,
                    ),
                    &kept,
                    lifetime_seconds,
                ),
                false => answer(stream, &kept, lifetime_seconds),
            };
        }
    });
    (port, asked)
}

/// Should a mock's address ever be ignored, the request goes to a closed port and not to a real service.
pub fn entra(port: u16, method: &str, closed: &Proxy) -> Settings {
    let settings = settings_for(port)
        .without("MSSQL_USER")
        .without("MSSQL_PASSWORD")
        .with("MSSQL_AUTH", method);
    settings
        .with("ALL_PROXY", format!("http://127.0.0.1:{}", closed.port))
        .with("NO_PROXY", "127.0.0.1")
}

pub fn closed_port() -> Proxy {
    Proxy::down(([127, 0, 0, 1], 0).into())
}

#[tokio::test]
async fn a_managed_identitys_token_is_reused_until_it_expires_or_is_refused() {
    for (lifetime, expected) in [
        (
            3_600,
            ["token-1", "token-1", "token-1", "token-2"].as_slice(),
        ),
        (60, &["token-1", "token-2", "token-3"]),
    ] {
        let (server, (port, asked), closed) = (
            Server::echoing(),
            token_service(false, lifetime),
            closed_port(),
        );
        let proxy = Proxy::to(server.port);
        let settings =
            entra(proxy.port, "managed-identity", &closed).with("MSSQL_LOG_LEVEL", "trace");
        let mcp = settings
            .with(
                "IDENTITY_ENDPOINT",
                format!("http://127.0.0.1:{port}/token"),
            )
            .with("IDENTITY_HEADER", "h")
            .start()
            .await;
        for round in 0..3 {
            server.on_login(move |login| {
                (round == 2 && login.token.as_deref() == Some("token-1"))
                    .then(|| error(18_456, "Token is expired."))
            });
            assert_has(&mcp.query("SELECT 2").await, json!({"rows": [[2]]}));
            proxy.cut_all();
        }
        assert_eq!(server.tokens(), expected);
        assert!(asked.lock().unwrap()[0].contains("database.windows.net"));
        assert!(!mcp.heard().log.concat().contains("token-"));
    }
}

/// Only Linux takes its roots from SSL_CERT_FILE.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_service_principal_trades_its_secret_for_a_token() {
    let (server, (port, asked), closed) =
        (Server::echoing(), token_service(true, 3_600), closed_port());
    let settings = entra(server.port, "service-principal", &closed)
        .with("AZURE_AUTHORITY_HOST", format!("https://127.0.0.1:{port}"))
        .with("SSL_CERT_FILE", crate::support::tls::ca_file());
    assert_works(
        settings
            .with("MSSQL_TENANT_ID", "tenant")
            .with("MSSQL_USER", "client")
            .with("MSSQL_PASSWORD", "hush"),
    )
    .await;
    assert_has(
        &json!(
            server
                .seen()
                .logins
                .iter()
                .map(|login| (&login.token, &login.password))
                .collect::<Vec<_>>()
        ),
        json!([["token-1", ""]]),
    );
    [
        "POST /tenant/oauth2/v2.0/token",
        "client_id=client",
        "client_secret=hush",
    ]
    .iter()
    .for_each(|part| assert_mentions(&json!(asked.lock().unwrap()[0]), part));
}

#[cfg(unix)]
#[tokio::test]
async fn the_azure_cli_or_any_command_can_supply_the_token() {
    use std::os::unix::fs::PermissionsExt;
    let (server, folder, closed) = (
        Server::echoing(),
        tempfile::tempdir().unwrap(),
        closed_port(),
    );
    let az = folder.path().join("az");
    std::fs::write(
        &az,
        "#!/bin/sh\nread -r swallowed\necho '{\"accessToken\": \"from-az\", \"expires_on\": 9999999999, \"tokenType\": \"Bearer\"}'\n",
    )
    .unwrap();
    std::fs::set_permissions(&az, std::fs::Permissions::from_mode(0o755)).unwrap();
    // Had it our stdin, it would wait there for a line.
    let mcp = entra(server.port, "azure-cli", &closed)
        .with("PATH", folder.path().display())
        .start()
        .await;
    assert_has(&mcp.query("SELECT 2").await, json!({"rows": [[2]]}));
    let command =
        |line: &str| entra(server.port, "token-command", &closed).with("MSSQL_TOKEN_COMMAND", line);
    assert_works(command("/bin/sh -c 'echo from-command'")).await;
    assert_eq!(server.tokens(), ["from-az", "from-command"]);

    let failure = attempt(command("/bin/sh -c 'echo leaked; exit 3'")).await;
    assert!(
        failure["code"] == "LOGIN_FAILED" && !failure.to_string().contains("leaked"),
        "{failure}"
    );
    assert_mentions(
        &attempt(
            entra(server.port, "azure-cli", &closed)
                .with("PATH", folder.path().join("none").display()),
        )
        .await,
        "az login",
    );
}

#[tokio::test]
async fn a_sovereign_cloud_is_asked_at_its_own_authority() {
    for (host, authority) in [
        (
            "shop.database.usgovcloudapi.net",
            "login.microsoftonline.us",
        ),
        ("shop.database.chinacloudapi.cn", "login.chinacloudapi.cn"),
    ] {
        // The request ends at this proxy, and so would a login.
        let (port, asked) = token_service(false, 3_600);
        let proxy = format!("http://127.0.0.1:{port}");
        let settings = Settings::default()
            .with("MSSQL_HOST", host)
            .with("MSSQL_AUTH", "service-principal");
        let settings = settings
            .with("MSSQL_TENANT_ID", "t")
            .with("MSSQL_USER", "c")
            .with("MSSQL_PASSWORD", "s");
        let settings = settings
            .with("ALL_PROXY", &proxy)
            .with("MSSQL_PROXY", &proxy);
        let failure = attempt(settings.with("MSSQL_CONNECTION_TIMEOUT", 2)).await;
        assert_eq!(failure["code"], "UNAVAILABLE", "{failure}");
        assert_mentions(
            &json!(asked.lock().unwrap()[0]),
            &format!("CONNECT {authority}:443"),
        );
    }
}

/// Only Linux takes its roots from SSL_CERT_FILE.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_workload_identity_trades_its_mounted_token() {
    let server = Server::echoing();
    let closed = closed_port();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "from-kubernetes").unwrap();
    for method in ["managed-identity", "workload-identity"] {
        let (port, asked) = token_service(true, 3_600);
        let settings = entra(server.port, method, &closed)
            .with("AZURE_AUTHORITY_HOST", format!("https://127.0.0.1:{port}"))
            .with("SSL_CERT_FILE", crate::support::tls::ca_file())
            .with("AZURE_FEDERATED_TOKEN_FILE", file.path().display());
        assert_works(
            settings
                .with("AZURE_TENANT_ID", "tenant")
                .with("AZURE_CLIENT_ID", "client"),
        )
        .await;
        assert_mentions(
            &json!(asked.lock().unwrap()[0]),
            "client_assertion=from-kubernetes",
        );
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_application_signs_with_its_certificate() {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
    use openssl::hash::MessageDigest;

    let rsa = openssl::rsa::Rsa::generate(2_048).unwrap();
    let key = openssl::pkey::PKey::from_rsa(rsa.clone()).unwrap();
    let forms = [key.private_key_to_pem_pkcs8(), rsa.private_key_to_pem()];
    let (server, closed) = (Server::echoing(), closed_port());
    let file = tempfile::NamedTempFile::new().unwrap();
    for key_pem in forms.map(Result::unwrap) {
        let (port, asked) = token_service(false, 3_600);
        let settings = entra(server.port, "service-principal", &closed)
            .with("AZURE_AUTHORITY_HOST", format!("http://127.0.0.1:{port}"))
            .with("MSSQL_TENANT_ID", "tenant")
            .with("MSSQL_CLIENT_ID", "client")
            .with("MSSQL_CLIENT_CERTIFICATE", file.path().display());
        std::fs::write(&file, &key_pem).unwrap();
        assert_mentions(
            &attempt(settings.clone()).await["error"],
            "must hold a certificate",
        );
        std::fs::write(
            &file,
            [&key_pem, IDENTITY.certificate_pem.as_bytes()].concat(),
        )
        .unwrap();
        assert_works(settings).await;

        let request = asked.lock().unwrap().remove(0);
        let (_, assertion) = request.split_once("client_assertion=").unwrap();
        let (signed, signature) = assertion.rsplit_once('.').unwrap();
        let mut verifier = openssl::sign::Verifier::new(MessageDigest::sha256(), &key).unwrap();
        verifier
            .set_rsa_padding(openssl::rsa::Padding::PKCS1_PSS)
            .unwrap();
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap();
        assert!(
            verifier
                .verify_oneshot(&signature, signed.as_bytes())
                .unwrap()
        );
        let certificate = openssl::x509::X509::from_pem(IDENTITY.certificate_pem.as_bytes());
        let thumbprint = certificate
            .unwrap()
            .digest(MessageDigest::sha256())
            .unwrap();
        let header = jsonwebtoken::decode_header(assertion).unwrap();
        assert_eq!(
            header.x5t_s256,
            Some(BASE64_URL_SAFE_NO_PAD.encode(thumbprint))
        );
        let claims = jsonwebtoken::dangerous::insecure_decode_claims(assertion).unwrap();
        let audience = format!("http://127.0.0.1:{port}/tenant/oauth2/v2.0/token");
        assert_has(
            &claims,
            json!({"aud": audience, "iss": "client", "sub": "client"}),
        );
    }
}

#[test]
fn active_directory_default_is_the_managed_identity_where_there_is_one() {
    use mssql_mcp::config::{Entra, Login};
    let string = "Server=db;Authentication=Active Directory Default";
    let settings = Settings::default().with("MSSQL_CONNECTION_STRING", string);
    let login = |settings: Settings| settings.load().unwrap().connections.remove(0).login;
    assert_eq!(
        login(settings.clone()),
        Login::Entra(Entra::AzureCli { tenant: None })
    );
    let in_app_service = settings.with("IDENTITY_ENDPOINT", "http://127.0.0.1:1/token");
    assert_eq!(
        login(in_app_service),
        Login::Entra(Entra::ManagedIdentity { client: None })
    );
}
