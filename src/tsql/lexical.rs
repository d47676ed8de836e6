//! What can be told from a text's words alone.

use super::lexer::lex;
use super::tokens::TokenKind;
use super::word::Word;

/// The names that a text uses outside its comments and strings, and whether it selects `*`.
/// Returns `None` if the text cannot be split into tokens.
pub fn names_in(text: &str) -> Option<(Vec<String>, bool)> {
    let tokens = lex(text).ok()?;
    let mut names = Vec::new();
    let mut selects_all = false;
    for index in 0..tokens.len() {
        if tokens.is_name(index) {
            names.push(tokens.name(index));
        }
        if tokens.reads(index, &["SELECT DISTINCT . , PERCENT TIES", "*"]) {
            selects_all = true;
        }
    }
    Some((names, selects_all))
}

/// Whether `QUOTED_IDENTIFIER` can change what a module's text means. SQL that it builds inherits the option.
pub fn depends_on_quoted_identifier(text: &str) -> bool {
    let Ok(tokens) = lex(text) else {
        return text.contains('"');
    };
    let runs_strings = tokens.find(0..tokens.len(), "EXEC EXECUTE").is_some();
    (0..tokens.len()).any(|index| match tokens.kind(index) {
        Some(TokenKind::Text) => runs_strings && tokens.text(index).contains('"'),
        _ => tokens.text(index).starts_with('"'),
    })
}

/// The text without its comments and the contents of its strings, which may hold a password.
pub fn without_strings(text: &str) -> String {
    let Ok(tokens) = lex(text) else {
        // Without tokens, anything after the first quote could be inside a string.
        let first_quote = text.find(['\'', '"']).unwrap_or(text.len());
        return text[..first_quote].to_owned();
    };
    let shown = |index| {
        if tokens.kind(index) == Some(TokenKind::Text) {
            "'…'"
        } else {
            tokens.text(index)
        }
    };
    (0..tokens.len()).map(shown).collect::<Vec<_>>().join(" ")
}

/// The text with each run of comments and spacing as one space.
pub fn without_comments(text: &str) -> String {
    redacted(text, None, |_| None).unwrap_or_else(|| text.to_owned())
}

/// The same, with `value` in place of each string and number, and with what `rename` gives in place of a
/// name. `None` if the text cannot be split into tokens.
pub fn redacted<'a>(
    text: &str,
    value: Option<&str>,
    rename: impl Fn(Word) -> Option<&'a str>,
) -> Option<String> {
    let tokens = lex(text).ok()?;
    let mut out = String::with_capacity(text.len());
    for index in 0..tokens.len() {
        if tokens.has_gap_before(index) {
            out.push(' ');
        }
        let written = tokens.text(index);
        // With QUOTED_IDENTIFIER off, double quotes make a string.
        let is_value =
            tokens.is_string(index) || tokens.is_number(index) || written.starts_with('"');
        let shown = if is_value {
            value
        } else if tokens.is_name(index) {
            rename(Word {
                tokens: &tokens,
                index,
            })
        } else {
            None
        };
        out += shown.unwrap_or(written);
    }
    Some(out)
}

/// Whether one pair of parentheses holds all of the text.
pub fn is_enclosed(text: &str) -> bool {
    lex(text).is_ok_and(|tokens| tokens.is(0, "(") && tokens.after_group(0) == tokens.len())
}
