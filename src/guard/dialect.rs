//! The T-SQL form of what other SQL dialects write.

use super::lexer::lex;
use super::tokens::{Kind, Tokens, before};

const CALLS: [(&str, &str); 15] = [
    ("NOW SYSDATE CURDATE", "NOW() is SYSDATETIME(); today's date is CAST(SYSDATETIME() AS date)"),
    ("IFNULL NVL", "IFNULL and NVL are COALESCE(a, b)"),
    ("LENGTH CHAR_LENGTH", "LENGTH is LEN(text)"),
    ("SUBSTR", "SUBSTR is SUBSTRING(text, start, length)"),
    ("INSTR POSITION LOCATE STRPOS", "to find text use CHARINDEX(needle, haystack)"),
    ("GROUP_CONCAT LISTAGG ARRAY_AGG", "to join values use STRING_AGG(value, ',')"),
    ("EXTRACT DATE_PART", "EXTRACT is DATEPART(year, value)"),
    ("DATE_TRUNC", "DATE_TRUNC is DATETRUNC(month, value) since SQL Server 2022, and DATEFROMPARTS(…) before"),
    ("DATE_FORMAT TO_CHAR STRFTIME", "to format a date use FORMAT(value, 'yyyy-MM-dd')"),
    ("DATE TO_DATE STR_TO_DATE", "to make a date use CAST(value AS date)"),
    ("DATE_ADD DATE_SUB", "to shift a date use DATEADD(day, 7, value)"),
    ("CEIL", "CEIL is CEILING"),
    ("RANDOM", "for a random order use ORDER BY NEWID()"),
    ("MOD", "MOD(a, b) is a % b"),
    ("USING", "JOIN … USING (id) is JOIN … ON a.id = b.id"),
];

const WORDS: [(&str, &str); 5] = [
    ("LIMIT", "LIMIT n is SELECT TOP (n), or ORDER BY … OFFSET m ROWS FETCH NEXT n ROWS ONLY"),
    ("ILIKE", "ILIKE is LIKE, which ignores case under most collations"),
    ("TRUE FALSE", "TRUE and FALSE are 1 and 0"),
    ("RETURNING", "RETURNING is OUTPUT inserted.*, placed before VALUES or WHERE"),
    ("RECURSIVE", "a recursive CTE is written without RECURSIVE"),
];

/// Advice for a text that the server rejected, if it holds another dialect's syntax.
pub fn advice(text: &str) -> Option<String> {
    let tokens = lex(text).ok()?;
    let mut found: Vec<&str> = Vec::new();
    // The first USING after a MERGE is T-SQL's own.
    let next = |from, word| (from..tokens.len()).find(|&index| tokens.is(index, word));
    let own = next(0, "MERGE").and_then(|merge| next(merge, "USING"));
    for advice in (0..tokens.len()).filter(|&index| Some(index) != own).filter_map(|index| foreign_form(&tokens, index))
    {
        if !found.contains(&advice) {
            found.push(advice);
        }
    }
    (!found.is_empty()).then(|| format!("In T-SQL, {}. ", found.join("; ")))
}

fn foreign_form(tokens: &Tokens, index: usize) -> Option<&'static str> {
    let lookup =
        |table: &[(&str, &'static str)]| table.iter().find(|(words, _)| tokens.is(index, words)).map(|row| row.1);
    if tokens.follows(index, ". fn") {
        None
    } else if tokens.is(index, "::") && !tokens.follows(index, "FROM hierarchyid geography geometry") {
        Some("value::type is CAST(value AS type)")
    } else if tokens.reads(index, &["|", "|"]) {
        Some("text is joined with + or CONCAT(a, b)")
    } else if tokens.is(index, "INTERVAL") && tokens.is_value(index + 1) {
        Some("to shift a date use DATEADD(day, 7, value)")
    } else if tokens.reads(index, &["NULLS", "FIRST LAST"]) {
        Some("NULLS LAST is ORDER BY CASE WHEN x IS NULL THEN 1 ELSE 0 END, x")
    } else if tokens.text(before(index, 1)) == "="
        && tokens.kind(index) == Some(Kind::Quoted)
        && tokens.text(index).starts_with('"')
    {
        Some("double quotes make a name; text takes single quotes")
    } else {
        tokens.is(index + 1, "(").then(|| lookup(&CALLS)).flatten().or_else(|| lookup(&WORDS))
    }
}
