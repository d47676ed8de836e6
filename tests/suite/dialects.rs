//! Text in another dialect gets its T-SQL form as a hint.

use mssql_mcp::error::Error;
use mssql_mcp::guard::Read;

#[test]
fn other_dialects_get_the_tsql_form() {
    for (sql, expected) in [
        ("SELECT * FROM t LIMIT 5", "TOP (n)"),
        ("SELECT * FROM t WHERE a ILIKE 'x'", "ILIKE is LIKE"),
        ("SELECT a::int FROM t", "CAST(value AS type)"),
        ("SELECT NOW()", "SYSDATETIME()"),
        ("SELECT a || b FROM t", "CONCAT"),
        ("SELECT * FROM t WHERE a = \"x\"", "single quotes"),
    ] {
        assert!(
            mssql_mcp::tsql::dialect_advice(sql)
                .unwrap()
                .contains(expected),
            "{sql}"
        );
    }
    assert_eq!(
        mssql_mcp::tsql::dialect_advice(
            "SELECT 'LIMIT', t.limit, hierarchyid::GetRoot(), {fn NOW()} FROM t"
        ),
        None
    );
    let merge = |source| {
        mssql_mcp::tsql::dialect_advice(&format!(
            "MERGE t USING ({source}) s ON 1 = 1 WHEN MATCHED THEN DELETE"
        ))
    };
    assert_eq!(merge("SELECT 1 a"), None);
    assert!(
        merge("SELECT * FROM a JOIN b USING (id)")
            .unwrap()
            .contains("USING")
    );
}

#[test]
fn dialect_advice_is_only_for_words_used_as_another_dialects_syntax() {
    for (sql, expected) in [
        ("SELECT a FROM t ORDER BY random()", "NEWID()"),
        ("SELECT TOP (5) length(a) FROM t", "LEN(text)"),
        ("SELECT TOP 5 now() FROM t", "SYSDATETIME()"),
        ("SELECT a AS limit FROM t LIMIT ?", "TOP (n)"),
        ("SELECT a FROM t WHERE a NOT ILIKE @p1", "ILIKE is LIKE"),
        ("SELECT a FROM t WHERE a = true", "1 and 0"),
        ("SELECT a FROM t ORDER BY a DESC NULLS LAST", "CASE WHEN"),
        ("DELETE t WHERE a = 1 RETURNING *", "OUTPUT"),
        (
            "WITH RECURSIVE c AS (SELECT 1) SELECT * FROM c",
            "without RECURSIVE",
        ),
    ] {
        let advice = mssql_mcp::tsql::dialect_advice(sql).unwrap_or_default();
        assert!(advice.contains(expected), "{sql}: {advice}");
    }
    for word in [
        "random",
        "limit",
        "date",
        "length",
        "ilike",
        "true",
        "returning",
        "recursive",
        "nulls",
        "using",
    ] {
        for sql in [
            "SELECT a AS WORD, b WORD, WORD = c FROM t",
            "SELECT WORD.a FROM t WORD WHERE b = \"WORD\".c",
            "SELECT * FROM t WORD (NOLOCK), WORD (NOLOCK)",
            "SELECT * FROM (VALUES (1)) AS WORD (a)",
            "WITH WORD (a) AS (SELECT 1), WORD (b) AS (SELECT 2) SELECT 3",
            "INSERT INTO WORD (a) VALUES (1)",
        ] {
            let sql = sql.replace("WORD", word);
            assert_eq!(mssql_mcp::tsql::dialect_advice(&sql), None, "{sql}");
        }
    }
    assert_eq!(
        mssql_mcp::tsql::dialect_advice(
            "SELECT limit FROM (VALUES (1)) random (limit) ORDER BY limit"
        ),
        None
    );
}

#[test]
fn markdown_around_a_query_is_named_as_the_cause() {
    for sql in [
        "```sql\nSELECT 1\n```",
        "\n~~~\nSELECT 1\n~~~",
        "`SELECT 1`",
        "SELECT 1\n```",
    ] {
        let error = Error::from(Read::check(sql, None).unwrap_err());
        assert!(
            error.message.starts_with("Markdown") && error.hint.contains("code fence"),
            "{sql}: {error:?}"
        );
    }
    assert!(
        Error::from(Read::check("SELECT `a` FROM t", None).unwrap_err())
            .hint
            .contains("brackets")
    );
    assert!(Read::check("SELECT ~~~1, '```'", None).is_ok());
}
