//! The T-SQL form of what other SQL dialects write.

use super::keywords;
use super::lexer::lex;
use super::tokens::{Tokens, before};

const CALLS: [(&str, &str); 14] = [
    (
        "NOW SYSDATE CURDATE",
        "NOW() is SYSDATETIME(); today's date is CAST(SYSDATETIME() AS date)",
    ),
    ("IFNULL NVL", "IFNULL and NVL are COALESCE(a, b)"),
    ("LENGTH CHAR_LENGTH", "LENGTH is LEN(text)"),
    ("SUBSTR", "SUBSTR is SUBSTRING(text, start, length)"),
    (
        "INSTR POSITION LOCATE STRPOS",
        "to find text use CHARINDEX(needle, haystack)",
    ),
    (
        "GROUP_CONCAT LISTAGG ARRAY_AGG",
        "to join values use STRING_AGG(value, ',')",
    ),
    ("EXTRACT DATE_PART", "EXTRACT is DATEPART(year, value)"),
    (
        "DATE_TRUNC",
        "DATE_TRUNC is DATETRUNC(month, value) since SQL Server 2022, and DATEFROMPARTS(…) before",
    ),
    (
        "DATE_FORMAT TO_CHAR STRFTIME",
        "to format a date use FORMAT(value, 'yyyy-MM-dd')",
    ),
    (
        "DATE TO_DATE STR_TO_DATE",
        "to make a date use CAST(value AS date)",
    ),
    (
        "DATE_ADD DATE_SUB",
        "to shift a date use DATEADD(day, 7, value)",
    ),
    ("CEIL", "CEIL is CEILING"),
    ("RANDOM", "for a random order use ORDER BY NEWID()"),
    ("MOD", "MOD(a, b) is a % b"),
];

/// Words after which a name with parentheses is a table or an alias, with its columns or hints.
const BEFORE_A_TABLE: &str = "AS WITH FROM JOIN APPLY INTO INSERT UPDATE DELETE MERGE TABLE";

/// Advice for a text that was rejected, if it holds another dialect's syntax. Most of these words
/// are legal names in T-SQL, so each counts only where a name could not stand.
pub fn advice(text: &str) -> Option<String> {
    let tokens = lex(text).ok()?;
    // The first USING after a MERGE is T-SQL's own.
    let merge = tokens.find(0..tokens.len(), "MERGE");
    let own_using = merge.and_then(|merge| tokens.find(merge..tokens.len(), "USING"));
    let mut found: Vec<&str> = Vec::new();
    for index in 0..tokens.len() {
        if Some(index) == own_using || tokens.follows(index, ". fn {") {
            continue;
        }
        let advice = foreign_syntax(&tokens, index).or_else(|| foreign_function(&tokens, index));
        if let Some(advice) = advice.filter(|advice| !found.contains(advice)) {
            found.push(advice);
        }
    }
    if found.is_empty() {
        return None;
    }
    Some(format!("In T-SQL, {}. ", found.join("; ")))
}

fn foreign_syntax(tokens: &Tokens, index: usize) -> Option<&'static str> {
    let previous = before(index, 1);
    let next = index + 1;
    let follows_operand = tokens.ends_operand(previous);
    let operand_is_next = tokens.is_value(next) || tokens.is_name(next);
    if tokens.is(index, "::")
        && follows_operand
        && !tokens.is(previous, "hierarchyid geography geometry")
    {
        Some("value::type is CAST(value AS type)")
    } else if tokens.reads(index, &["IF", "("]) && tokens.depth(index) > 0 {
        Some("IF(a, b, c) is IIF(a, b, c)")
    } else if tokens.reads(index, &["|", "|"]) {
        Some("text is joined with + or CONCAT(a, b)")
    } else if tokens.is(index, "INTERVAL") && tokens.is_value(next) {
        Some("to shift a date use DATEADD(day, 7, value)")
    } else if tokens.reads(index, &["NULLS", "FIRST LAST"]) && follows_operand {
        Some("NULLS LAST is ORDER BY CASE WHEN x IS NULL THEN 1 ELSE 0 END, x")
    } else if tokens.is(previous, "=")
        && tokens.text(index).starts_with('"')
        && !tokens.is(next, ".")
    {
        Some("double quotes make a name; text takes single quotes")
    } else if tokens.is(index, "LIMIT") && is_row_count(tokens, next) {
        Some("LIMIT n is SELECT TOP (n), or ORDER BY … OFFSET m ROWS FETCH NEXT n ROWS ONLY")
    } else if tokens.is(index, "ILIKE")
        && (follows_operand || tokens.is(previous, "NOT"))
        && operand_is_next
    {
        Some("ILIKE is LIKE, which ignores case under most collations")
    } else if tokens.is(index, "TRUE FALSE")
        && may_start_expression(tokens, index)
        && !tokens.is(next, ". ( =")
    {
        Some("TRUE and FALSE are 1 and 0")
    } else if tokens.is(index, "RETURNING")
        && follows_operand
        && (tokens.is_name(next) || tokens.is(next, "*"))
    {
        Some("RETURNING is OUTPUT inserted.*, placed before VALUES or WHERE")
    } else if tokens.reads(previous, &["WITH", "RECURSIVE"]) && tokens.is_name(next) {
        Some("a recursive CTE is written without RECURSIVE")
    } else if tokens.reads(index, &["USING", "("])
        && follows_operand
        && !holds_table_hints(tokens, next)
    {
        Some("JOIN … USING (id) is JOIN … ON a.id = b.id")
    } else {
        None
    }
}

fn foreign_function(tokens: &Tokens, index: usize) -> Option<&'static str> {
    let open = index + 1;
    if !tokens.is(open, "(") {
        return None;
    }
    let (_, advice) = CALLS.iter().find(|(names, _)| tokens.is(index, names))?;
    let defines_cte = tokens.reads(tokens.after_group(open), &["AS", "("]);
    let is_call =
        may_start_expression(tokens, index) && !defines_cte && !holds_table_hints(tokens, open);
    is_call.then_some(advice)
}

/// Whether an expression could start here, rather than the name of a table or an alias.
fn may_start_expression(tokens: &Tokens, index: usize) -> bool {
    let follows_top =
        tokens.is(before(index, 2), "TOP") || tokens.reads(before(index, 4), &["TOP", "("]);
    follows_top || !(tokens.ends_operand(before(index, 1)) || tokens.follows(index, BEFORE_A_TABLE))
}

/// Whether a count such as `5`, `@count`, `?` or `(5)` starts here. A string would be an alias.
fn is_row_count(tokens: &Tokens, index: usize) -> bool {
    let count = tokens.skip_one(index, "(");
    tokens.is_value(count) && !tokens.is_string(count)
}

fn holds_table_hints(tokens: &Tokens, open: usize) -> bool {
    tokens.is(open + 1, keywords::WEAK_TABLE_HINTS)
}
