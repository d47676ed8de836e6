//! `setup`, from each kind of saved connection to a client's file. The samples are in the programs' forms, with our values.

use serde_json::{Value, json};

use crate::support::client::Settings;
use crate::support::keyring::User;
use crate::support::server::{Server, echo};
use crate::support::tls::ca_file;
use crate::support::tokens::{error, table};
use crate::support::wire::utf16;
use crate::support::{assert_has, repository};

const OWN_FILE: &str = "settings/mssql-mcp/settings.toml";
const SSMS: &str = "settings/Microsoft/SQL Server Management Studio";

/// Each sample, where its program keeps it, and what `--list` says of it.
fn samples() -> [(&'static str, String, &'static str); 8] {
    [
        (
            "RegSrvr.xml",
            format!("{SSMS}/RegSrvr17.xml"),
            "Registered: HOST / Shop as reader  (SSMS)",
        ),
        (
            "UserSettings.xml",
            format!("{SSMS}/20.0/UserSettings.xml"),
            "HOST / Recent as reader by sql  (SSMS)",
        ),
        (
            "vscode.json",
            "settings/Code/User/settings.json".into(),
            "Editor: HOST / Code as reader by sql  (VS Code)",
        ),
        (
            "ads.json",
            "settings/azuredatastudio/User/settings.json".into(),
            "Studio: HOST / Ads as reader by sql  (Azure Data Studio)",
        ),
        (
            "dbeaver.json",
            "settings/DBeaverData/workspace6/General/.dbeaver/data-sources.json".into(),
            "Beaver: HOST / Dam as reader by sql  (DBeaver)",
        ),
        (
            "dataSources.xml",
            ".idea/dataSources.xml".into(),
            "Grip: HOST / Idea as reader  (DataGrip, in this folder)",
        ),
        (
            "appsettings.json",
            "appsettings.json".into(),
            "Default: HOST / App as reader  (appsettings.json)",
        ),
        (
            "web.config",
            "web.config".into(),
            "Main: HOST / Web as reader  (web.config)",
        ),
    ]
}

fn sample(name: &str, port: u16) -> String {
    let text = std::fs::read_to_string(repository(&format!("test-data/saved-connections/{name}")));
    text.unwrap().replace("14330", &port.to_string())
}

fn server() -> Server {
    let server = Server::start(|request| {
        let columns = match request.sql.contains("COUNT") {
            true => ["tables", "writable"],
            false => ["sysadmin", "definitions"],
        };
        echo(request).or_else(|| Some(table(&columns, json!([[4, 0]]))))
    });
    server
        .on_login(|login| (login.password != "typed;'\" ").then(|| error(18_456, "Login failed.")));
    server
}

async fn set_up(user: &User, arguments: &[&str]) -> (bool, String) {
    let usual = ["setup", "--password-stdin", "--masks", "no"];
    user.types(
        "typed;'\" \n",
        Settings::default(),
        &[&usual, arguments].concat(),
    )
    .await
}

async fn assert_query_works(user: &User, arguments: &[&str]) {
    let query = ["call", "mssql_query", r#"{"query": "SELECT 2"}"#];
    let (_, reply) = user
        .types("", Settings::default(), &[arguments, &query].concat())
        .await;
    assert!(reply.contains(r#""rows":[[2]]"#), "{reply}");
}

#[tokio::test]
async fn each_kind_of_saved_connection_leads_to_a_client_that_works() {
    let server = server();
    for (name, place, listed) in samples() {
        let user = User::without_store();
        user.save(
            ".idea/dataSources.local.xml",
            sample("dataSources.local.xml", 0),
        );
        let from = ["--from", name];
        let from = if place == name { &from[..] } else { &[] };
        let listed = listed.replace("HOST", &format!("127.0.0.1,{}", server.port));
        let text = sample(name, server.port);
        for saved in [
            utf16(&format!("\u{feff}{}", text.replace('\n', "\r\n"))),
            text.into_bytes(),
        ] {
            user.save(&place, saved);
            let (_, list) = user
                .types(
                    "",
                    Settings::default(),
                    &[&["setup", "--list"], from].concat(),
                )
                .await;
            let list = list.replace("127.0.0.1:", "127.0.0.1,");
            assert_eq!(
                list.lines().next(),
                Some(&*format!("  1  {listed}")),
                "{list}"
            );
            assert!(
                !list.contains("saved-secret") && !list.contains("foreign"),
                "{list}"
            );
        }

        let answers = [
            "--saved",
            "1",
            "--ca-file",
            &ca_file(),
            "--password-in-file",
            "--client",
            "cursor",
        ];
        let (succeeded, printed) = set_up(&user, &[from, &answers].concat()).await;
        assert!(succeeded && !printed.contains("typed"), "{printed}");
        assert!(
            !user.read(OWN_FILE).contains("typed") && !user.read(OWN_FILE).contains("saved-secret")
        );
        let client: Value = serde_json::from_str(&user.read(".cursor/mcp.json")).unwrap();
        let arguments: Vec<String> =
            serde_json::from_value(client["mcpServers"]["mssql"]["args"].clone()).unwrap();
        assert_query_works(&user, &Vec::from_iter(arguments.iter().map(String::as_str))).await;
    }
}

#[tokio::test]
async fn other_logins_are_listed_as_what_they_are() {
    let user = User::without_store();
    for (name, place, _) in samples() {
        user.save(&place, sample(name, 14_330));
    }
    let (_, list) = user
        .types("", Settings::default(), &["setup", "--list"])
        .await;
    for line in [
        r"db1\SALES by windows  (SSMS)",
        "Cloud: shop.database.windows.net / Shop as ada@example.com by interactive  (VS Code)",
        r"Tunnelled: db2\HR / People through ssh://jump.example.com:22 by windows  (DBeaver)",
    ] {
        assert!(list.contains(line), "{line} in {list}");
    }
}

#[tokio::test]
async fn nothing_is_written_unless_the_connection_works_and_nothing_of_the_users_is_lost() {
    let (server, user) = (server(), User::without_store());
    let host = format!("127.0.0.1,{}", server.port);
    let answers = ["--host", &host, "--user", "reader", "--password-in-file"];
    let with = async |more: &[&str]| set_up(&user, &[&answers, more].concat()).await;

    let (succeeded, printed) = with(&[]).await;
    assert!(
        !succeeded && printed.contains("--trust-certificate"),
        "{printed}"
    );
    let mistyped = [
        &["setup", "--password-stdin", "--trust-certificate"],
        &answers[..],
    ]
    .concat();
    assert!(
        !user
            .types("mistyped", Settings::default(), &mistyped)
            .await
            .0
    );
    assert!(!user.has_on_disk("reader") && !user.has_on_disk("mistyped"));

    let theirs = "{\r\n  // Mine.\r\n  \"servers\": {\r\n    \"mssql\": {\"command\": \"other\"},\r\n  },\r\n}\r\n";
    user.save("settings/Code/User/mcp.json", theirs);
    user.save(
        ".codex/config.toml",
        "# Mine.\nmodel = 'm'\n[mcp_servers.mssql]\ncommand = 'other'\n",
    );
    for (database, client) in [
        ("A", "vscode"),
        ("B", "codex"),
        ("A", "vscode"),
        ("A", "codex"),
    ] {
        let (succeeded, printed) = with(&[
            "--trust-certificate",
            "--database",
            database,
            "--client",
            client,
        ])
        .await;
        assert!(succeeded, "{printed}");
        if database == "B" {
            user.save(
                OWN_FILE,
                user.read(OWN_FILE)
                    .replace("[connections.a]", "# Mine.\n[connections.a]\npool_max = 3"),
            );
        }
    }
    let vscode = user.read("settings/Code/User/mcp.json");
    assert!(vscode.starts_with(&theirs[..theirs.len() - 11]), "{vscode}");
    assert_eq!(vscode.matches("\"mssql-").count(), 1, "{vscode}");
    let codex = user.read(".codex/config.toml");
    let servers = json!(codex.parse::<toml::Table>().unwrap())["mcp_servers"].take();
    assert!(codex.starts_with("# Mine.\nmodel = 'm'") && servers.as_object().unwrap().len() == 2);
    assert_eq!(
        (&servers["mssql"]["command"], &servers["mssql-2"]["args"][0]),
        (&json!("other"), &json!("--config"))
    );
    let own = user.read(OWN_FILE);
    assert!(own.contains("# Mine."), "{own}");
    let connections =
        json!({"a": {"pool_max": 3, "default": true}, "b": {"database": "B", "default": null}});
    assert_has(
        &json!(own.parse::<toml::Table>().unwrap())["connections"],
        connections,
    );
    assert_query_works(&user, &[]).await;

    user.save(".cursor/mcp.json", "{\"mcpServers\": {");
    let (succeeded, printed) = with(&[
        "--trust-certificate",
        "--database",
        "A",
        "--client",
        "cursor",
    ])
    .await;
    assert!(!succeeded && printed.contains("not JSON"), "{printed}");
    assert_eq!(user.read(".cursor/mcp.json"), "{\"mcpServers\": {");
}

#[tokio::test]
async fn a_restricted_connection_gets_no_twin_and_one_behind_a_proxy_is_another() {
    let (server, user) = (server(), User::without_store());
    let port = server.port;
    let host = format!("127.0.0.1,{port}");
    let answers = [
        "--host",
        &host,
        "--database",
        "SHOP",
        "--user",
        "reader",
        "--password-in-file",
        "--trust-certificate",
    ];
    let earlier = format!(
        "[connections.old]\nserver = '127.0.0.1'\nport = {port}\ndatabase = 'shop'\nusername = 'u'\npassword = 'p'\n"
    );
    for (more, expected) in [
        (
            "access_mode = 'readonly'",
            json!({"old": {"access_mode": "readonly", "user": "reader", "password": null}, "shop": null}),
        ),
        (
            "proxy = 'ssh://jump'",
            json!({"old": {"password": "p", "default": true}, "shop": {"proxy": null, "default": null}}),
        ),
    ] {
        user.save(OWN_FILE, format!("{earlier}{more}\n"));
        let (succeeded, printed) = set_up(&user, &answers).await;
        assert!(succeeded, "{printed}");
        assert_has(
            &json!(user.read(OWN_FILE).parse::<toml::Table>().unwrap())["connections"],
            expected,
        );
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn with_no_credential_store_it_says_so_and_offers_a_file() {
    use std::os::unix::fs::PermissionsExt;
    let (server, user) = (server(), User::without_store());
    let host = format!("127.0.0.1,{}", server.port);
    let answers = [
        "--host",
        &host,
        "--database",
        "A",
        "--user",
        "reader",
        "--trust-certificate",
    ];
    let (succeeded, printed) = set_up(&user, &answers).await;
    assert!(
        !succeeded
            && printed.contains("credential store")
            && printed.contains("--password-in-file"),
        "{printed}"
    );
    assert!(
        set_up(&user, &[&answers[..], &["--password-in-file"]].concat())
            .await
            .0
    );
    let file = user
        .path(&format!(
            "settings/mssql-mcp/reader-127-0-0-1-{}-a.password",
            server.port
        ))
        .metadata()
        .unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
#[ignore = "needs a credential store"]
async fn the_password_goes_into_the_keyring() {
    let (server, user) = (server(), User::with_store().await);
    let host = format!("127.0.0.1,{}", server.port);
    let (succeeded, printed) = set_up(
        &user,
        &["--host", &host, "--user", "reader", "--trust-certificate"],
    )
    .await;
    assert!(succeeded && !user.has_on_disk("typed"), "{printed}");
    assert_query_works(&user, &[]).await;
}

#[tokio::test]
async fn client_config_prints_the_connection_that_is_set_but_no_secret_and_never_a_part() {
    let settings = Settings::default()
        .with(
            "MSSQL_CONNECTION_STRING",
            "Server=db1;Database=Shop;User Id=reader;Password=hunter2",
        )
        .with("MSSQL_MASK_COLUMNS", "*.email")
        .with("MSSQL_SA_PASSWORD", "hunter3");
    let printed = async |settings: Settings| {
        let (_, snippet, told) = settings.run(&["client-config", "cursor"]).await;
        assert!(!snippet.contains("hunter") && !told.contains("hunter"));
        (
            serde_json::from_str::<Value>(&snippet).unwrap()["mcpServers"]["mssql"]["env"].take(),
            told,
        )
    };
    let expected = json!({"MSSQL_DATABASE": "Shop", "MSSQL_HOST": "db1", "MSSQL_MASK_COLUMNS": "*.email",
        "MSSQL_USER": "reader", "MSSQL_PASSWORD_FILE": "/path/to/password.txt"});
    assert_eq!(printed(settings.clone()).await.0, expected);
    for (name, value) in [
        ("MSSQL_PROXY", "socks5://me:hunter4@proxy:1080"),
        ("MSSQL_MASK_KEY", "hunter5-hunter5-hunter5-hunter5-5"),
    ] {
        let (example, told) = printed(settings.clone().with(name, value)).await;
        assert!(
            example["MSSQL_HOST"] != "db1" && told.contains("--env-file"),
            "{told}"
        );
    }
}

#[tokio::test]
async fn setting_up_again_keeps_the_ca_file() {
    let (server, user) = (server(), User::without_store());
    let host = format!("127.0.0.1,{}", server.port);
    let answers = ["--host", &host, "--user", "reader", "--password-in-file"];
    for more in [
        &["--trust-certificate"][..],
        &["--ca-file", &ca_file()],
        &[],
    ] {
        let (succeeded, printed) = set_up(&user, &[&answers, more].concat()).await;
        assert!(succeeded, "{printed}");
    }
    let own = user.read(OWN_FILE);
    assert!(own.contains("ca_file") && !own.contains("trust"), "{own}");
}
