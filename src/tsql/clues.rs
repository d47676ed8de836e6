//! What the tokens around a word say about it.

use super::keywords::{TYPE_METHODS, listed};
use super::mention::{Lead, UnnamedRead};
use super::name::Name;
use super::tokens::{Tokens, before};

/// The words that are most often found before a `(`, and that need no lookup.
const COMMON_CALLS: &str = "COUNT COUNT_BIG SUM AVG MIN MAX CAST TRY_CAST ISNULL IIF LEN LOWER UPPER \
    LTRIM RTRIM TRIM SUBSTRING REPLACE CHARINDEX CONCAT FORMAT STRING_AGG ROUND ABS YEAR MONTH DAY \
    GETDATE DATEADD DATEDIFF DATEPART DATENAME ROW_NUMBER RANK DENSE_RANK LAG LEAD OBJECT_ID char \
    varchar nchar nvarchar binary varbinary decimal numeric datetime2 time";

/// The methods of the built-in types that are not in `TYPE_METHODS`.
const MORE_METHODS: &str = "modify WRITE PathName STCurveN STCurveToLine STExteriorRing \
    STInteriorRingN STIsClosed STIsRing STIsSimple STNumCurves STNumInteriorRing STPointOnSurface \
    STRelate STSymDifference AsBinaryZM BufferWithCurves BufferWithTolerance \
    CurveToLineWithTolerance EnvelopeAngle EnvelopeCenter Filter InstanceOf IsValidDetailed \
    MinDbCompatibilityLevel NumRings ReorientObject RingN ShortestLineTo";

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
pub fn shreds_xml(tokens: &Tokens, name: &Name) -> bool {
    is_method(&name.parts)
        && tokens.reads(name.span.end - 1, &["nodes", "("])
        && tokens.is_string(name.span.end + 1)
}

/// `$PARTITION.f(…)` calls a partition function, which reads no table.
pub fn is_partition_call(tokens: &Tokens, word: usize) -> bool {
    tokens.text(before(word, 1)) == "$"
        && tokens.reads(word, &["PARTITION", "."])
        && !tokens.has_gap_before(word)
}

/// What introduces the name at `start`, which is not a source or a target.
pub fn lead_of_object(tokens: &Tokens, start: usize) -> Lead {
    let two_before = before(start, 2);
    if tokens.reads(two_before, &["CREATE", "TABLE"]) {
        Lead::CreateTable
    } else if tokens.reads(two_before, &["ALTER", "TABLE"]) {
        Lead::AlterTable
    } else if tokens.follows(start, "TABLE") {
        Lead::Table
    } else if tokens.follows(start, "VIEW FUNCTION PROC PROCEDURE TRIGGER") {
        Lead::Module
    } else if tokens.follows(start, "ON") {
        Lead::On
    } else if tokens.follows(start, "TO") {
        Lead::To
    } else if tokens.follows(start, "REFERENCES") {
        Lead::References
    } else if tokens.reads(two_before, &["HISTORY_TABLE", "="]) {
        Lead::HistoryTable
    } else {
        Lead::None
    }
}

pub fn unnamed_read(tokens: &Tokens, index: usize) -> Option<UnnamedRead> {
    if !tokens.is(index, "*") {
        let reads = tokens.is(index, "IDENTITYCOL ROWGUIDCOL PIVOT")
            || tokens.reads(index, &["%", "%"])
            || (tokens.text(index) == "$" && !tokens.is(index + 1, "action PARTITION"));
        return reads.then_some(UnnamedRead::Other);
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
    if multiplies || counts || only_tests_for_rows {
        None
    } else if tokens.follows(index, "(") {
        Some(UnnamedRead::Other)
    } else if tokens.follows(index, ".") {
        Some(UnnamedRead::StarOf(tokens.name(before(index, 2))))
    } else {
        Some(UnnamedRead::Star)
    }
}
