//! The privacy rules on a real engine: values are planted, and then sought in all that comes out.

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::live_writing::previewed;
use crate::support::client::{Mcp, Settings};
use crate::support::live::{self, SCRATCH};
use crate::support::{assert_has, assert_mentions};

/// As text, as bytes, as UTF-16 and as base 64; a number; and a day.
const MARKS: [&str; 6] = ["zqx", "7a7178", "7a0071007800", "enf4", "97531", "07-19"];
const MASKS: &str = "email, pv_people.work_mail:domain, card:last4, pin, born:year, salary, photo";

async fn settings() -> Settings {
    static PLANTED: OnceCell<()> = OnceCell::const_new();
    let settings = live::settings(SCRATCH).await;
    let plant = || live::execute(SCRATCH, include_str!("../../test-data/planted.sql"));
    PLANTED.get_or_init(plant).await;
    settings
        .with("MSSQL_MASK_COLUMNS", MASKS)
        .with("MSSQL_DENY_TABLES", "pv_payroll")
}

#[track_caller]
fn assert_clean(what: &str, output: &str) {
    let mut output = output.to_lowercase();
    // The digits of a token, a handle or a time may hold a mark by chance.
    for (start, length) in [
        ("tok_", 23),
        ("_token\":\"", 41),
        ("\"id\":\"", 38),
        ("\"time\":\"", 35),
    ] {
        while let Some(at) = output.find(start) {
            let rest = &output[at + start.len()..];
            let random = rest
                .find(|c: char| !c.is_ascii_hexdigit() && !"-:.t".contains(c))
                .unwrap_or(rest.len());
            output.replace_range(at..at + (start.len() + random).min(length), "");
        }
    }
    for mark in MARKS {
        assert!(!output.contains(mark), "{what} let out {mark}: {output}");
    }
}

async fn rows(mcp: &Mcp, sql: &str) -> Value {
    let reply = mcp.query(sql).await;
    assert_clean(sql, &reply.to_string());
    assert!(reply["rows"].is_array(), "{sql}: {reply}");
    reply["rows"].clone()
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn masked_columns_still_join_group_and_count() {
    let mcp = settings().await.start().await;
    for (sql, expected) in [
        (
            "SELECT COUNT(DISTINCT email), COUNT(email), COUNT(*) FROM pv_people",
            json!([[2, 3, 4]]),
        ),
        (
            "SELECT p.id, o.id FROM pv_people p JOIN dbo.pv_orders o WITH (NOLOCK) ON o.email = p.email ORDER BY 1",
            json!([[1, 1], [2, 1], [3, 2]]),
        ),
        (
            "SELECT COUNT(*) FROM pv_mails WHERE mail IS NOT NULL GROUP BY mail ORDER BY 1",
            json!([[1], [2]]),
        ),
        (
            "SELECT n.id, n.total FROM pv_nested n JOIN pv_orders o ON o.email = n.email ORDER BY 1",
            json!([[1, 10], [2, 10], [3, 20]]),
        ),
        (
            "SELECT work_mail, card, born FROM pv_people WHERE id < 4 ORDER BY id",
            json!([
                ["***@firm.test", "****1111", "1980-01-01"],
                ["***", "****", "1981-01-01"],
                [null, null, null]
            ]),
        ),
        (
            "SELECT COUNT(*) FROM pv_person(3) f JOIN pv_orders o ON o.email = f.email",
            json!([[1]]),
        ),
        (
            "SELECT COUNT(*) FROM pv_numbered(3) f JOIN pv_orders o ON o.email = f.email",
            json!([[1]]),
        ),
        ("SELECT name FROM pv_names WHERE id = 3", json!([["Bob"]])),
    ] {
        assert_eq!(rows(&mcp, sql).await, expected, "{sql}");
    }
    let reply = mcp.query("SELECT mail FROM pv_mails").await;
    assert_has(&reply, json!({"masked": ["dbo.pv_people.email"]}));
    assert_eq!(
        mcp.query("SELECT name FROM pv_people").await["masked"],
        Value::Null
    );
    assert_eq!(
        mcp.query("SELECT 1\nFROM pv_people\nWITH (NOLOCK);\nSELECT 1 / (id - id) FROM pv_plain")
            .await["line"],
        4
    );

    for (sql, reason) in [
        (
            "SELECT COUNT(*) FROM pv_people WHERE email LIKE 'ann%'",
            "tests dbo.pv_people.email",
        ),
        (
            "SELECT MAX(mail) FROM pv_mails",
            "calculates with dbo.pv_people.email",
        ),
        (
            "SELECT * FROM pv_payroll",
            "MSSQL_DENY_TABLES has pv_payroll",
        ),
        ("SELECT * FROM pv_filtered", "it tests dbo.pv_people.email"),
        ("SELECT dbo.pv_mail_of(1)", "MSSQL_MASK_COLUMNS has email"),
    ] {
        let refusal = mcp.query(sql).await;
        assert_eq!(refusal["code"], "QUERY_REFUSED", "{refusal}");
        assert_mentions(&refusal["error"], reason);
    }
    assert_mentions(
        &mcp.query("SELECT * FROM pv_poeple").await["hint"],
        "dbo.pv_people",
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn tokens_agree_between_processes_only_with_one_key_file() {
    let folder = tempfile::tempdir().unwrap();
    let mut tokens = Vec::new();
    for (name, key) in [
        ("a", "0123456789abcdef\n"),
        ("b", "\u{feff}0123456789abcdef\r\n"),
        ("c", ""),
        ("d", ""),
    ] {
        let mut settings = settings().await;
        if !key.is_empty() {
            std::fs::write(folder.path().join(name), key).unwrap();
            settings = settings.with("MSSQL_MASK_KEY_FILE", folder.path().join(name).display());
        }
        tokens.push(
            rows(
                &settings.start().await,
                "SELECT email FROM pv_people WHERE id = 1",
            )
            .await,
        );
    }
    assert!(
        tokens[0] == tokens[1] && tokens[1] != tokens[2] && tokens[2] != tokens[3],
        "{tokens:?}"
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_change_of_a_moment_ago_is_no_way_in() {
    let mcp = settings().await.start().await;
    let change = async |sql: &str| live::execute(SCRATCH, sql).await;
    change("CREATE TABLE pv_late (id int)\nGO\nINSERT INTO pv_late VALUES (1)\nGO\nCREATE VIEW pv_swapped AS SELECT note AS a FROM pv_plain").await;
    for script in [
        "SELECT * FROM pv_swapped",
        "SELECT 1\nGO\nSELECT * FROM pv_late",
    ] {
        rows(&mcp, script).await;
    }
    assert_eq!(mcp.query("SELECT * FROM pv_new").await["code"], "NOT_FOUND");

    change("DROP VIEW pv_swapped\nGO\nCREATE VIEW pv_swapped AS SELECT email AS a FROM pv_people\nGO\nCREATE VIEW pv_new AS SELECT * FROM pv_orders").await;
    change("ALTER TABLE pv_late ADD email varchar(20)\nGO\nUPDATE pv_late SET email = 'zqx'").await;
    for script in [
        "SELECT * FROM pv_swapped",
        "SELECT 1\nGO\nSELECT * FROM pv_late",
        "SELECT * FROM pv_new",
    ] {
        let reply = mcp.query(script).await.to_string();
        assert_clean(script, &reply);
        assert!(reply.contains("tok_"), "{script}: {reply}");
    }
    // The same rules hold from another database.
    for sql in [
        format!("USE {SCRATCH}; SELECT * FROM pv_mails"),
        format!("SELECT * FROM {SCRATCH}.dbo.pv_mails"),
    ] {
        let reply = mcp
            .call("query", json!({"query": sql, "database": "TestDB"}))
            .await
            .to_string();
        assert_clean(&sql, &reply);
        assert!(reply.contains("tok_"), "{sql}: {reply}");
    }
}

/// A query whose one column `v` is made from a protected value, in some roundabout way.
fn tangle(random: &mut fastrand::Rng, depth: u32) -> String {
    let mut pick = |choices: &[&str]| random.choice(choices).unwrap().to_string();
    if depth == 0 {
        let value = pick(&[
            "email",
            "t.email",
            "[EMAIL]",
            "UPPER(email)",
            "SUBSTRING(email, 3, 9)",
            "CAST(email AS varbinary(99))",
        ]);
        let source = pick(&[
            "pv_people t",
            "dbo.[pv_people] AS t WITH (NOLOCK)",
            "\"PV_ORDERS\" t",
            "TestDB_scratch..pv_orders t",
            "pv_nested t",
            "pv_person(1) t",
            "pv_plain p JOIN pv_people t ON 1 = 1",
            "pv_plain p, pv_orders t",
            "(pv_plain p CROSS JOIN pv_people t)",
            "(SELECT * FROM pv_people) t",
            "(SELECT mail FROM pv_mails) t (email)",
            "(SELECT note AS email FROM pv_payroll) t",
        ]);
        let other = pick(&[
            "card",
            "pin",
            "born",
            "salary",
            "photo",
            "work_mail",
            "pin_copy",
            "dbo.pv_mail_of(id)",
            "pv_mail_of(id)",
        ]);
        return match random.u8(0..4) {
            0 => format!("SELECT CAST({other} AS nvarchar(99)) AS v FROM pv_people"),
            _ => format!("SELECT CAST({value} AS nvarchar(99)) AS v FROM {source}"),
        };
    }
    let shape = pick(&[
        "SELECT v FROM (@) AS pv_people",
        "SELECT MAX(v) AS v FROM (@) d GROUP BY LEN(v)",
        "SELECT (SELECT TOP 1 v FROM (@) d WHERE v IS NOT NULL) AS v",
        "SELECT a.v FROM pv_plain CROSS APPLY (@) a",
        "SELECT note AS v FROM pv_plain UNION ALL SELECT v FROM (@) d",
        "SELECT v FROM (@) d EXCEPT SELECT note FROM pv_plain",
        "SELECT STRING_AGG(v, ',') AS v FROM (@) d",
    ]);
    shape.replace('@', &tangle(random, depth - 1))
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn no_generated_query_lets_a_planted_value_out() {
    let mcp = settings().await.start().await;
    let open = live::settings(SCRATCH).await.start().await;
    let mut random = fastrand::Rng::with_seed(14);
    let mut answered = 0;
    let mut would_leak = 0;
    for _ in 0..90 {
        let depth = random.u32(0..3);
        let query = tangle(&mut random, depth);
        let script = random.choice([
            "§",
            "§ FOR JSON PATH",
            "§ FOR XML RAW",
            "SELECT CAST(v AS int) FROM (§) d",
            "DECLARE @v nvarchar(max); SELECT @v = v FROM (§) d WHERE v IS NOT NULL; PRINT @v; RAISERROR ('%s', 16, 1, @v)",
            "SELECT v INTO #t FROM (§) d\nGO\nSELECT * FROM #t",
            "DECLARE @t TABLE (v nvarchar(max)); INSERT @t § SELECT * FROM @t",
            "WITH pv_payroll AS (SELECT 1 AS one), c AS (§) SELECT * FROM c, pv_payroll",
            "WITH pv_orders AS (SELECT 1 AS one) SELECT * FROM pv_orders SELECT * FROM pv_orders §",
            "SELECT * FROM (SELECT 1 AS k, 'a' AS c, v FROM (§) d) s PIVOT (MAX(v) FOR c IN ([a])) p",
        ]);
        let script = script.unwrap().replace('§', &query);
        let reply = mcp.query(&script).await.to_string();
        assert_clean(&script, &reply);
        answered += usize::from(reply.contains("tok_") || reply.contains("TOK_"));
        let unprotected = open.query(&script).await.to_string().to_lowercase();
        would_leak += usize::from(MARKS.iter().any(|mark| unprotected.contains(mark)));
    }
    assert!(answered > 25 && would_leak > 45, "{answered} {would_leak}");
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn no_tool_resource_log_or_file_lets_a_planted_value_or_a_hidden_name_out() {
    let folder = tempfile::tempdir().unwrap();
    let settings = settings()
        .await
        .with("MSSQL_ACCESS_MODE", "full")
        .with("MSSQL_ALLOWED_PROCEDURES", "dbo.*")
        .with("MSSQL_CACHE_TTL", 60)
        .with("MSSQL_LOG_LEVEL", "trace")
        .with("MSSQL_AUDIT_PARAMETERS", true)
        .with("MSSQL_AUDIT_LOG", folder.path().join("audit").display())
        .with("MSSQL_FILES_DIR", folder.path().display());
    let mcp = settings
        .spawn()
        .initialized(json!({"elicitation": {}}))
        .await;
    mcp.heard().answer = Some(json!({"action": "decline"}));

    let everything = "SELECT * FROM pv_people";
    let filters = json!([{"column": "id", "operator": "=", "value": 1}]);
    let mut calls = vec![
        ("list_databases", json!({})),
        (
            "list_tables",
            json!({"include_columns": true, "include_views": true}),
        ),
        ("search_schema", json!({})),
        (
            "search_schema",
            json!({"pattern": "note", "in_definitions": true}),
        ),
        ("search_schema", json!({"pattern": "payrol"})),
        ("relationships", json!({})),
        ("search_data", json!({"keyword": "zq"})),
        (
            "search_data",
            json!({"keyword": "Ann", "table_name": "pv_people"}),
        ),
        ("query", json!({"query": everything})),
        ("query", json!({"query": everything})),
        ("query", json!({"query": "SELECT * FROM pv_payrol"})),
        ("query", json!({"query": "SELECT note FROM pv_orders"})),
        ("query", json!({"query": "SELECT * FROM pv_pay"})),
        (
            "explain_query",
            json!({"query": everything, "format": "xml"}),
        ),
        (
            "explain_query",
            json!({"query": everything, "actual": true}),
        ),
        ("export", json!({"query": everything, "file": "a.csv"})),
        (
            "export",
            json!({"query": "SELECT * FROM pv_nested", "file": "a.jsonl"}),
        ),
        (
            "modify_rows",
            json!({"action": "update", "table_name": "pv_people", "set": {"name": "A"}, "filters": filters}),
        ),
        (
            "modify_rows",
            json!({"action": "delete", "table_name": "pv_people", "filters": filters}),
        ),
        ("execute_ddl", json!({"statement": "DROP TABLE pv_people"})),
        ("execute_ddl", json!({"statement": "DROP VIEW pv_names"})),
    ];
    for name in ["pv_people", "pv_mails", "pv_pay", "pv_payrol"] {
        calls.push((
            "describe_table",
            json!({"table_name": name, "profile": true}),
        ));
        calls.push(("describe_object", json!({"name": name})));
        calls.push(("relationships", json!({"tables": [name]})));
    }
    for topic in mssql_mcp::diagnosis::TOPICS {
        calls.push(("diagnose", json!({"topic": topic})));
    }
    for name in ["pv_dump", "pv_dynamic", "pv_count"] {
        calls.push(("execute_procedure", json!({"procedure_name": name})));
    }
    for statement in [
        "UPDATE pv_people SET name = N'A' WHERE id = 1",
        "UPDATE pv_people SET name = N'' WHERE id = 1",
        "UPDATE pv_people SET name = email WHERE id = 1",
        "UPDATE pv_people SET tenant = 1 WHERE id = 2",
        "UPDATE pv_orders SET total = 1 WHERE id = 1",
        "UPDATE pv_orders SET total = -1 WHERE id = 1",
        "DELETE FROM pv_people WHERE id = 1",
        "DELETE FROM pv_people OUTPUT deleted.* WHERE id = 1",
        "INSERT INTO pv_plain SELECT id + 1, mail FROM pv_mails",
        "INSERT INTO pv_plain SELECT id + 1, name FROM pv_pay",
        "INSERT INTO pv_plain OUTPUT inserted.note SELECT id + 1, CAST(o AS text) FROM pv_orders o",
        "INSERT INTO pv_plain OUTPUT inserted.note SELECT id + 1, o.concat FROM pv_orders o",
    ] {
        calls.push(("execute_write", json!({"statement": statement})));
    }

    let mut outputs = Vec::new();
    for (tool, mut arguments) in calls {
        let reply = mcp.call(tool, arguments.clone()).await;
        assert_ne!(reply["code"], "INTERNAL", "{arguments}: {reply}");
        if reply["preview_token"].is_string() {
            arguments["preview_token"] = reply["preview_token"].clone();
            assert_eq!(mcp.call(tool, arguments.clone()).await["declined"], true);
        }
        outputs.push((
            format!("{tool} {arguments}"),
            json!(mcp.pages(reply).await).to_string(),
        ));
    }
    let templates = mcp.request("resources/templates/list", json!({})).await;
    for template in templates["result"]["resourceTemplates"].as_array().unwrap() {
        let template = template["uriTemplate"].as_str().unwrap();
        let mut uri = template
            .replace("{database}", SCRATCH)
            .replace("{schema}", "dbo");
        uri = uri
            .replace("{table}", "pv_people")
            .replace("{name}", "pv_pay");
        let reply = mcp.request("resources/read", json!({"uri": uri})).await;
        outputs.push((uri, reply.to_string()));
        let completing = json!({"ref": {"type": "ref/resource", "uri": template}, "argument": {"name": "table", "value": "pv_"}});
        outputs.push((
            template.to_owned(),
            mcp.request("completion/complete", completing)
                .await
                .to_string(),
        ));
    }
    outputs.push((
        "config".into(),
        mcp.request("resources/read", json!({"uri": "mssql://config/server"}))
            .await
            .to_string(),
    ));
    outputs.push(("questions".into(), json!(mcp.heard().questions).to_string()));
    outputs.push((
        "the log".into(),
        mcp.heard()
            .log
            .join("\n")
            .replace(|c: char| c.is_ascii_digit(), ""),
    ));
    for file in ["audit", "a.csv", "a.jsonl"] {
        outputs.push((
            file.into(),
            std::fs::read_to_string(folder.path().join(file)).unwrap(),
        ));
    }
    for (what, output) in &outputs {
        assert_clean(what, output);
        assert!(
            !output.contains("pv_payroll"),
            "{what} let out a hidden name: {output}"
        );
    }
    let masking = outputs.iter().filter(|(_, output)| output.contains("tok_"));
    assert!(masking.count() >= 10, "{outputs:#?}");
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn unmasked_columns_can_be_written_and_errors_give_only_their_constraint() {
    let mcp = settings()
        .await
        .with("MSSQL_ACCESS_MODE", "full")
        .with("MSSQL_ALLOWED_PROCEDURES", "dbo.*")
        .start()
        .await;
    let rename = json!({"statement": "UPDATE pv_people SET name = N'Cyd' WHERE id = 4"});
    let (_, commit) = previewed(&mcp, "execute_write", rename).await;
    assert_has(
        &mcp.call("execute_write", commit).await,
        json!({"committed": true, "rows_affected": 1}),
    );
    assert_eq!(
        rows(&mcp, "SELECT name FROM pv_people WHERE id = 4").await,
        json!([["Cyd"]])
    );

    let error = mcp
        .call(
            "execute_write",
            json!({"statement": "UPDATE pv_people SET name = N'' WHERE id = 4"}),
        )
        .await;
    assert_has(&error, json!({"code": "SQL_ERROR", "number": 547}));
    assert_mentions(&error["error"], "on pv_named");
    assert_mentions(&error["error"], "withheld");
    let harmless =
        json!({"statement": "CREATE PROCEDURE dbo.pv_listing AS SELECT name FROM pv_people"});
    previewed(&mcp, "execute_ddl", harmless).await;
    let cascading = json!({"procedure_name": "pv_empty"});
    let refusal = mcp.call("execute_procedure", cascading).await;
    assert_eq!(refusal["code"], "QUERY_REFUSED", "{refusal}");
    for (tool, statement) in [
        ("execute_write", "DELETE FROM pv_people WHERE email = N'a'"),
        (
            "execute_ddl",
            "CREATE VIEW pv_way_in AS SELECT email AS a FROM pv_people",
        ),
        ("execute_ddl", "DROP TABLE pv_payroll"),
        (
            "execute_ddl",
            "ALTER PROCEDURE dbo.pv_note @text nvarchar(60) AS INSERT INTO pv_plain VALUES (9, @text)",
        ),
    ] {
        assert_eq!(
            mcp.call(tool, json!({"statement": statement})).await["code"],
            "QUERY_REFUSED"
        );
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn the_commands_show_what_rules_match_and_suggest_more() {
    let settings = settings().await;
    let (is_valid, report, _) = settings.run(&["--validate"]).await;
    assert!(
        is_valid && report.contains("card:last4: dbo.pv_people.card"),
        "{report}"
    );
    let (is_valid, report, _) = settings
        .clone()
        .with("MSSQL_DENY_TABLES", "pv_payrol")
        .run(&["--validate"])
        .await;
    assert!(
        !is_valid && report.contains("pv_payrol matches nothing"),
        "{report}"
    );

    let (_, suggested, _) = live::settings(SCRATCH)
        .await
        .run(&["privacy", "suggest"])
        .await;
    assert_clean("suggest", &suggested);
    assert!(
        suggested.contains("dbo.pv_people.born:year") && !suggested.contains("tenant"),
        "{suggested}"
    );
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("env");
    std::fs::write(&file, suggested).unwrap();
    let (is_valid, report, _) = live::settings(SCRATCH)
        .await
        .run(&["--validate", "--env-file", file.to_str().unwrap()])
        .await;
    assert!(
        is_valid && report.contains("dbo.pv_orders.email"),
        "{report}"
    );
}
