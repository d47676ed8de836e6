//! A person's sign-in to Entra ID, against node's `oidc-provider`, with the refresh token in GNOME Keyring.

use std::process::Stdio;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader, Lines};
use tokio::process::{Child, Command};

use crate::entra::{closed_port, entra};
use crate::network::assert_works;
use crate::support::client::Settings;
use crate::support::keyring::User;
use crate::support::server::Server;
use crate::support::{assert_has, assert_mentions, repository};

struct Provider {
    url: String,
    _process: Child,
}

impl Provider {
    async fn start() -> Self {
        let mut command = Command::new("node");
        command.arg(repository("packaging/node/openid-provider.mjs"));
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true);
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let url = address_in(&line_with_address(&mut lines).await);
        // It prints notices later too.
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        Self {
            url,
            _process: process,
        }
    }

    async fn ask(&self, path: &str, query: &[(&str, &str)]) -> String {
        let url = url::Url::parse_with_params(&format!("{}{path}", self.url), query).unwrap();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        client.get(url).send().await.unwrap().text().await.unwrap()
    }

    async fn sign_in(&self, settings: &Settings, arguments: &[&str]) {
        let mut child = settings.command().args(arguments).spawn().unwrap();
        let mut told = BufReader::new(child.stderr.take().unwrap()).lines();
        let line = line_with_address(&mut told).await;
        let url = address_in(&line);
        let mut query = vec![("url", url.as_str())];
        match line.split_once("the code ") {
            Some((_, code)) => query.push(("code", code)),
            None => {
                let url = url::Url::parse(&url).unwrap();
                let (_, back) = url.query_pairs().find(|it| it.0 == "redirect_uri").unwrap();
                let stray = format!("{back}/?code=other&state=other");
                assert!(
                    self.ask("/person", &[("url", &stray)])
                        .await
                        .contains("not the sign-in")
                );
            }
        }
        let page = self.ask("/person", &query).await;
        let mut rest = String::new();
        told.into_inner().read_to_string(&mut rest).await.unwrap();
        assert!(child.wait().await.unwrap().success(), "{page} {rest}");
    }
}

async fn line_with_address(lines: &mut Lines<BufReader<impl AsyncRead + Unpin>>) -> String {
    loop {
        let line = lines.next_line().await.unwrap().unwrap();
        if line.contains("http://127.0.0.1") {
            return line;
        }
    }
}

fn address_in(line: &str) -> String {
    line.split(' ')
        .find(|word| word.starts_with("http://"))
        .unwrap()
        .to_owned()
}

#[tokio::test]
#[ignore = "needs node and gnome-keyring"]
async fn one_sign_in_serves_every_process_until_it_lapses() {
    let (server, closed) = (Server::echoing(), closed_port());
    let (provider, user) = (Provider::start().await, User::with_store().await);
    let settings = user
        .running(entra(server.port, "interactive", &closed))
        .with("AZURE_AUTHORITY_HOST", &provider.url)
        .with("MSSQL_TENANT_ID", "tenant")
        .with("MSSQL_CLIENT_ID", "client")
        .with("BROWSER", "/bin/true");
    let mcp = settings
        .clone()
        .with("MSSQL_LOG_LEVEL", "trace")
        .start()
        .await;
    let query = |database| mcp.call("query", json!({"query": "SELECT 2", "database": database}));

    for (login, database) in [(&["login"][..], "a"), (&["login", "--device-code"], "b")] {
        let refusal = query(database).await;
        assert_has(&refusal, json!({"code": "LOGIN_FAILED"}));
        assert_mentions(&refusal["hint"], "mssql-mcp login");
        provider.sign_in(&settings, login).await;
        join_all((0..5).map(|_| assert_works(settings.clone()))).await;
        assert_has(&query(database).await, json!({"rows": [[2]]}));
        provider.ask("/revoke", &[]).await;
    }
    assert_mentions(&query("c").await["error"], "has lapsed");

    let mut tokens: Vec<String> = server.tokens();
    for token in &tokens {
        let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(token).unwrap();
        assert_has(
            &claims,
            json!({"sub": "ada", "aud": "https://database.windows.net/"}),
        );
        assert!(!user.has_on_disk(token) && !mcp.heard().log.concat().contains(token));
    }
    tokens.sort();
    tokens.dedup();
    assert!(tokens.len() >= 14, "each login had a renewed token");
}
