//! Callers who sign in, and their roles. Every token comes from a mock on loopback.

use base64::Engine;
use futures_util::future::join_all;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};

use crate::http::{ACCEPT, Response, initialize, patiently, send, start, tool_call};
use crate::support::client::{Settings, content};
use crate::support::issuer::Issuer;
use crate::support::server::{Server, echo};
use crate::support::team::{TeamFile, load};
use crate::support::tokens::{Step, step, table};
use crate::support::writes::{Audited, serving};
use crate::support::{assert_has, assert_mentions, eventually, skip_ahead};
use crate::write_requests::one_updated_product;

pub async fn post(port: u16, token: &str, body: &str) -> Response {
    send(
        port,
        "POST /mcp",
        &[&format!("Authorization: Bearer {token}")],
        body,
    )
    .await
}

pub async fn call(port: u16, token: &str, tool: &str, arguments: Value) -> Value {
    let text = post(port, token, &tool_call(tool, arguments))
        .await
        .text()
        .await;
    content(&serde_json::from_str(&text).unwrap())
}

async fn select(port: u16, token: &str) -> Response {
    post(
        port,
        token,
        &tool_call("mssql_query", json!({"query": "SELECT 7"})),
    )
    .await
}

pub fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    let mut lines = response.head.lines();
    lines
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
        .unwrap()
}

fn in_process(settings: &Settings) -> u16 {
    let service = settings.service(mssql_mcp::tools::all());
    let http = service.settings().http.clone().unwrap();
    mssql_mcp::mcp::http::start(&service, &http).unwrap().port()
}

#[tokio::test]
async fn only_the_issuers_own_token_for_this_server_is_taken() {
    let (server, issuer, other) = (Server::echoing(), Issuer::start(), Issuer::start());
    let settings = issuer
        .guarding(server.settings())
        .with("MSSQL_LOG_LEVEL", "trace");
    let (_child, process, port) = start(settings).await;
    let good = issuer.token(json!({"exp": 9_000_000_000.5}));
    assert_eq!(select(port, &good).await.status, 200);

    let claims = issuer.claims(json!({}));
    let encode = |part: &Value| base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let shared = Header {
        kid: Some("shared".into()),
        ..Header::default()
    };
    let parts: Vec<&str> = good.split('.').collect();
    for bad in [
        issuer.token(json!({"exp": 1_000})),
        issuer.token(json!({"exp": null})),
        issuer.token(json!({"exp": "never"})),
        issuer.token(json!({"nbf": 9_000_000_000_u64})),
        issuer.token(json!({"aud": "other"})),
        issuer.token(json!({"aud": null})),
        issuer.token(json!({"aud": 1})),
        issuer.token(json!({"aud": []})),
        issuer.token(json!({"iss": other.url})),
        issuer.token(json!({"iss": [issuer.url]})),
        issuer.token(json!({"sub": null})),
        other.token(claims.clone()),
        format!("{}.{}.", encode(&json!({"alg": "none"})), encode(&claims)),
        format!(
            "{}.{}.{}",
            parts[0],
            encode(&issuer.claims(json!({"sub": "bob"}))),
            parts[2]
        ),
        jsonwebtoken::encode(&shared, &claims, &EncodingKey::from_secret(b"secret")).unwrap(),
        "nonsense".to_owned(),
    ] {
        let response = select(port, &bad).await;
        assert_eq!(response.status, 401, "{bad}");
        assert!(header(&response, "www-authenticate").contains(r#"error="invalid_token""#));
    }
    assert_eq!(
        (server.seen().requests.len(), other.state().key_requests),
        (1, 0)
    );
    assert!(!process.heard().log.concat().contains(parts[2]));
}

#[tokio::test]
async fn a_client_is_told_where_to_sign_in_and_for_what() {
    let (server, issuer) = (Server::echoing(), Issuer::start());
    let scope = "https://mcp.example/mcp/use";
    let settings = issuer
        .guarding(server.settings())
        .with("MCP_OAUTH_SCOPES", scope);
    let port = in_process(&settings.with("MCP_BASE_URL", "https://mcp.example/"));
    let path = "/.well-known/oauth-protected-resource/mcp";
    let challenge = format!(r#"resource_metadata="https://mcp.example{path}", scope="{scope}""#);

    let anonymous = send(port, "POST /mcp", &[], "").await;
    assert_eq!(anonymous.status, 401);
    assert_eq!(
        header(&anonymous, "www-authenticate"),
        format!("Bearer {challenge}")
    );
    let metadata = send(port, &format!("GET {path}"), &[], "")
        .await
        .text()
        .await;
    assert_has(
        &serde_json::from_str(&metadata).unwrap(),
        json!({"resource": "https://mcp.example/mcp", "authorization_servers": [issuer.url], "scopes_supported": [scope]}),
    );
    let short = select(port, &issuer.token(json!({"scp": "used"}))).await;
    assert_eq!(short.status, 403);
    assert_eq!(
        header(&short, "www-authenticate"),
        format!(r#"Bearer error="insufficient_scope", {challenge}"#)
    );
    assert_eq!(
        select(port, &issuer.token(json!({"scp": "openid use"})))
            .await
            .status,
        200
    );
}

#[tokio::test]
async fn the_tokens_that_issuers_really_give_are_judged_by_what_they_grant() {
    let (server, issuer) = (Server::echoing(), Issuer::start());
    let application = |roles: Value| json!({"sub": "id", "oid": "id", "roles": roles});
    for (scopes, claims, status) in [
        (
            "api://sql/use offline_access openid",
            json!({"scp": "use"}),
            200,
        ),
        (
            "api://sql/use offline_access",
            json!({"scp": "offline_access"}),
            403,
        ),
        ("api://sql/.default", json!({"scp": "use"}), 200),
        ("api://sql/.default", application(json!(["read"])), 200),
        ("api://sql/.default", application(json!(null)), 403),
        ("api://sql/use", application(json!(["use"])), 200),
        ("api://sql/use", json!({"roles": ["use"]}), 403),
        ("", json!({"nonce": "n"}), 401),
        ("", json!({"at_hash": "h"}), 401),
        ("", json!({"nonce": "n", "scope": "sql"}), 200),
        ("", json!({"iss": format!("{}/", issuer.url)}), 200),
    ] {
        let port = in_process(
            &issuer
                .guarding(server.settings())
                .with("MCP_OAUTH_SCOPES", scopes),
        );
        let found = select(port, &issuer.token(claims.clone())).await.status;
        assert_eq!(found, status, "{scopes}: {claims}");
    }
}

#[tokio::test]
async fn a_role_is_found_by_a_guid_in_either_case_and_never_guessed() {
    const GROUP: &str = "0F8FAD5B-D9CB-469F-A165-70867728950E";
    let roles = format!(
        "[roles.few]\nclaim = 'groups'\nvalue = '{GROUP}'\n[roles.all]\nclaim = 'tid'\nvalue = 't'"
    );
    let (server, issuer, file) = (Server::echoing(), Issuer::start(), TeamFile::of(&roles));
    let settings = issuer
        .guarding(server.settings())
        .with("MCP_OAUTH_AUDIENCE", GROUP);
    let port = in_process(
        &file
            .read_by(settings)
            .with("MCP_OAUTH_ISSUER", format!("{}/", issuer.url)),
    );
    let with = async |mut claims: Value| {
        claims["aud"] = GROUP.to_lowercase().into();
        select(port, &issuer.token(claims)).await
    };
    assert_eq!(
        with(json!({"groups": [GROUP.to_lowercase()]})).await.status,
        200
    );
    for (claims, expected) in [
        (json!({"groups": ["other"]}), "no role"),
        (
            json!({"tid": "t", "_claim_names": {"groups": "src1"}}),
            "in too many",
        ),
    ] {
        let refused = with(claims).await;
        assert!(refused.status == 403 && !refused.head.contains("www-authenticate"));
        assert!(refused.text().await.contains(expected));
    }
}

#[tokio::test]
async fn a_page_of_a_listed_origin_can_sign_in() {
    let (server, issuer) = (Server::echoing(), Issuer::start());
    let settings = issuer
        .guarding(server.settings())
        .with("MCP_BASE_URL", "https://mcp.example/mcp");
    let port = in_process(&settings.with("MCP_HTTP_ALLOWED_ORIGINS", "https://app.example"));
    let page = [
        "Origin: https://app.example",
        "Access-Control-Request-Headers: authorization",
    ];
    let asked = send(port, "OPTIONS /mcp", &page, "").await;
    assert_eq!(asked.status, 204);
    assert_eq!(
        header(&asked, "access-control-allow-headers"),
        "authorization"
    );
    let anonymous = send(port, "POST /mcp", &page, "").await;
    assert_eq!(
        (
            anonymous.status,
            header(&anonymous, "access-control-allow-origin")
        ),
        (401, "https://app.example")
    );
    assert!(header(&anonymous, "www-authenticate").contains("https://mcp.example/.well-known/"));
    for other in [
        "Origin: https://other.example",
        "Origin: http://localhost:8080",
    ] {
        assert!(
            !send(port, "OPTIONS /mcp", &[other], "")
                .await
                .head
                .contains("access-control")
        );
    }
}

#[tokio::test]
async fn validating_tries_the_issuer_and_warns_of_an_open_door() {
    let (server, issuer) = (
        Server::start(|_| Some(table(&["nothing"], json!([])))),
        Issuer::start(),
    );
    let settings = issuer.guarding(server.settings());
    let (_, report, _) = settings.run(&["--validate"]).await;
    assert!(
        report.contains("for signatures") && report.contains("anyone who can get"),
        "{report}"
    );
    issuer.state().is_down = true;
    let (is_valid, report, _) = settings.run(&["--validate"]).await;
    assert!(!is_valid && report.contains("FAIL  [issuer]"), "{report}");
}

#[tokio::test]
async fn keys_rotate_and_outlast_an_issuer_that_is_down() {
    let (server, issuer) = (Server::echoing(), Issuer::start());
    let port = in_process(&issuer.guarding(server.settings()));
    let status = async |token: &str| select(port, token).await.status;
    let first = issuer.token(json!({}));
    issuer.state().is_down = true;
    assert_eq!(status(&first).await, 503);
    issuer.state().is_down = false;
    skip_ahead(6).await;
    assert_eq!(status(&first).await, 200);

    issuer.rotate();
    issuer.state().is_down = true;
    let second = issuer.token(json!({}));
    skip_ahead(3_600).await;
    assert_eq!((status(&first).await, status(&second).await), (200, 503));
    issuer.state().is_down = false;
    skip_ahead(6).await;
    assert_eq!((status(&second).await, status(&first).await), (200, 401));
    join_all((0..20).map(|_| status(&first))).await;
    assert!(issuer.state().key_requests <= 3);
}

#[tokio::test]
async fn the_first_role_that_matches_applies_and_the_static_token_has_one() {
    const STATIC: &str = "0123456789abcdef0123";
    const ROLES: &str = "access_mode = 'dml'\ndefault = true\n\
        [connections.hr]\nhost = '127.0.0.1,1'\nuser = 'u'\npassword = 'p'\n\
        [roles.reader]\nclaim = 'groups'\nvalue = 'bi'\nconnections = ['default']\naccess_mode = 'readonly'\n\
        [roles.admin]\nclaim = 'groups'\nvalue = 'dba'";
    let (server, issuer, file) = (Server::echoing(), Issuer::start(), TeamFile::of(ROLES));
    let settings = issuer
        .guarding(server.settings())
        .with("MCP_HTTP_TOKEN", STATIC);
    assert!(
        load(ROLES, &settings)
            .unwrap_err()
            .hint
            .contains("MCP_HTTP_TOKEN_ROLE")
    );
    let port = in_process(&file.read_by(settings).with("MCP_HTTP_TOKEN_ROLE", "reader"));
    let member_of = |groups: Value| issuer.token(json!({"groups": groups}));
    assert_eq!(select(port, &member_of(json!(["other"]))).await.status, 403);

    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).to_string();
    for (token, is_admin) in [
        (member_of(json!(["dba"])), true),
        (member_of(json!(["dba", "bi"])), false),
        (STATIC.to_owned(), false),
    ] {
        let tools = post(port, &token, &list).await.text().await;
        assert_eq!(tools.contains(r#""name":"mssql_execute_write""#), is_admin);
        let bearer = format!("Authorization: Bearer {token}");
        let hello = send(port, "POST /mcp", &[&bearer, ACCEPT], &initialize())
            .await
            .event()
            .await;
        assert_eq!(hello.contains("Connection hr"), is_admin);
        if !is_admin {
            let other = json!({"query": "SELECT 1", "connection": "hr"});
            assert_eq!(
                call(port, &token, "mssql_query", other).await["code"],
                "NOT_FOUND"
            );
            let write = json!({"statement": "DELETE t WHERE a = 1"});
            assert_eq!(
                call(port, &token, "mssql_execute_write", write).await["code"],
                "QUERY_REFUSED"
            );
        }
    }
}

#[tokio::test]
async fn a_session_belongs_to_the_caller_who_opened_it() {
    let (server, issuer) = (Server::echoing(), Issuer::start());
    let port = in_process(&issuer.guarding(server.settings()));
    let [ann, bob] = ["ann", "bob"].map(|sub| {
        format!(
            "Authorization: Bearer {}",
            issuer.token(json!({"sub": sub}))
        )
    });
    let query = tool_call("mssql_query", json!({"query": "SELECT 7"}));

    let opened = send(port, "POST /mcp", &[&ann, ACCEPT], &initialize()).await;
    let session = format!("Mcp-Session-Id: {}", header(&opened, "mcp-session-id"));
    for request in ["POST /mcp", "GET /mcp", "DELETE /mcp"] {
        let body = if request == "POST /mcp" { &query } else { "" };
        assert_eq!(
            send(port, request, &[&bob, ACCEPT, &session], body)
                .await
                .status,
            404
        );
    }
    assert_eq!(
        send(port, "POST /mcp", &[&ann, ACCEPT, &session], &query)
            .await
            .status,
        200
    );

    let mut stream = send(port, "GET /sse", &[&ann], "").await;
    let message = format!("POST {}", stream.event().await);
    assert_eq!(send(port, &message, &[&bob], &query).await.status, 404);
    assert_eq!(send(port, &message, &[&ann], &query).await.status, 202);
    assert!(stream.event().await.contains("[[7]]"));
}

#[tokio::test]
async fn one_caller_cannot_starve_the_others() {
    let server = Server::start(|request| echo(request).or(Some(step(Step::Stall))));
    let issuer = Issuer::start();
    let settings = issuer.guarding(server.settings()).with("MSSQL_POOL_MAX", 4);
    let port = in_process(
        &settings
            .with("MSSQL_MAX_QUEUE", 1)
            .with("MSSQL_REQUEST_TIMEOUT", 300),
    );
    let greedy = issuer.token(json!({"sub": "greedy"}));
    let slow = tool_call("mssql_query", json!({"query": "SELECT slow"}));
    let flood: Vec<_> = (0..80)
        .map(|_| (greedy.clone(), slow.clone()))
        .map(|(token, body)| tokio::spawn(async move { post(port, &token, &body).await.status }))
        .collect();
    let refused = || flood.iter().filter(|call| call.is_finished()).count();
    eventually("the flood", || {
        refused() == 16 && server.seen().requests.len() == 2
    })
    .await;

    let reply = call(
        port,
        &issuer.token(json!({})),
        "mssql_query",
        json!({"query": "SELECT 7"}),
    )
    .await;
    assert_eq!(reply["rows"], json!([[7]]));
    assert_eq!(select(port, &greedy).await.status, 429);
}

#[tokio::test]
async fn a_caller_whose_share_is_in_use_still_gets_pages_and_keeps_its_timeout() {
    let long = table(&["text"], json!(vec![["x".repeat(900)]; 100]));
    let server = Server::start(move |request| match request.sql.as_str() {
        "SELECT long" => Some(long.clone()),
        _ => Some(step(Step::Stall)),
    });
    let issuer = Issuer::start();
    let settings = issuer.guarding(server.settings()).with("MSSQL_POOL_MAX", 2);
    let port = in_process(&settings.with("MSSQL_REQUEST_TIMEOUT", 300));
    let token = issuer.token(json!({}));
    let own = async |tool, arguments| patiently(call(port, &token, tool, arguments)).await;
    let first = own("mssql_query", json!({"query": "SELECT long"})).await;

    let meanwhile = async {
        eventually("the slow query", || server.seen().requests.len() == 2).await;
        let next = json!({"cursor": first["cursor"], "connection": "default"});
        assert!(own("mssql_next_page", next).await["rows"].is_array());
        let hasty = own("mssql_query", json!({"query": "SELECT 1", "timeout": 1})).await;
        assert_has(&hasty, json!({"code": "BUSY"}));
        assert_mentions(&hasty["error"], "Your own earlier calls");
    };
    tokio::select! {
        slow = own("mssql_query", json!({"query": "SELECT slow"})) => panic!("{slow}"),
        () = meanwhile => {}
    }
}

#[tokio::test]
async fn an_undo_does_not_wait_behind_itself() {
    let (server, issuer) = (serving(one_updated_product), Issuer::start());
    let audited = Audited::of(&server);
    let settings = issuer
        .guarding(audited.settings.clone())
        .with("MSSQL_REQUIRE_WRITE_PREVIEW", false);
    let port = in_process(&settings.with("MSSQL_POOL_MAX", 2));
    let token = issuer.token(json!({}));
    let own = async |tool, arguments| patiently(call(port, &token, tool, arguments)).await;
    let filters = json!([{"column": "ProductID", "operator": "=", "value": 1}]);
    let update = json!({"action": "update", "table_name": "Products", "set": {"Stock": 8}, "filters": filters, "confirmed": true});
    let committed = own("mssql_modify_rows", update).await;

    let undo = json!({"undo_id": committed["undo_id"], "dry_run": true});
    for preview in join_all((0..3).map(|_| own("mssql_undo", undo.clone()))).await {
        assert_has(&preview, json!({"committed": false, "rows_affected": 1}));
    }
}

#[tokio::test]
async fn each_caller_logs_in_as_themselves_and_never_as_the_application() {
    let (server, issuer) = (Server::echoing(), Issuer::start());
    let settings = issuer
        .guarding(server.settings())
        .with("MSSQL_AUTH", "on-behalf-of")
        .with("MSSQL_TENANT_ID", "tenant")
        .with("MSSQL_POOL_MIN", 0)
        .with("MCP_HTTP_TOKEN", "0123456789abcdef0123")
        .with("AZURE_AUTHORITY_HOST", &issuer.url);
    let (_child, _process, port) = start(settings).await;
    let query =
        async |token: &str| call(port, token, "mssql_query", json!({"query": "SELECT 7"})).await;
    let signed_in = |user| issuer.token(json!({"sub": user}));

    assert_mentions(&query(&signed_in("mallory")).await["error"], "AADSTS65001");
    assert_mentions(
        &query("0123456789abcdef0123").await["error"],
        "has not signed in",
    );
    let elsewhere = json!({"query": "SELECT 7", "database": "Other"});
    let reply = call(port, &signed_in("eve"), "mssql_query", elsewhere).await;
    assert_eq!(reply["rows"], json!([[7]]), "{reply}");
    for user in ["ann", "bob", "ann"] {
        assert_eq!(query(&signed_in(user)).await["rows"], json!([[7]]));
    }
    let tokens: Vec<_> = server.tokens();
    assert_eq!(tokens, ["sql-for-eve", "sql-for-ann", "sql-for-bob"]);

    let one_factor = signed_in("dan");
    assert_mentions(&query(&one_factor).await["hint"], "Conditional Access");
    let challenged = select(port, &one_factor).await;
    let claims = base64::prelude::BASE64_STANDARD.encode(r#"{"access_token":{"capolids":{}}}"#);
    assert_eq!(challenged.status, 401);
    assert!(header(&challenged, "www-authenticate").contains(&format!(r#"claims="{claims}""#)));
    let two_factors = issuer.token(json!({"sub": "dan", "amr": ["mfa"]}));
    assert_eq!(query(&two_factors).await["rows"], json!([[7]]));
}

/// The claims have the forms that each provider documents.
#[tokio::test]
async fn the_tokens_of_okta_auth0_and_keycloak_give_their_roles() {
    let (server, issuer) = (Server::echoing(), Issuer::start());
    let ours = issuer.claims(json!({}))["aud"].take();
    let file = TeamFile::of(
        "[roles.okta]\nclaim = 'groups'\nvalue = 'Analysts'\n\
         [roles.auth0]\nclaim = 'https://example.com/roles'\nvalue = 'analyst'\n\
         [roles.keycloak]\nclaim = 'realm_access.roles'\nvalue = 'analyst'\n",
    );
    let settings = issuer
        .guarding(server.settings())
        .with("MCP_OAUTH_SCOPES", "sql:use");
    let port = in_process(&file.read_by(settings));
    for (claims, scopes) in [
        (
            json!({"ver": 1, "sub": "ann@example.com", "cid": "0oa1", "scp": ["openid", "sql:use"], "groups": ["Everyone", "Analysts"]}),
            "scp",
        ),
        (
            json!({"iss": format!("{}/", issuer.url), "sub": "auth0|1", "aud": [ours, "https://example.auth0.com/userinfo"],
            "scope": "openid sql:use", "https://example.com/roles": ["analyst"]}),
            "scope",
        ),
        (
            json!({"typ": "Bearer", "aud": [ours, "account"], "nonce": "n", "scope": "profile sql:use",
            "realm_access": {"roles": ["offline_access", "analyst"]}}),
            "scope",
        ),
    ] {
        assert_eq!(
            select(port, &issuer.token(claims.clone())).await.status,
            200,
            "{claims}"
        );
        let mut without_scope = claims;
        without_scope[scopes] = "openid".into();
        assert_eq!(select(port, &issuer.token(without_scope)).await.status, 403);
    }
}
