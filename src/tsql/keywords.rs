//! The words that the readers turn on, from Microsoft's list of reserved keywords.

use std::collections::HashMap;
use std::sync::LazyLock;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WordClass {
    /// Free for use as a name.
    Unreserved,
    /// Reserved, and harmless inside a query.
    Reserved,
    /// Reserved, and can start a statement, store a result or reach outside the server.
    Controlled,
}

const CONTROLLED: &str = "ADD ALTER BACKUP BEGIN BREAK BULK CHECKPOINT CLOSE COMMIT CONTINUE \
    CREATE CURSOR DBCC DEALLOCATE DECLARE DELETE DENY DROP END EXEC EXECUTE FETCH GOTO GRANT \
    HOLDLOCK IF INSERT INTO KILL LINENO MERGE OPEN OPENDATASOURCE OPENQUERY OPENROWSET PRINT \
    RAISERROR READTEXT RECONFIGURE RESTORE RETURN REVERT REVOKE ROLLBACK SAVE SET SETUSER \
    SHUTDOWN TRIGGER TRUNCATE UPDATE UPDATETEXT USE WAITFOR WHILE WRITETEXT";

const RESERVED: &str = "ALL AND ANY AS ASC AUTHORIZATION BETWEEN BROWSE BY CASCADE CASE CHECK \
    CLUSTERED COALESCE COLLATE COLUMN COMPUTE CONSTRAINT CONTAINS CONTAINSTABLE CONVERT CROSS \
    CURRENT CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER DATABASE DEFAULT DESC \
    DISTINCT DISTRIBUTED DOUBLE ELSE ERRLVL ESCAPE EXCEPT EXISTS EXIT EXTERNAL FILE FILLFACTOR \
    FOR FOREIGN FREETEXT FREETEXTTABLE FROM FULL FUNCTION GROUP HAVING IDENTITY IDENTITYCOL \
    IDENTITY_INSERT IN INDEX INNER INTERSECT IS JOIN KEY LEFT LIKE NATIONAL NOCHECK NONCLUSTERED \
    NOT NULL NULLIF OF OFF OFFSETS ON OPENXML OPTION OR ORDER OUTER OVER PERCENT PIVOT PLAN \
    PRIMARY PROC PROCEDURE PUBLIC READ REFERENCES REPLICATION RESTRICT RIGHT ROWCOUNT ROWGUIDCOL \
    RULE SCHEMA SELECT SEMANTICKEYPHRASETABLE SEMANTICSIMILARITYDETAILSTABLE \
    SEMANTICSIMILARITYTABLE SESSION_USER SOME STATISTICS SYSTEM_USER TABLE TABLESAMPLE TEXTSIZE \
    THEN TO TOP TRAN TRANSACTION TRY_CONVERT TSEQUAL UNION UNIQUE UNPIVOT USER VALUES VARYING \
    VIEW WHEN WHERE WITH";

/// The length of the longest reserved word, in bytes.
pub const LONGEST: usize = 30;

/// Reserved words that are complete values, or that end a clause as a value would.
pub const ENDS_OPERAND: &str = "NULL END ASC DESC DEFAULT OFF USER CURRENT_USER SESSION_USER \
    SYSTEM_USER CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP IDENTITYCOL ROWGUIDCOL BROWSE";

/// Hints that take or hold locks which block writers.
pub const STRONG_LOCK_HINTS: &str =
    "UPDLOCK XLOCK TABLOCK TABLOCKX HOLDLOCK SERIALIZABLE REPEATABLEREAD";

/// The other table hints.
pub const WEAK_TABLE_HINTS: &str = "NOLOCK READUNCOMMITTED READCOMMITTED READCOMMITTEDLOCK \
    READPAST ROWLOCK PAGLOCK NOWAIT SNAPSHOT NOEXPAND INDEX FORCESEEK FORCESCAN FASTFIRSTROW \
    SPATIAL_WINDOW_MAX_CELLS";

/// Table functions whose `WITH (…)` declares columns.
pub const FUNCTIONS_WITH_COLUMNS: &str = "OPENJSON OPENXML PREDICT";

/// Functions whose arguments name a table.
pub const TABLE_ARGUMENT_FUNCTIONS: &str = "CONTAINSTABLE FREETEXTTABLE CHANGETABLE \
    SEMANTICKEYPHRASETABLE SEMANTICSIMILARITYDETAILSTABLE SEMANTICSIMILARITYTABLE PREDICT \
    VECTOR_SEARCH";

/// Methods of the xml, hierarchyid and spatial types: `t.col.method(…)` does not name a database.
pub const TYPE_METHODS: &str = "value query exist nodes ToString GetAncestor GetDescendant \
    GetLevel GetReparentedValue IsDescendantOf STArea STAsBinary STAsText STBoundary STBuffer \
    STCentroid STContains STConvexHull STCrosses STDifference STDimension STDisjoint STDistance \
    STEndPoint STEnvelope STEquals STGeometryN STGeometryType STIntersection STIntersects \
    STIsEmpty STIsValid STLength STNumGeometries STNumPoints STOverlaps STPointN STStartPoint \
    STTouches STUnion STWithin AsGml AsTextZM MakeValid Reduce";

pub fn classify(word: &str) -> WordClass {
    static CLASSES: LazyLock<HashMap<&'static [u8], WordClass>> = LazyLock::new(|| {
        let mut classes = HashMap::new();
        for word in CONTROLLED.split(' ') {
            classes.insert(word.as_bytes(), WordClass::Controlled);
        }
        for word in RESERVED.split(' ') {
            classes.insert(word.as_bytes(), WordClass::Reserved);
        }
        classes
    });
    let mut buffer = [0; LONGEST];
    let Some(upper) = buffer.get_mut(..word.len()) else {
        return WordClass::Unreserved;
    };
    upper.copy_from_slice(word.as_bytes());
    upper.make_ascii_uppercase();
    CLASSES
        .get(&*upper)
        .copied()
        .unwrap_or(WordClass::Unreserved)
}

pub fn is_controlled(word: &str) -> bool {
    classify(word) == WordClass::Controlled
}

/// Whether `word` is in a space-separated list, in any letter case.
pub fn listed(word: &str, list: &str) -> bool {
    lists(list, word.as_bytes())
}

/// The readers ask this many times of each token. Inlined, most answers come from constants about the list.
#[inline(always)]
pub fn lists(list: &str, word: &[u8]) -> bool {
    let Some(&first) = word.first() else {
        return false;
    };
    initials_of(list.as_bytes()) & bit_of(first) != 0 && has_entry(list, word)
}

#[inline(always)]
fn initials_of(list: &[u8]) -> u64 {
    let mut initials = 0;
    let mut is_initial = true;
    for &byte in list {
        initials |= if is_initial { bit_of(byte) } else { 0 };
        is_initial = byte == b' ';
    }
    initials
}

/// The two cases of a letter have the same one.
#[inline(always)]
fn bit_of(byte: u8) -> u64 {
    1 << (byte.to_ascii_uppercase() % 64)
}

fn has_entry(list: &str, word: &[u8]) -> bool {
    let mut entries = list.as_bytes().split(|&byte| byte == b' ');
    entries.any(|entry| entry.eq_ignore_ascii_case(word))
}
