//! What the tokens around a word say about it.

use super::Role;
use crate::guard::{continues_query, opens_second_query};
use crate::tsql::{TYPE_METHODS, TokenKind, Tokens, before, listed};

/// The words that are most often found before a `(`, and that need no lookup.
const COMMON_CALLS: &str = "COUNT COUNT_BIG SUM AVG MIN MAX CAST TRY_CAST ISNULL IIF LEN LOWER UPPER \
    LTRIM RTRIM TRIM SUBSTRING REPLACE CHARINDEX CONCAT FORMAT STRING_AGG ROUND ABS YEAR MONTH DAY \
    GETDATE DATEADD DATEDIFF DATEPART DATENAME ROW_NUMBER RANK DENSE_RANK LAG LEAD OBJECT_ID char \
    varchar nchar nvarchar binary varbinary decimal numeric datetime2 time";

/// The methods of the built-in types that the guard has no need of.
const MORE_METHODS: &str = "modify WRITE PathName STCurveN STCurveToLine STExteriorRing \
    STInteriorRingN STIsClosed STIsRing STIsSimple STNumCurves STNumInteriorRing STPointOnSurface \
    STRelate STSymDifference AsBinaryZM BufferWithCurves BufferWithTolerance \
    CurveToLineWithTolerance EnvelopeAngle EnvelopeCenter Filter InstanceOf IsValidDetailed \
    MinDbCompatibilityLevel NumRings ReorientObject RingN ShortestLineTo";

/// Whether the token can stand between a keyword and the name that it introduces.
pub fn leads_to_name(tokens: &Tokens, index: usize, role: Role) -> bool {
    match role {
        Role::Source => tokens.is(index, "{ ::") || tokens.reads(before(index, 1), &["{", "oj"]),
        Role::Target => tokens.is(index, "TOP PERCENT INTO FROM"),
        Role::Procedure => tokens.is(index, "=") || tokens.kind(index) == Some(TokenKind::Variable),
        _ => false,
    }
}

pub fn is_key_action(tokens: &Tokens, index: usize) -> bool {
    tokens.reads(before(index, 1), &["ON", "UPDATE DELETE", "NO", "ACTION"])
}

/// Past the `@status =` that may follow an `EXEC`.
pub fn after_status(tokens: &Tokens, index: usize) -> usize {
    let keeps_status = tokens.kind(index) == Some(TokenKind::Variable) && tokens.is(index + 1, "=");
    if keeps_status { index + 2 } else { index }
}

pub fn is_common_call(parts: &[String]) -> bool {
    matches!(parts, [name] if listed(name, COMMON_CALLS))
}

pub fn is_method(parts: &[String]) -> bool {
    match parts {
        [.., schema, _] if listed(schema, "dbo sys") => false,
        [_, schema, _] if schema.is_empty() => false,
        [_, .., last] => listed(last, TYPE_METHODS) || listed(last, MORE_METHODS),
        _ => false,
    }
}

/// `doc.nodes('/a')` is the only method that can stand where a table belongs.
pub fn shreds_xml(tokens: &Tokens, parts: &[String], after_name: usize) -> bool {
    is_method(parts)
        && tokens.reads(after_name - 1, &["nodes", "("])
        && tokens.kind(after_name + 1) == Some(TokenKind::Text)
}

/// `$PARTITION.f(…)` calls a partition function, which reads no table.
pub fn is_partition_call(tokens: &Tokens, word: usize) -> bool {
    tokens.text(before(word, 1)) == "$"
        && tokens.reads(word, &["PARTITION", "."])
        && !tokens.has_gap_before(word)
}

/// `CREATE VIEW v WITH SCHEMABINDING AS (…)` looks like a CTE.
pub fn is_view_option(tokens: &Tokens, with: usize) -> bool {
    tokens.ends_operand(before(with, 1))
        && tokens.is(with + 1, "SCHEMABINDING ENCRYPTION VIEW_METADATA RECOMPILE")
}

pub fn reads_unnamed(tokens: &Tokens, index: usize) -> bool {
    if !tokens.is(index, "*") {
        return tokens.is(index, "IDENTITYCOL ROWGUIDCOL PIVOT")
            || tokens.reads(index, &["%", "%"])
            || (tokens.text(index) == "$" && !tokens.is(index + 1, "action PARTITION"));
    }
    let multiplies = tokens.ends_operand(before(index, 1)) && !tokens.is(index + 1, "FROM INTO ,");
    let counts = tokens.reads(before(index, 2), &["COUNT COUNT_BIG", "("]);
    let only_tests_for_rows = tokens
        .reads(before(index, 3), &["EXISTS", "(", "SELECT", "*", "FROM"])
        && tokens
            .find(
                index..tokens.after_group(index - 2),
                "INTERSECT EXCEPT UNION",
            )
            .is_none();
    !multiplies && !counts && !only_tests_for_rows
}

/// Where the statement that a list of CTEs belongs to has surely not ended yet.
pub fn end_of_statement(tokens: &Tokens, verb: usize) -> usize {
    let depth = tokens.depth(verb);
    let mut awaits_select = tokens.is(verb, "INSERT");
    let mut after_top = 0;
    for index in verb + 1..tokens.len() {
        if tokens.depth(index) > depth {
            continue;
        }
        if tokens.reads(index, &["TOP", "("]) {
            after_top = tokens.after_group(index + 1);
        } else if tokens.is(index, "TOP") {
            after_top = index + 2;
        }
        let starts_query = (tokens.is(index, "SELECT") && !continues_query(tokens, index))
            || opens_own_query(tokens, index, after_top);
        let starts_change =
            tokens.is(index, "INSERT UPDATE DELETE") && !tokens.follows(index, "THEN");
        let ends = tokens.depth(index) < depth
            || tokens.is(
                index,
                "; IF WHILE BEGIN DECLARE PRINT RETURN EXEC EXECUTE CREATE ALTER DROP",
            )
            || (tokens.is(index, "SET") && !tokens.is(verb, "UPDATE MERGE"))
            || (tokens.is(index, "MERGE") && !tokens.is(index + 1, "JOIN"))
            || starts_change
            || (starts_query && !awaits_select);
        if ends {
            return index;
        }
        awaits_select &= !starts_query && !tokens.is(index, "VALUES");
    }
    tokens.len()
}

/// Whether the `(` at `index` opens a query that is no operand of the statement before it.
fn opens_own_query(tokens: &Tokens, index: usize, after_top: usize) -> bool {
    index != after_top
        && !tokens.follows(index, "USING OUTPUT OFFSET NEXT FIRST ZONE TIES")
        && opens_second_query(tokens, index)
}
