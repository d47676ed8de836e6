//! The values in a text that the guard has accepted: its strings, and parameters that stand for
//! NULL.

use std::collections::HashSet;

use super::edits::{Edits, Layout};
use super::keywords::listed;
use super::lexer::lex;
use super::span::Span;
use super::tokens::before;
use super::word::Variable;
use crate::text::same_name;

#[derive(Default)]
pub struct Literals<'a> {
    /// The string literals, without their quotes.
    pub strings: Vec<&'a str>,
    pub sets_date_format: bool,
}

pub fn literals(sql: &str) -> Literals<'_> {
    let mut literals = Literals::default();
    let Ok(tokens) = lex(sql) else {
        return literals;
    };
    for index in 0..tokens.len() {
        if tokens.is_string(index) {
            let quoted = sql[tokens.bytes(index)].trim_start_matches(['N', 'n']);
            literals.strings.push(quoted.trim_matches('\''));
        }
        if tokens.reads(index, &["SET", "DATEFORMAT LANGUAGE"]) {
            literals.sets_date_format = true;
        }
    }
    literals
}

/// Whether it sets snapshot isolation anywhere.
pub fn sets_snapshot(sql: &str) -> bool {
    lex(sql)
        .is_ok_and(|tokens| (0..tokens.len()).any(|at| tokens.reads(at, &["LEVEL", "SNAPSHOT"])))
}

/// The variables that a text names, in lower case and without their `@`.
pub fn variables_in(sql: &str) -> HashSet<String> {
    let Ok(tokens) = lex(sql) else {
        return HashSet::new();
    };
    tokens.variables(tokens.all()).map(key_of).collect()
}

fn key_of(variable: Variable) -> String {
    variable.text()[1..].to_ascii_lowercase()
}

/// The text with each of these parameters replaced by the items of its list. An error gives the name
/// of one that is used anywhere but as the whole of `IN (@name)`.
pub fn with_lists<'a>(sql: &str, lists: &[(&'a str, String)]) -> Result<String, &'a str> {
    let Ok(tokens) = lex(sql) else {
        return Ok(sql.to_owned());
    };
    let mut edits = Edits::default();
    for variable in tokens.variables(tokens.all()) {
        let used = &variable.text()[1..];
        let Some((name, items)) = lists.iter().find(|(name, _)| same_name(name, used)) else {
            continue;
        };
        let index = variable.index;
        if !tokens.reads(before(index, 2), &["IN", "("]) || !tokens.is(index + 1, ")") {
            return Err(name);
        }
        edits.replace(variable.span(), items.as_str());
    }
    Ok(edits.print_all(&tokens, Layout::AsWritten))
}

/// The text with NULL in place of each of these parameters. A parameter must have a type, and
/// whichever it had would decide the type of `ISNULL(@p, column)` and so convert the column. One
/// that the text assigns to stays a variable.
pub fn with_nulls(sql: &str, names: &[&str]) -> String {
    let Ok(tokens) = lex(sql) else {
        return sql.to_owned();
    };
    let variables = || tokens.variables(tokens.all());
    let mut nulls: HashSet<String> = names.iter().map(|name| name.to_ascii_lowercase()).collect();
    for variable in variables().filter(|variable| variable.is_assigned()) {
        nulls.remove(&key_of(variable));
    }

    let mut edits = Edits::default();
    for variable in variables().filter(|&variable| nulls.contains(&key_of(variable))) {
        let index = variable.index;
        // SQL Server refuses NULLIF(NULL, x), whose value is NULL.
        if tokens.reads(before(index, 2), &["NULLIF", "("]) && tokens.is(index + 1, ",") {
            edits.replace(Span::of(index - 2..tokens.after_group(index - 1)), " NULL ");
        } else {
            edits.replace(variable.span(), " NULL ");
        }
    }
    edits.print_all(&tokens, Layout::Sent)
}

/// The text with a query of the catalog in place of each call of `COL_LENGTH`.
pub fn with_col_length_as_query(sql: &str) -> String {
    let Ok(tokens) = lex(sql) else {
        return sql.to_owned();
    };
    let mut edits = Edits::default();
    for index in 0..tokens.len() {
        if tokens.reads(index, &["COL_LENGTH", "("])
            && !tokens.follows(index, ".")
            && let [table, _column] = &tokens.items_in_group(index + 1)[..]
        {
            let query = "(SELECT max_length FROM sys.columns WHERE object_id = OBJECT_ID";
            edits.replace(Span::at(index), query);
            edits.replace(Span::at(table.end), ") AND name = ");
        }
    }
    edits.print_all(&tokens, Layout::AsWritten)
}

/// Whether a text draws on the clock, on chance or on a counter, and so may not give the same twice.
pub fn may_vary(text: &str) -> bool {
    const VARYING: &str = "NEWID NEWSEQUENTIALID RAND CRYPT_GEN_RANDOM GETDATE GETUTCDATE SYSDATETIME \
        SYSUTCDATETIME SYSDATETIMEOFFSET CURRENT_TIMESTAMP SCOPE_IDENTITY IDENT_CURRENT";
    let Ok(tokens) = lex(text) else {
        return true;
    };
    (0..tokens.len()).any(|index| {
        let is_name_of_function = tokens.is_name(index) && listed(&tokens.name(index), VARYING);
        is_name_of_function
            || tokens.is(index, VARYING)
            || tokens.reads(index, &["NEXT", "VALUE", "FOR"])
            || tokens.text(index).eq_ignore_ascii_case("@@IDENTITY")
    })
}

#[cfg(test)]
mod tests {
    use super::with_nulls;

    #[test]
    fn a_null_parameter_becomes_the_literal_unless_it_is_assigned() {
        for (sql, expected) in [
            (
                "SELECT ISNULL(@P1, name), '@p1', @p10 -- @p1",
                "SELECT ISNULL( NULL , name), '@p1', @p10 -- @p1",
            ),
            (
                "SELECT a WHERE @p1 = a OR @p1 IS NULL",
                "SELECT a WHERE  NULL  = a OR  NULL  IS NULL",
            ),
            (
                "SELECT ISNULL(NULLIF(@p1,\nLOWER(@p1)), name)",
                "SELECT ISNULL( NULL \n, name)",
            ),
            ("SET @p1 += 'x' SELECT @p1", "SET @p1 += 'x' SELECT @p1"),
            (
                "SELECT TOP (1) @p1 = name FROM t",
                "SELECT TOP (1) @p1 = name FROM t",
            ),
        ] {
            assert_eq!(with_nulls(sql, &["p1"]), expected);
        }
    }
}
