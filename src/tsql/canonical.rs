//! What a definition's text means, apart from how it is written.

use std::collections::HashSet;

use super::lexer::lex;
use super::name::quote;
use super::statement::Heading;
use super::tokens::{TokenKind, Tokens};
use crate::text::one_line;

/// Of anything that holds no operator.
const ATOM: u8 = 9;
/// After these a parenthesis only groups.
const BEFORE_AN_EXPRESSION: &str = "( , WHERE ON WHEN THEN ELSE HAVING SELECT IF WHILE RETURN BY";

/// An open parenthesis, with what has been seen inside it.
struct Group {
    open: usize,
    /// The weakest operator. `None` once it is known to be a list, a query or the like.
    weakest: Option<u8>,
}

pub fn canonical_expression(text: &str) -> String {
    match lex(text) {
        Ok(tokens) => canonical(&tokens, 0, true),
        Err(_) => one_line(text),
    }
}

/// Without its first words and its name. Outside dbo, a name with no schema may mean another object.
pub fn canonical_module(text: &str, schema: &str) -> String {
    match lex(text) {
        Ok(tokens) => canonical(
            &tokens,
            after_module_name(&tokens).unwrap_or(0),
            schema.eq_ignore_ascii_case("dbo"),
        ),
        Err(_) => one_line(text),
    }
}

fn after_module_name(tokens: &Tokens) -> Option<usize> {
    let heading = Heading::read(tokens, tokens.skip(0, ";"))?;
    Some(tokens.dotted_name(heading.end).1)
}

/// The same for any spacing, line ends, letter case, quoting of names, semicolons and needless
/// parentheses. Comments count, since they are a part of what is kept.
fn canonical(tokens: &Tokens, first: usize, is_in_dbo: bool) -> String {
    let needless = needless_parentheses(tokens);
    let mut text = String::new();
    for index in 0..=tokens.len() {
        text.extend(tokens.gap_before(index).split_whitespace());
        let is_dbo = |at: usize| {
            tokens.is_name(at)
                && tokens.is(at + 1, ".")
                && !tokens.follows(at, ".")
                && tokens.name(at).eq_ignore_ascii_case("dbo")
        };
        let is_default_schema =
            is_in_dbo && (is_dbo(index) || index.checked_sub(1).is_some_and(is_dbo));
        if index < first || is_default_schema || needless.contains(&index) || tokens.is(index, ";")
        {
            continue;
        }
        match tokens.kind(index) {
            Some(TokenKind::Text) => text += &tokens.text(index).replace("\r\n", "\n"),
            Some(TokenKind::Quoted) if needs_quotes(&tokens.name(index)) => {
                text += &quote(&tokens.name(index).to_lowercase());
            }
            _ => text += &tokens.name(index).to_lowercase(),
        }
        text.push('\0');
    }
    text
}

/// Whether the bare name would be read as something else, such as a number or a keyword.
fn needs_quotes(name: &str) -> bool {
    !lex(name).is_ok_and(|bare| bare.is_name(0) && bare.name(0) == name)
}

/// How tightly an operator binds.
fn precedence(tokens: &Tokens, index: usize) -> Option<u8> {
    let levels = [
        "OR",
        "AND",
        "NOT",
        "= < > ! LIKE IN IS BETWEEN",
        "+ - & | ^",
        "* / %",
        "~ COLLATE",
    ];
    levels
        .iter()
        .position(|words| tokens.is(index, words))
        .map(|level| level as u8 + 1)
}

/// The indexes of those that change nothing in how the operators group.
fn needless_parentheses(tokens: &Tokens) -> HashSet<usize> {
    let mut needless = HashSet::new();
    let mut groups: Vec<Group> = Vec::new();
    for index in 0..tokens.len() {
        let mut found = Some(ATOM);
        if tokens.is(index, "(") {
            groups.push(Group {
                open: index,
                weakest: found,
            });
            continue;
        } else if tokens.is(index, ")") {
            if let Some(group) = groups
                .pop()
                .filter(|group| group.is_needless(tokens, index))
            {
                needless.extend([group.open, index]);
                found = group.weakest;
            }
        } else if let Some(level) = precedence(tokens, index) {
            found = Some(level);
        } else if tokens.is(index, ", SELECT AS CASE OVER") {
            found = None;
        }
        if let Some(outer) = groups.last_mut() {
            outer.weakest = outer.weakest.min(found);
        }
    }
    needless
}

impl Group {
    fn is_needless(&self, tokens: &Tokens, close: usize) -> bool {
        const AND: u8 = 2;
        let previous = self.open.checked_sub(1);
        let left = previous.and_then(|at| precedence(tokens, at));
        let only_groups = previous.is_none()
            || tokens.follows(self.open, BEFORE_AN_EXPRESSION)
            || (left.is_some() && !tokens.follows(self.open, "IN"));
        let (left, right) = (
            left.unwrap_or(0),
            precedence(tokens, close + 1).unwrap_or(0),
        );
        let binds_first = |weakest: u8| {
            (weakest > left || (weakest == left && weakest <= AND)) && weakest >= right
        };
        only_groups && !tokens.is(close + 1, ".") && self.weakest.is_some_and(binds_first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_changes_the_meaning_counts() {
        for (left, right, is_same) in [
            ("((0))", "0", true),
            (
                "([a]>(0) AND [dbo].[f]([B])=(1))",
                "((a > 0) and (f(b) = 1))",
                true,
            ),
            ("a + (b * c)", "(a+b*c)", true),
            ("a OR (b OR (c))", "a OR b OR c", true),
            ("x IN ((1), 2)", "x in (1,2)", true),
            ("'a\r\nb'", "'a\nb'", true),
            ("((a + b)) * c", "a + b * c", false),
            ("a - (b - c)", "a - b - c", false),
            ("a / (b * c)", "a / b * c", false),
            ("NOT (a = 1 AND b = 1)", "NOT a = 1 AND b = 1", false),
            (
                "(a = 1 OR b = 1) AND c = 1",
                "a = 1 OR b = 1 AND c = 1",
                false,
            ),
            ("'a'", "'A'", false),
            ("'a  b'", "'a b'", false),
            ("[a b]", "a b", false),
            ("[1]", "1", false),
            ("[user]", "user", false),
            ("[User]", "\"user\"", true),
            ("[Größe]", "größe", true),
            ("other.dbo.f(1)", "other.f(1)", false),
        ] {
            assert_eq!(
                canonical_expression(left) == canonical_expression(right),
                is_same,
                "{left}"
            );
        }
        let view = |text| canonical_module(text, "dbo");
        assert_eq!(
            view("-- Why\r\nCREATE OR ALTER VIEW [dbo].[v]\r\nAS SELECT [a] FROM dbo.t;\r\n"),
            view("--  Why\ncreate view old as select a from t")
        );
        assert_ne!(
            view("CREATE VIEW v AS SELECT 1 a -- one"),
            view("CREATE VIEW v AS SELECT 1 a")
        );
    }
}
