//! The team's queries, glossary and notes.

use serde_json::json;

use crate::support::server::{Server, settings_for};
use crate::support::team::{TeamFile, load};
use crate::support::tokens::scalar;
use crate::support::writes::{counted, serving};
use crate::support::{assert_has, assert_mentions, live};

const TOP: &str = r#"
instructions = "Amounts are in EUR."
[glossary]
"active customer" = "Has ordered in the last 12 months."
[queries.top]
description = "Best customers."
sql = """
SELECT TOP (@n) 1 FROM t
WHERE c IN (@countries) AND note <> '@countries' AND d >= @since AND s = @size AND p > @price"""
parameters.n = { type = "int", default = 10, min = 1, max = 100 }
parameters.countries = { type = "nvarchar(8)", list = true }
parameters.since = { type = "date", default = 2020-01-01, min = 2000-01-01 }
parameters.size = { type = "char(1)", allowed = ["S", "L"], optional = true }
parameters.price = { type = "decimal(6,2)", default = 0, min = -1.5, max = 9.5 }
"#;

#[tokio::test]
async fn every_value_is_a_typed_parameter() {
    let (server, file) = (Server::start(|_| Some(scalar(1))), TeamFile::of(TOP));
    let mcp = file.read_by(server.settings()).start().await;
    let reply = mcp
        .call_named("top", json!({"countries": ["UK", "');--"], "n": "3"}))
        .await;
    assert_eq!(reply["rows"], json!([[1]]), "{reply}");
    let sent = server.seen().requests.pop().unwrap();
    assert!(
        sent.sql
            .contains("IN (@countries__1, @countries__2) AND note <> '@countries'")
    );
    assert!(sent.declarations.contains("@countries__2 nvarchar(8)"));
    assert!(!sent.sql.contains("');--") && sent.params.values().any(|value| value == "');--"));

    mcp.call_named("top", json!({"countries": []})).await;
    let sent = server.seen().requests.pop().unwrap();
    assert!(sent.sql.contains("IN (SELECT @countries WHERE 1 = 0)"));

    for wrong in [
        json!({}),
        json!({"countries": ["Liechtenstein"]}),
        json!({"countries": [null]}),
        json!({"countries": "UK,USA"}),
        json!({"countries": vec!["UK"; 3_000]}),
        json!({"countries": "UK", "n": 101}),
        json!({"countries": "UK", "n": 1.5}),
        json!({"countries": "UK", "since": "1999-12-31"}),
        json!({"countries": "UK", "since": "03/04/2020"}),
        json!({"countries": "UK", "size": "M"}),
        json!({"countries": "UK", "price": 10}),
        json!({"countries": "UK", "price": -1.51}),
        json!({"countries": "UK", "database": "master"}),
    ] {
        let reply = mcp.call_named("top", wrong.clone()).await;
        assert_eq!(reply["code"], "INVALID_ARGUMENT", "{wrong}");
    }
    assert!(server.seen().requests.is_empty());
}

#[tokio::test]
async fn with_only_queries_nothing_else_is_reachable() {
    let (server, file) = (Server::echoing(), TeamFile::of(TOP));
    let mcp = file
        .read_by(server.settings())
        .with("MSSQL_TOOLS", "queries")
        .spawn();
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let instructions = &mcp.request("initialize", hello).await["result"]["instructions"];
    assert_mentions(instructions, "Amounts are in EUR.\nConnection default");
    assert_mentions(instructions, "active customer: Has ordered");
    assert!(!instructions.to_string().contains("mssql_"));

    assert_eq!(mcp.tool_names().await, ["mssql_next_page", "top"]);
    assert_mentions(&mcp.query("SELECT 1").await["hint"], "MSSQL_TOOLS");
    for path in [
        "sample/TestDB/dbo/t",
        "database/TestDB/tables",
        "config/server",
    ] {
        let reply = mcp
            .request("resources/read", json!({"uri": format!("mssql://{path}")}))
            .await;
        assert_eq!(reply["error"]["data"]["code"], "NOT_FOUND");
    }
    assert_eq!(
        mcp.request("resources/list", json!({})).await["result"]["resources"],
        json!([])
    );
    for name in ["database", "table"] {
        let asked = json!({"ref": {"type": "ref/resource", "uri": "mssql://table/{database}/{schema}/{table}"}, "argument": {"name": name, "value": ""}});
        let reply = mcp.request("completion/complete", asked).await;
        assert_eq!(reply["result"]["completion"]["values"], json!([]));
    }
    assert!(server.seen().logins.is_empty());
}

#[tokio::test]
async fn validate_has_the_server_compile_each_query() {
    let server = Server::start(|request| match request.sql.contains("@countries") {
        true => Some(crate::support::tokens::error(
            207,
            "Invalid column name 'c'.",
        )),
        false if request.sql.starts_with("SET ") => Some(Default::default()),
        false => Some(crate::support::tokens::table(
            &["Microsoft SQL Server 2005 XML Showplan"],
            json!([["<a/>"]]),
        )),
    });
    let file = TeamFile::of(&format!(
        "{TOP}[queries.fine]\ndescription = 'd'\nsql = 'SELECT 2'"
    ));
    let (is_valid, report, _) = file.read_by(server.settings()).run(&["--validate"]).await;
    assert!(
        !is_valid && report.contains("ok    query       fine"),
        "{report}"
    );
    assert!(
        report.contains("query top: Invalid column name"),
        "{report}"
    );
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    let query = |rest: &str| format!("\n[queries.q]\ndescription = 'd'\n{rest}");
    let with_a = |declaration: &str| {
        query(&format!(
            "sql = 'SELECT @a'\nparameters.a = {{ {declaration} }}"
        ))
    };
    for (text, line, cause) in [
        (query("sql = '''\nSELECT 1\nDELETE t'''"), 6, "DELETE"),
        (query("sql = '''\r\nSELECT 1\r\nDELETE t'''"), 6, "DELETE"),
        (query("sqll = 'SELECT 1'"), 4, "sqll"),
        (query("sql = 'SELECT ?'"), 4, "@name"),
        (query("sql = 'SELECT @@ROWCOUNT, @a'"), 4, "uses @a,"),
        (
            query("sql = 'SELECT 1'\nconnection = 'defalt'"),
            2,
            "default",
        ),
        (
            query("sql = 'SELECT 1'\nparameters.a.type = 'int'"),
            5,
            "does not use @a",
        ),
        (with_a("type = 'nvarchar'"), 5, "needs a length"),
        (with_a("type = 'int); DROP TABLE t --'"), 5, "must be"),
        (with_a("type = 'int', default = 'x'"), 5, "does not fit int"),
        (with_a("type = 'int', default = 5, max = 4"), 5, "At most 4"),
        (with_a("type = 'char(1)', min = 'a'"), 5, "no min or max"),
        (with_a("type = 'int', min = 5, max = 1"), 5, "above its max"),
        (with_a("type = 'int', allowed = []"), 5, "allowed"),
        (
            with_a("type = 'int', list = true, optional = true"),
            5,
            "default",
        ),
        (with_a("type = 'int', list = true"), 4, "only in IN (@a)"),
        (
            "[queries.mssql_q]\ndescription = ''\nsql = ''".into(),
            1,
            "name",
        ),
        ("[glossary]\na = 'b'\nc = 1".into(), 3, "string"),
        ("[roles.r]\n\nmask_colums = ['a']".into(), 3, "mask_columns"),
        ("[roles.r]\n\naccess_mode = 'all'".into(), 3, "access_mode"),
        (
            "\n[roles.r]\nclaim = 'groups'".into(),
            2,
            "both claim and value",
        ),
        (
            "\n[roles.r]\nconnections = ['prod']".into(),
            2,
            "no connection prod",
        ),
        ("\n[roles.r]\ntools = ['query']".into(), 2, "no tool query"),
    ] {
        let message = load(&text, &settings_for(1)).unwrap_err().message;
        let is_told =
            message.contains(&format!("team.toml, line {line}")) && message.contains(cause);
        assert!(is_told, "{text}\n{message}");
    }
}

#[tokio::test]
async fn notes_and_terms_turn_up_where_they_apply() {
    let file = TeamFile::of(
        "[glossary]\nrefund = 'A row of test.Returns.'\nchurn = 'No order for a year.'\n\
         [notes]\ntest.Returns.ProductID = 'What came back.'\n'hr.Gone' = 'What came and went.'",
    );
    let server = serving(|_| counted(0));
    let mcp = file.read_by(server.settings()).start().await;
    let note = json!({"test.Returns.ProductID": "What came back."});
    let found = mcp
        .call("search_schema", json!({"pattern": "what came"}))
        .await;
    assert_eq!(
        (&found["notes"], found.get("glossary")),
        (&note, None),
        "{found}"
    );
    let found = mcp
        .call("search_schema", json!({"pattern": "Refunds by month"}))
        .await;
    assert_eq!(
        found["glossary"],
        json!({"refund": "A row of test.Returns."})
    );
}

#[tokio::test]
#[ignore = "needs an engine"]
async fn live_lists_select_the_right_rows_and_validate_finds_a_wrong_name() {
    let query = |name: &str, column: &str| {
        format!(
            "[queries.{name}]\ndescription = 'd'\nparameters.ids = {{ type = 'int', list = true }}\n\
             sql = 'SELECT {column} FROM (VALUES (1), (2), (3)) v (n) WHERE n NOT IN (@ids) ORDER BY 1'\n"
        )
    };
    let notes = "[notes]\n'test.Returns.ProductID' = 'What came back.'\n";
    let file = TeamFile::of(&(query("good", "n") + &query("bad", "nope") + notes));
    let settings = file.read_by(live::settings("TestDB").await);
    let mcp = settings.start().await;
    assert_eq!(
        mcp.call_named("good", json!({"ids": [1, 3]})).await["rows"],
        json!([[2]])
    );
    assert_eq!(
        mcp.call_named("good", json!({"ids": []})).await["rows"],
        json!([[1], [2], [3]])
    );
    let described = mcp
        .call("describe_table", json!({"table_name": "test.Returns"}))
        .await;
    assert_has(
        &described,
        json!({"notes": {"test.Returns.ProductID": "What came back."}}),
    );

    let (is_valid, report, _) = settings.run(&["--validate"]).await;
    if live::is_babelfish(&mcp).await {
        return assert!(report.contains("good was not checked"), "{report}");
    }
    assert!(
        !is_valid && report.contains("ok    query       good"),
        "{report}"
    );
    assert!(
        report.contains("line 8, query bad") && report.contains("nope"),
        "{report}"
    );
}
