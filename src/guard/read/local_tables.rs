//! Making, indexing, altering and dropping temporary tables.

use super::proof::{Proof, Verdict};
use crate::guard::refusal::Reason;
use crate::tsql::{TokenKind, Tokens};

/// What `mssql_execute_ddl` takes.
const SCHEMA_OBJECTS: &str = "TABLE INDEX VIEW PROC PROCEDURE FUNCTION TRIGGER SCHEMA SEQUENCE TYPE \
    SYNONYM STATISTICS";
const INDEX_KINDS: &str = "UNIQUE CLUSTERED NONCLUSTERED COLUMNSTORE PRIMARY XML SPATIAL";

/// Whether the token alone names a `#local` table. In `#a.b`, `#a` is a schema or a database.
pub fn is_temporary(tokens: &Tokens, index: usize) -> bool {
    if !tokens.is_name(index) || tokens.is(index + 1, ".") {
        return false;
    }
    let name = tokens.name(index);
    let mut characters = name.chars();
    // A second # makes it shared, and so might a character that a collation ignores.
    characters.next() == Some('#') && characters.next().is_some_and(is_ordinary)
}

/// Whether no collation ignores the character, or takes it for a `#` or an `@`.
pub fn is_ordinary(c: char) -> bool {
    let is_common_letter = c.is_alphabetic()
        && matches!(c, 'À'..='ɏ' | 'Α'..='ӿ' | 'א'..='ت' | 'ぁ'..='ヶ' | '一'..='龥' | '가'..='힣' | 'Ａ'..='ｚ');
    c.is_ascii_alphanumeric()
        || c == '_'
        || (is_common_letter && !unicode_normalization::char::is_combining_mark(c))
}

/// A temporary table or a table variable.
pub fn is_local(tokens: &Tokens, index: usize) -> bool {
    let is_variable = tokens.kind(index) == Some(TokenKind::Variable) && !tokens.is(index + 1, ".");
    is_variable || is_temporary(tokens, index)
}

/// Why the table at `index` may not be written.
pub fn not_local(tokens: &Tokens, index: usize, otherwise: Reason) -> Reason {
    let (parts, _) = tokens.dotted_name(index);
    let is_in_tempdb = parts.len() == 3 && parts[0].eq_ignore_ascii_case("tempdb");
    if is_in_tempdb || parts.iter().any(|part| part.starts_with('#')) {
        Reason::SharedTable
    } else {
        otherwise
    }
}

/// The `INTO` of a `SELECT`, an `OUTPUT` or a `FETCH`. None of them can lead through an alias.
pub fn check_into(proof: &mut Proof, index: usize) -> Verdict {
    if !is_local(proof.tokens, index + 1) {
        return Err(not_local(proof.tokens, index + 1, Reason::SelectInto));
    }
    proof.changes_session = true;
    Ok(())
}

/// A `CREATE`, `ALTER`, `DROP` or `TRUNCATE`.
pub fn check(proof: &mut Proof, index: usize) -> Verdict {
    let tokens = proof.tokens;
    let after_verb = tokens.skip_sequence(index + 1, &["OR", "ALTER"]);
    let subject = tokens.skip(after_verb, INDEX_KINDS);
    proof.covered.extend(index..=subject);
    let name = tokens.skip_sequence(subject + 1, &["IF", "EXISTS"]);

    if tokens.is(subject, "TABLE") {
        if tokens.is(index, "ALTER") {
            return check_alteration(proof, name);
        }
        let mut table = after_qualifier(tokens, name);
        require_temporary(tokens, table)?;
        while tokens.is(table + 1, ",") {
            table = after_qualifier(tokens, table + 2);
            require_temporary(tokens, table)?;
        }
        Ok(())
    } else if tokens.is(subject, "INDEX") || tokens.reads(index, &["CREATE", "STATISTICS"]) {
        check_index(tokens, index, name)
    } else if tokens.is(subject, SCHEMA_OBJECTS) {
        Err(Reason::ChangesSchema)
    } else {
        Err(Reason::NoToolRunsThis)
    }
}

/// The server ignores `tempdb..` and `dbo.` before a temporary table's name.
fn after_qualifier(tokens: &Tokens, index: usize) -> usize {
    let (parts, end) = tokens.dotted_name(index);
    let qualifier = parts[..parts.len() - 1].join(".").to_ascii_lowercase();
    let is_ignored = matches!(qualifier.as_str(), "dbo" | "tempdb." | "tempdb.dbo");
    if is_ignored && is_temporary(tokens, end - 1) {
        end - 1
    } else {
        index
    }
}

fn require_temporary(tokens: &Tokens, index: usize) -> Verdict {
    if is_temporary(tokens, index) {
        Ok(())
    } else {
        Err(not_local(tokens, index, Reason::ChangesSchema))
    }
}

fn check_index(tokens: &Tokens, verb: usize, name: usize) -> Verdict {
    if !tokens.is(name + 1, "ON") {
        return Err(Reason::ChangesSchema);
    }
    let mut table = name + 2;
    require_temporary(tokens, table)?;
    // DROP INDEX takes a list, in which each entry names its own table.
    while tokens.is(verb, "DROP") && tokens.is(table + 1, ", WITH") {
        if !tokens.is(table + 1, ",") || !tokens.is(table + 3, "ON") {
            return Err(Reason::ChangesSchema);
        }
        table += 4;
        require_temporary(tokens, table)?;
    }
    Ok(())
}

fn check_alteration(proof: &mut Proof, table: usize) -> Verdict {
    let tokens = proof.tokens;
    let (_, end) = tokens.dotted_name(table);
    let action = tokens.skip_sequence(end, &["WITH", "CHECK NOCHECK"]);
    proof.covered.insert(action);
    require_temporary(tokens, table)?;
    let stays_in_table = tokens.is(action, "ADD REBUILD CHECK NOCHECK")
        || tokens.reads(action, &["ALTER DROP", "COLUMN CONSTRAINT"]);
    if stays_in_table {
        Ok(())
    } else {
        Err(Reason::ReachesFurther)
    }
}
