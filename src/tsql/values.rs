//! The values in a text that the guard has accepted: its strings, and parameters that stand for
//! NULL.

use super::keywords::listed;
use super::lexer::lex;
use super::name::quote;
use super::tokens::{Replacement, TokenKind, Tokens, before};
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
        if tokens.kind(index) == Some(TokenKind::Text) {
            let quoted = tokens.text(index).trim_start_matches(['N', 'n']);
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
pub fn variables_in(sql: &str) -> std::collections::HashSet<String> {
    let Ok(tokens) = lex(sql) else {
        return Default::default();
    };
    let variables =
        (0..tokens.len()).filter(|&index| tokens.kind(index) == Some(TokenKind::Variable));
    variables
        .map(|index| tokens.text(index)[1..].to_ascii_lowercase())
        .collect()
}

/// The text with each of these parameters replaced by the items of its list. An error gives the name
/// of one that is used anywhere but as the whole of `IN (@name)`.
pub fn with_lists<'a>(sql: &str, lists: &[(&'a str, String)]) -> Result<String, &'a str> {
    let Ok(tokens) = lex(sql) else {
        return Ok(sql.to_owned());
    };
    let mut out = String::with_capacity(sql.len());
    let mut copied = 0;
    for index in (0..tokens.len()).filter(|&index| tokens.kind(index) == Some(TokenKind::Variable))
    {
        let used = &tokens.text(index)[1..];
        let Some((name, items)) = lists.iter().find(|(name, _)| same_name(name, used)) else {
            continue;
        };
        if !tokens.reads(before(index, 2), &["IN", "("]) || !tokens.is(index + 1, ")") {
            return Err(name);
        }
        out.push_str(&sql[copied..tokens.span(index).start]);
        out.push_str(items);
        copied = tokens.span(index).end;
    }
    Ok(out + &sql[copied..])
}

/// The text with NULL in place of each of these parameters. A parameter must have a type, and
/// whichever it had would decide the type of `ISNULL(@p, column)` and so convert the column. One
/// that the text assigns to stays a variable.
pub fn with_nulls(sql: &str, names: &[&str]) -> String {
    let Ok(tokens) = lex(sql) else {
        return sql.to_owned();
    };
    let key = |index: usize| tokens.text(index)[1..].to_ascii_lowercase();
    let variables =
        || (0..tokens.len()).filter(|&index| tokens.kind(index) == Some(TokenKind::Variable));
    let mut nulls: std::collections::HashSet<String> =
        names.iter().map(|name| name.to_ascii_lowercase()).collect();
    for index in variables().filter(|&index| is_assigned(&tokens, index)) {
        nulls.remove(&key(index));
    }

    let mut out = String::with_capacity(sql.len());
    let mut copied = 0;
    for index in variables().filter(|&index| nulls.contains(&key(index))) {
        // SQL Server refuses NULLIF(NULL, x), whose value is NULL.
        let starts_nullif =
            tokens.reads(before(index, 2), &["NULLIF", "("]) && tokens.is(index + 1, ",");
        let replaced = if starts_nullif {
            let closing = tokens.after_group(index - 1) - 1;
            tokens.span(index - 2).start..tokens.span(closing).end
        } else {
            tokens.span(index)
        };
        if replaced.start < copied {
            continue;
        }
        out.push_str(&sql[copied..replaced.start]);
        out.push_str(" NULL ");
        // Errors must still name the caller's own lines.
        out.extend(sql[replaced.clone()].matches('\n'));
        copied = replaced.end;
    }
    out + &sql[copied..]
}

pub fn is_assigned(tokens: &Tokens, index: usize) -> bool {
    let operator = tokens.skip_one(index + 1, "+ - * / % & | ^");
    let follows_top = tokens.ends_operand(before(index, 1));
    let starts_item =
        tokens.follows(index, "SET SELECT DISTINCT ALL PERCENT TIES ,") || follows_top;
    (starts_item && tokens.is(operator, "=")) || tokens.follows(index, "INTO")
}

/// An update's `target SET …`, with `table` before each of the `columns` that its values read outside
/// any subquery.
pub fn qualified(text: &str, table: &str, columns: &[&str]) -> String {
    const TAKE_A_WORD: &str = "DATEADD DATEDIFF DATEDIFF_BIG DATEPART DATENAME CONVERT TRY_CONVERT";
    let Ok(tokens) = lex(text) else {
        return text.to_owned();
    };
    let mut replacements = Vec::new();
    let mut index = tokens.find_outermost(0, "SET").unwrap_or(tokens.len());
    while index < tokens.len() {
        let is_assigned = tokens.depth(index) == 0 && tokens.follows(index, "SET ,");
        let is_value = tokens.is_name(index)
            && !is_assigned
            && !tokens.follows(index, ". AS")
            && !tokens.is(index + 1, ". (")
            && !tokens.reads(before(index, 2), &[TAKE_A_WORD, "("]);
        if is_value
            && columns
                .iter()
                .any(|column| same_name(column, &tokens.name(index)))
        {
            replacements.push(Replacement {
                tokens: index..index + 1,
                text: format!("{}.{}", quote(table), tokens.text(index)),
            });
        }
        let is_subquery = tokens.reads(index, &["(", "SELECT"]);
        index = if is_subquery {
            tokens.after_group(index)
        } else {
            index + 1
        };
    }
    tokens.render_part(0, &replacements)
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
