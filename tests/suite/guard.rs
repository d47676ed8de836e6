//! The guard's rules, as data and as seeded properties.

use mssql_mcp::error::{Code, Error};
use mssql_mcp::guard::{Reach, Read, Reason, Refusal, Script};
use mssql_mcp::tsql::Place;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::Value;

fn check_corpus(lines: &str) {
    let mut wrong = Vec::new();
    for line in lines.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let verdict = Read::check(case["sql"].as_str().unwrap(), None);
        if verdict.is_ok() != (case["expect"] == "accept") {
            wrong.push(format!("{line}\n  -> {:?}", verdict.err()));
        }
    }
    assert!(lines.lines().count() > 100);
    assert!(
        wrong.is_empty(),
        "{} wrong:\n{}",
        wrong.len(),
        wrong.join("\n")
    );
}

fn sent(read: &Read) -> String {
    let batches = read.parts().iter().flat_map(|part| part.batches());
    batches
        .map(|batch| batch.sql.as_str())
        .collect::<Vec<_>>()
        .join("GO")
}

#[track_caller]
pub fn check<T>(guard: impl Fn(&str) -> Result<T, Refusal>, accepted: &[&str], refused: &[&str]) {
    for sql in accepted {
        assert_eq!(guard(sql).err(), None, "{sql}");
    }
    for sql in refused {
        assert_eq!(
            guard(sql).err().map(|refusal| Error::from(refusal).code),
            Some(Code::QueryRefused),
            "{sql}"
        );
    }
}

#[test]
fn model_labelled_cases() {
    check_corpus(include_str!("../../test-data/guard-cases.jsonl"));
}

#[test]
#[ignore = "needs MSSQL_TEST_GUARD_CORPUS, a file in the format of test-data/guard-cases.jsonl"]
fn outside_corpus() {
    check_corpus(
        &std::fs::read_to_string(std::env::var("MSSQL_TEST_GUARD_CORPUS").unwrap()).unwrap(),
    );
}

#[test]
fn reads_are_judged_by_context() {
    check(
        |sql| Read::check(sql, None),
        &[
            "SET NOCOUNT ON SET STATISTICS IO, TIME ON; SET DATEFORMAT dmy SELECT 1",
            "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SELECT 1",
            "SELECT MAX(updlock) FROM t JOIN s ON (xlock = 1) WHERE (tablock = 1) ORDER BY \
             (updlock)",
            "SELECT a,\ngo\nFROM t",
            "SELECT receive * 2, throw x FROM receive r JOIN send ON conversation = 1",
            "SELECT n.x.value('.', 'int') FROM dbo.t CROSS APPLY dbo.t.doc.nodes('/a') n(x)",
            "SELECT {fn TRUNCATE(1.5, 0)}, JSON_OBJECT('a':1)",
            "SELECT a FROM t WHERE a IS DISTINCT FROM db.dbo.t.a",
            "SELECT 订单update FROM t -- note\r\n",
            "DECLARE @t TABLE (a int); SELECT load, dump FROM @t",
        ],
        &[
            "SELECT 1e--1 DELETE t",
            "SELECT $ --1 DELETE t",
            "SELECT 0xDELETE FROM t",
            "SELECT $DELETE FROM t",
            "SELECT 1 x\u{301}DELETE t",
            "SELECT 1 ＤＥＬＥＴＥ t",
            "SELECT 1\u{0}",
            "SET NOCOUNT, NOEXEC ON",
            "SET STATISTICS XML ON; SELECT 1",
            "SET NOCOUNT ON RECEIVE * FROM q",
            "SELECT * FROM (Linked.db.dbo.t JOIN s ON 1 = 1)",
            "SELECT * FROM t JOIN s ON 1 = 1, Linked.db.dbo.t",
            "SELECT * FROM t FOR SYSTEM_TIME ALL, Linked.db.dbo.t",
            "SELECT * FROM {oj Linked.db.dbo.t LEFT JOIN s ON 1 = 1}",
            "SELECT * FROM Linked.db.dbo.nodes (NOLOCK)",
            "SELECT * FROM t JOIN s ON 1 = 1 JOIN u (TABLOCKX) ON 1 = 1",
            "SELECT AI_GENERATE_EMBEDDINGS(secret USE MODEL m) FROM t",
            "SELECT `a` FROM t",
        ],
    );
}

#[test]
fn text_that_microsofts_lexer_splits_differently_is_refused() {
    check(
        |sql| Read::check(sql, None),
        &[
            "SELECT 1 -- (* a comment *)--",
            "SELECT COUNT(*)-- a comment\nFROM t",
            "SELECT '--(*', '$(name)' /* --(* */ -- $(name)",
            "SELECT dbo.in$(1)",
        ],
        &[
            "SELECT 1 --(* vendor(microsoft),product(odbc) fn PI() *)-- COMMIT",
            "SELECT 1 --(* COMMIT",
            "SELECT $(a') COMMIT --')",
            "SELECT $(a--) COMMIT\n)",
        ],
    );
    check(
        |sql| Script::check(sql, Reach::Rows, None),
        &[],
        &["DELETE t WHERE a = 1 --(* COMMIT"],
    );
    check(
        |sql| Script::check(sql, Reach::Schema, None),
        &[],
        &["DROP TABLE t --(* COMMIT"],
    );
}

#[test]
fn a_binary_value_may_be_continued_and_may_end_in_any_digits() {
    check(
        |sql| Read::check(sql, None),
        &[
            "SELECT 0xabc\\\ndef AS a",
            "SELECT 0x\\\r\nab\\\r\ncd",
            "SELECT 0x1ADD, 0xDBCC",
        ],
        &[
            "SELECT 0xab\\\nDELETE t",
            "SELECT 0xDE\\\nLETE t",
            "SELECT 0xab\\\nDBCC CHECKDB",
            "SELECT 0xab\\\n DELETE t",
            "SELECT 0xab\\\rcd",
            "SELECT 0xab\\ \ncd",
            "SELECT 1\\\n2",
        ],
    );
}

#[test]
fn a_lock_hints_word_may_be_a_name() {
    let as_name = [
        "SELECT * FROM (SELECT 1) AS d (WORD)",
        "SELECT * FROM t JOIN (VALUES (1, 2)) v (a, WORD) ON 1 = 1",
        "SELECT * FROM dbo.f(1) AS d (WORD)",
        "SELECT * FROM t CROSS APPLY f(t.WORD) d (WORD)",
        "SELECT * FROM @doc.nodes('/a') n (WORD)",
        "SELECT * FROM OPENJSON(@j) WITH (WORD bit '$.a')",
        "SELECT * FROM t PIVOT (MAX(a) FOR WORD IN (b)) p",
        "SELECT * FROM t UNPIVOT (WORD FOR a IN (b)) p",
        "SELECT SUM(a) OVER w FROM t WINDOW w AS (ORDER BY WORD)",
        "SELECT * FROM t WITH (INDEX = WORD)",
        "SELECT * FROM t AS WORD OPTION (TABLE HINT (WORD, NOLOCK))",
        "WITH c (WORD) AS (SELECT 1) SELECT * FROM c",
    ];
    let as_hint = [
        "SELECT * FROM dbo.t (WORD)",
        "SELECT * FROM t AS x (WORD)",
        "SELECT * FROM t (0, WORD)",
        "SELECT * FROM t (NOLOCK) x (WORD)",
        "SELECT * FROM t (NOLOCK) WITH (WORD)",
        "SELECT * FROM t WITH (INDEX = i WORD)",
        "SELECT * FROM (SELECT 1) d (a), t x (WORD)",
        "SELECT * FROM (SELECT * FROM t x (WORD)) d",
        "SELECT * FROM OPENJSON(@j) j JOIN t WITH (WORD) ON 1 = 1",
        "SELECT * FROM t FOR SYSTEM_TIME CONTAINED IN (@a, @b) x (WORD)",
        "SELECT * FROM t x TABLESAMPLE (1 PERCENT) REPEATABLE (1) (WORD)",
        "SELECT * FROM t OPTION (TABLE HINT (t, WORD))",
    ];
    for word in [
        "Serializable",
        "RepeatableRead",
        "updlock",
        "xlock",
        "tablock",
        "tablockx",
        "[HoldLock]",
    ] {
        check(
            |sql| Read::check(&sql.replace("WORD", word), None),
            &as_name,
            &as_hint,
        );
    }
}

#[test]
fn add_passes_where_it_starts_no_statement() {
    check(
        |sql| Script::check(sql, Reach::Schema, None),
        &[
            "CREATE SELECTIVE XML INDEX i ON t (doc) FOR (p = '/a')",
            "ALTER INDEX i ON t FOR (ADD p = '/a' AS XQUERY 'node()', REMOVE q, ADD r = '/b' AS \
             SQL int)",
            "ALTER INDEX i ON t WITH XMLNAMESPACES ('urn:a' AS n) FOR (ADD p = '/n:a')",
            "ALTER TABLE t ADD signature varbinary(64)",
            "ALTER TABLE t ADD counter int",
            "CREATE PROC p AS ALTER TABLE t ADD sensitivity int",
        ],
        &[
            "ALTER INDEX i ON t FOR (REMOVE q) ADD SIGNATURE TO p BY CERTIFICATE c",
            "ALTER INDEX i ON t FOR (ADD p = '/a') DROP USER u",
            "CREATE PROC p AS ADD SIGNATURE TO q BY CERTIFICATE c",
            "CREATE PROC p AS ADD COUNTER SIGNATURE TO q BY CERTIFICATE c",
            "CREATE PROC p AS ADD SENSITIVITY CLASSIFICATION TO t.a WITH (LABEL = 'x')",
        ],
    );
}

#[test]
fn the_allowlist_binds_three_part_names() {
    let allowed = ["Shop".to_owned()];
    check(
        |sql| Read::check(sql, Some(&allowed)),
        &[
            "SELECT dbo.t.a, t.doc.value('.', 'int') FROM SHOP.dbo.t",
            "SELECT [shop].dbo.f(1) FROM shop..t",
        ],
        &[
            "SELECT * FROM Payroll.dbo.t",
            "SELECT * FROM t, [Payroll] . . t",
            "SELECT * FROM .Payroll.dbo.t",
            "SELECT Payroll.hr.GetSalary(1)",
            "SELECT Payroll.dbo.value(1)",
            "SELECT (SELECT TOP 1 a FROM Payroll.dbo.t)",
            "SELECT * FROM t OUTER APPLY Payroll.dbo.f(1) x",
            "SELECT * FROM CHANGETABLE(CHANGES Payroll.dbo.t, 0) c",
            "SELECT * FROM CONTAINSTABLE(Payroll.dbo.t, *, 'x') c",
        ],
    );
    check(
        |sql| Script::check(sql, Reach::Rows, Some(&allowed)),
        &["INSERT Shop.dbo.t SELECT * FROM shop.dbo.s"],
        &[
            "INSERT Payroll.dbo.t VALUES (1)",
            "MERGE t USING Payroll.dbo.s ON 1 = 1 WHEN MATCHED THEN DELETE;",
        ],
    );
    check(
        |sql| Script::check(sql, Reach::Schema, Some(&allowed)),
        &["DROP TABLE Shop.dbo.t"],
        &[
            "DROP TABLE t, Payroll.dbo.t",
            "CREATE VIEW v AS SELECT * FROM Payroll..t",
            "CREATE PROC p AS UPDATE Payroll..t SET a = 1",
        ],
    );
}

#[test]
fn a_refusal_names_the_word_and_its_place() {
    let refusal = Read::check("SELECT 'é', ?\n  FROM t /* é */ delete t", None).unwrap_err();
    let expected = Refusal::At {
        found: "`delete`".to_owned(),
        place: Place {
            line: 2,
            column: 18,
        },
        reason: Reason::ChangesRows,
    };
    assert_eq!(refusal, expected);
    let error = Error::from(refusal);
    assert_eq!(error.message, "`delete` at line 2, column 18 is refused.");
    assert_eq!(error.line, Some(2));
}

#[test]
fn the_text_sent_has_numbered_placeholders_and_plain_spaces() {
    let read = Read::check("\u{feff}SELECT\u{a0}'?\u{a0}',?/*?*/,?a", None).unwrap();
    assert_eq!(sent(&read), " SELECT '?\u{a0}', @p1 /*?*/, @p2 a");
    assert_eq!(read.placeholders(), 2);
}

#[test]
fn limits_of_size_and_nesting() {
    let nested = |depth: u16| {
        format!(
            "SELECT {}1{}",
            "(".repeat(depth.into()),
            ")".repeat(depth.into())
        )
    };
    let long = |bytes: usize| format!("SELECT 1{}", "+1".repeat((bytes - 8) / 2));
    let backtracking = [
        format!("SELECT {}x", "CASE ".repeat(900)),
        format!("SELECT {}x", "NOT ".repeat(900)),
        format!("SELECT * FROM {}t{}", "(".repeat(200), ")".repeat(200)),
        long(3_990),
    ];
    let read = |sql: &str| Read::check(sql, None);
    check(read, &backtracking.each_ref().map(String::as_str), &[]);
    check(
        read,
        &[
            &nested(mssql_mcp::tsql::MAX_NESTING),
            &long(mssql_mcp::tsql::MAX_BYTES),
        ],
        &[
            &nested(mssql_mcp::tsql::MAX_NESTING + 1),
            &long(mssql_mcp::tsql::MAX_BYTES + 2),
        ],
    );
}

const FRAGMENTS: &[&str] = &[
    "SELECT", "WITH", "AS", "FROM", "JOIN", "ON", "DELETE", "INSERT", "UPDATE", "MERGE", "SET",
    "ALTER", "DROP", "TABLE", "INDEX", "CREATE", "PROC", "TOP", "CASE", "END", "GO", "t", "é",
    "名", "'", "''", "N'", "[", "]", "\"", "(", ")", "{", "--", "/*", "*/", "\n", "\r", " ", " ",
    " ", ".", ",", ";", "1", "1e", "0x", "$", "£", "@", "?", ":", "\u{200b}", "\u{301}",
];
const READS: &[&str] = &[
    "SELECT 1",
    "SELECT 1e",
    "SELECT 0x",
    "SELECT $1.",
    "SELECT 'a''--'",
    "SELECT 1 AS [/*]]]",
    "SELECT 1 \"'\"",
    "SELECT * FROM t WHERE a = (1)",
    "SELECT N'\\'",
    "DECLARE @a int = 1",
    "SELECT CASE WHEN 1 = 1 THEN 1 ELSE (2) END ",
];
pub const GAPS: &[&str] = &[
    " ",
    "\t",
    "\n",
    "\r\n",
    ";",
    "/**/",
    "/* ' /* \" */ [ */",
    "-- '\n",
    "-- /*\r\n",
    "--\r",
    "\u{a0}",
    "\u{1}",
    "\u{200b}",
];
pub const WRITES: &[&str] = &[
    "DELETE t",
    "INSERT t VALUES (1)",
    "UPDATE t SET a = 1",
    "DROP TABLE t",
    "EXEC('x')",
    "TRUNCATE TABLE t",
    "COMMIT",
    "INTO copy",
    "MERGE t USING s ON 1 = 1 WHEN MATCHED THEN DELETE",
    "DISABLE TRIGGER g ON t",
    "ALTER TABLE t ADD a int",
    "GRANT ALL TO u",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3_000,
        rng_seed: RngSeed::Fixed(1433),
        failure_persistence: None,
        ..Default::default()
    })]

    /// Nothing panics, and what is sent is again a read.
    #[test]
    fn any_text_gets_a_verdict(
        start in select(&["", "SELECT ", "DELETE ", "ALTER TABLE t "][..]),
        pieces in prop::collection::vec(select(FRAGMENTS), 0..14),
    ) {
        let text = format!("{start}{}", pieces.concat());
        let accepted = [Script::check(&text, Reach::Rows, None).is_ok(), Script::check(&text, Reach::Schema, None).is_ok()];
        mssql_mcp::tsql::dialect_advice(&text);
        if let Ok(read) = Read::check(&text, None) {
            prop_assert_eq!(accepted, [false, false]);
            let sent_again = Read::check_own(&sent(&read)).map(|again| sent(&again));
            prop_assert_eq!(sent_again, Ok(sent(&read)));
        }
    }

    #[test]
    fn no_comment_quote_or_space_hides_a_write(
        read in select(READS),
        gaps in prop::collection::vec(select(GAPS), 0..4),
        inner_gap in select(GAPS),
        write in select(WRITES),
        tail in select(&["", " --'", " /* */", " --*/", " --]"][..]),
        lower in any::<bool>(),
    ) {
        let write = if lower { write.to_lowercase() } else { write.to_owned() };
        let rider = format!("{}{}{tail}", gaps.concat(), write.replace(' ', inner_gap));
        let after_read = format!("{read}{rider}");
        let after_write = format!("DELETE t WHERE a = 1{rider}");
        prop_assert!(Read::check(&after_read, None).is_err());
        // It is refused, or else it is known as a statement of its own.
        if let Ok(script) = Script::check(&after_write, Reach::Rows, None) {
            prop_assert!(script.statements().len() == 2 || write.eq_ignore_ascii_case("COMMIT"));
            prop_assert!(!script.changes_schema());
            prop_assert!(!script.batches()[0].sql.to_uppercase().contains("COMMIT"));
        }
    }
}
