use super::*;

/// Each statement as its kind, with a `?` if it may not run.
fn kinds(text: &str) -> String {
    let outline = Outline::of(text).unwrap();
    let kind = |statement: &Statement| {
        let name: String = format!("{:?}", statement.kind)
            .chars()
            .take_while(|c| c.is_alphabetic())
            .collect();
        name + if statement.is_conditional { "?" } else { "" }
    };
    outline
        .statements()
        .iter()
        .map(kind)
        .collect::<Vec<_>>()
        .join(" ")
}

/// Each mention as `role name`.
fn roles(text: &str) -> String {
    let outline = Outline::of(text).unwrap();
    let role = |mention: &Mention| {
        let cte = if mention.cte.is_some() { " (CTE)" } else { "" };
        format!("{:?} {}{cte}", mention.role, mention.name.parts.join("."))
    };
    outline
        .mentions()
        .iter()
        .map(role)
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn statements_end_without_semicolons() {
    for (text, expected) in [
        ("SELECT 1 UNION SELECT 2 SELECT 3", "Query Query"),
        ("INSERT t SELECT 1 SELECT 2", "Dml Query"),
        ("INSERT t VALUES (1) (SELECT 2)", "Dml Query"),
        ("INSERT t EXEC p", "Dml Exec"),
        (
            "UPDATE t SET a = CASE WHEN b = 1 THEN 2 ELSE 3 END SET @a = 1",
            "Dml Variables",
        ),
        (
            "UPDATE t SET a = b AT TIME ZONE (SELECT 'UTC') FROM u",
            "Dml",
        ),
        ("DELETE t OUTPUT deleted.* (SELECT 1)", "Dml Query"),
        (
            "DELETE t FROM (SELECT 1) throw(x), u THROW 50000, 'a', 1",
            "Dml Flow",
        ),
        ("SELECT TOP (1) (SELECT 1) SELECT 2", "Query Query"),
        (
            "MERGE t USING (SELECT 1 a) s ON 1 = 1 WHEN MATCHED THEN UPDATE SET a = 1 DELETE u",
            "Dml Dml",
        ),
        (
            "IF 1 = 1 WITH XMLNAMESPACES ('u' AS n), c AS (SELECT 1 a) DELETE c PRINT 1",
            "Flow Dml? Flow",
        ),
        ("WITH RECURSIVE c AS (SELECT 1) DELETE c", "Unknown"),
        (
            "DECLARE c CURSOR FOR WITH a AS (SELECT 1 n) SELECT n FROM a SELECT 2",
            "Cursor Query",
        ),
        (
            "ALTER TABLE t DROP COLUMN IF EXISTS a DROP TABLE IF EXISTS u",
            "Ddl Ddl",
        ),
        ("SET NOCOUNT ON (SELECT 1)", "Set Query"),
        (
            "SET NOCOUNT ON THROW; DROP TABLE t THROW",
            "Set Flow Ddl Flow",
        ),
        ("INSERT t SELECT TOP 1 ISNULL((SELECT 1), 0)", "Dml"),
        (
            "PRINT 1 WITH Encryption AS (SELECT 1 a) DELETE t",
            "Flow Dml",
        ),
        (
            "CREATE PROC p WITH RECOMPILE AS (SELECT 1) DELETE t",
            "Ddl Dml",
        ),
        ("ALTER TABLE t DROP INDEX i DROP INDEX j ON t", "Ddl Ddl"),
        (
            "; CREATE TRIGGER g ON t AFTER INSERT, UPDATE AS DELETE u",
            "Empty Ddl Dml",
        ),
        (
            "IF 1 = 1 BEGIN USE a END ELSE RETURN COMMIT",
            "Flow Flow? Use? Flow? Flow Flow? Transaction?",
        ),
    ] {
        assert_eq!(kinds(text), expected, "{text}");
    }
}

#[test]
fn each_name_gets_its_role() {
    for (text, expected) in [
        (
            "SELECT a, dbo.f(b) FROM (s.t JOIN u ON x = y), v",
            "Function dbo.f, Source s.t, Source u, Source v",
        ),
        (
            "SELECT TRIM('a' FROM b) FROM t CROSS APPLY t.doc.nodes('/a') n(x)",
            "Source t, PossibleFunction t.doc.nodes, PossibleFunction n",
        ),
        (
            "DELETE TOP (1) FROM t OUTPUT deleted.a INTO u FROM v",
            "Target t, Target u, Source v",
        ),
        (
            "WITH c AS (SELECT 1 a) SELECT a FROM c SELECT a FROM c",
            "Source c (CTE), Source c",
        ),
        (
            "EXEC @status = p SELECT NEXT VALUE FOR s",
            "Procedure p, Sequence s",
        ),
        ("SELECT a using t", "Unsure t"),
        ("SELECT NEXT VALUE FOR json.dbo.s", "Sequence json.dbo.s"),
        (
            "CREATE SYNONYM output.s FOR xml.db.dbo.t",
            "Other SYNONYM, Other output.s, Source xml.db.dbo.t",
        ),
        ("SELECT 1 FROM far.db.dbo.ORDER", "Source far.db.dbo."),
    ] {
        assert_eq!(roles(text), expected, "{text}");
    }
}

#[test]
fn edits_keep_the_lines_and_number_the_placeholders() {
    let mut batches = Batches::of("SELECT ?\nGO\nSELECT ? FROM a /* b */\n.c -- d").unwrap();
    let second = batches.nth(1).unwrap();
    let table = second.mentions()[0].name.span;
    let mut edits = Edits::default();
    edits.replace(table, "e");
    edits.insert_after(table, " f");
    assert_eq!(second.whole_sql(&edits), "\nSELECT  @p2  FROM e\n f -- d");
    assert_eq!(
        second.inline_sql(second.all(), &edits).unwrap(),
        "SELECT  @p2  FROM e f"
    );
    assert_eq!(second.as_written(&edits), "\nSELECT ? FROM e f -- d");
    assert_eq!(
        second.place(table),
        Place {
            line: 3,
            column: 15
        }
    );
}
