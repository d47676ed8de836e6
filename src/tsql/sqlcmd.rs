//! The part of sqlcmd's language that deployment scripts use: `:setvar`, `$(name)` and `:on error exit`.
//!
//! This runs before the lexer, which refuses every command and variable that is left.

use std::borrow::Cow;
use std::collections::HashMap;

use super::flaw::{Flaw, MAX_BYTES, Place, Unreadable};

/// The longest name that a variable may have, in bytes.
const LONGEST_NAME: usize = 128;

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Code,
    LineComment,
    /// With how many are open.
    BlockComment(usize),
    /// A string or a quoted name, with the character that closes it.
    Quotes(char),
}

enum Command {
    /// With no value, it removes the variable.
    SetVariable(String, Option<String>),
    /// Any error ends a script already.
    ExitOnError,
}

/// The script without its commands, and with the values that it gave its variables. Every line keeps its number.
/// A text with no command is not sqlcmd's, so a `$(…)` in one of its strings stays as it is.
pub fn without_sqlcmd(text: &str) -> Result<Cow<'_, str>, Unreadable> {
    if text.len() > MAX_BYTES || !text.contains(':') {
        return Ok(text.into());
    }
    let mut values: HashMap<String, String> = HashMap::new();
    let mut plain = String::with_capacity(text.len());
    let mut within = Within::Code;
    let mut has_command = false;
    let mut first_unknown = None;
    let mut at = 0;
    while at < text.len() {
        let rest = &text[at..];
        if within == Within::Code && (at == 0 || text[..at].ends_with('\n')) {
            let line = rest.split(['\r', '\n']).next().unwrap_or_default();
            if let Some(command) = Command::read(line) {
                match command {
                    Command::SetVariable(name, Some(value)) => _ = values.insert(name, value),
                    Command::SetVariable(name, None) => _ = values.remove(&name),
                    Command::ExitOnError => {}
                }
                has_command = true;
                at += line.len();
                continue;
            }
        }
        if matches!(within, Within::Code | Within::Quotes(_))
            && let Some(name) = variable_at(rest)
        {
            match values.get(&name.to_lowercase()) {
                Some(value) => plain += value,
                None => _ = first_unknown.get_or_insert((at, name)),
            }
            if plain.len() > MAX_BYTES {
                return Err(Unreadable::TooLong { bytes: plain.len() });
            }
            at += name.len() + "$()".len();
            continue;
        }
        let (length, next) = within.step(rest);
        plain += &rest[..length];
        at += length;
        within = next;
    }
    match first_unknown {
        _ if !has_command => Ok(text.into()),
        Some((at, name)) => Err(Unreadable::At {
            found: format!("The sqlcmd variable `$({name})`"),
            place: Place::of(text, at),
            flaw: Flaw::SqlcmdVariable,
        }),
        None => Ok(plain.into()),
    }
}

impl Within {
    /// How many bytes to take from `rest`, and where the text stands after them.
    fn step(self, rest: &str) -> (usize, Self) {
        let first = rest.chars().next().unwrap_or_default();
        let is_doubled = rest[first.len_utf8()..].starts_with(first);
        match (self, first) {
            (Self::Code, '-') if is_doubled => (2, Self::LineComment),
            (Self::Code, '/') if rest.starts_with("/*") => (2, Self::BlockComment(1)),
            (Self::Code, '\'' | '"') => (1, Self::Quotes(first)),
            (Self::Code, '[') => (1, Self::Quotes(']')),
            (Self::LineComment, '\n') => (1, Self::Code),
            (Self::BlockComment(open), '/') if rest.starts_with("/*") => {
                (2, Self::BlockComment(open + 1))
            }
            (Self::BlockComment(1), '*') if rest.starts_with("*/") => (2, Self::Code),
            (Self::BlockComment(open), '*') if rest.starts_with("*/") => {
                (2, Self::BlockComment(open - 1))
            }
            (Self::Quotes(closer), _) if first == closer && is_doubled => (2, self),
            (Self::Quotes(closer), _) if first == closer => (1, Self::Code),
            _ => (first.len_utf8(), self),
        }
    }
}

impl Command {
    fn read(line: &str) -> Option<Self> {
        let line = line.trim_start_matches([' ', '\t', '\u{feff}']);
        let (verb, rest) = first_word(line.strip_prefix(':')?);
        let (name, rest) = first_word(rest);
        let (value, rest) = first_value(rest)?;
        if !rest.is_empty() && !rest.starts_with("--") {
            return None;
        }
        if verb.eq_ignore_ascii_case("on") {
            let exits = name.eq_ignore_ascii_case("error") && value?.eq_ignore_ascii_case("exit");
            return exits.then_some(Self::ExitOnError);
        }
        let uses_variable = value.as_ref().is_some_and(|value| value.contains("$("));
        let is_plain = verb.eq_ignore_ascii_case("setvar") && is_name(name) && !uses_variable;
        is_plain.then(|| Self::SetVariable(name.to_lowercase(), value))
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
    (word, rest.trim())
}

/// A word, or a text in double quotes, and what follows it. `None` if the quotes are not closed.
fn first_value(text: &str) -> Option<(Option<String>, &str)> {
    let Some(mut rest) = text.strip_prefix('"') else {
        let (word, rest) = first_word(text);
        return Some(((!word.is_empty()).then(|| word.to_owned()), rest));
    };
    let mut value = String::new();
    loop {
        let (part, after) = rest.split_once('"')?;
        value += part;
        let Some(after_second) = after.strip_prefix('"') else {
            return Some((Some(value), after.trim()));
        };
        value.push('"');
        rest = after_second;
    }
}

fn variable_at(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("$(")?;
    let end = rest.bytes().take(LONGEST_NAME).position(|it| it == b')')?;
    Some(&rest[..end]).filter(|name| is_name(name))
}

fn is_name(text: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    !text.is_empty() && text.chars().all(is_part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scripts_own_values_take_the_place_of_its_variables() {
        for (text, expected) in [
            (":setvar Db \"a \"\"b\"\r\nUSE [$(db)]", "\r\nUSE [a \"b]"),
            (
                "\u{feff}:SETVAR a 1 -- one\n  :on error exit\nPRINT '$(a)'\n:setvar a \"\"\nPRINT 2$(a)",
                "\n\nPRINT '1'\n\nPRINT 2",
            ),
            (":setvar a 1\n-- $(b)\n/* $(b) */", "\n-- $(b)\n/* $(b) */"),
        ] {
            assert_eq!(without_sqlcmd(text).unwrap(), expected);
        }
    }

    #[test]
    fn what_only_looks_like_a_command_is_left_to_the_lexer() {
        for text in [
            "PRINT 'a: $(PATH)'",
            "PRINT 'it''s\n:setvar a 1\n$(a)'",
            "/* /* */\n:setvar a 1\n*/ PRINT '$(a)'",
            ":setvar a $(PATH)",
            ":setvar a \"open",
            ":on error ignore",
            ":r other.sql",
        ] {
            assert_eq!(without_sqlcmd(text).unwrap(), text);
        }
    }

    #[test]
    fn no_value_comes_from_elsewhere_and_none_grows_past_the_limit() {
        for text in [
            ":on error exit\nPRINT '$(PATH)'",
            ":setvar a 1\n:setvar a\nPRINT '$(a)'",
        ] {
            let unreadable = without_sqlcmd(text).unwrap_err();
            let is_unknown = |flaw| flaw == Flaw::SqlcmdVariable;
            assert!(matches!(unreadable, Unreadable::At { flaw, .. } if is_unknown(flaw)));
        }
        let text = format!(
            ":setvar a {}\n{}",
            "x".repeat(400_000),
            "$(a)".repeat(100_000)
        );
        let unreadable = without_sqlcmd(&text).unwrap_err();
        assert!(matches!(unreadable, Unreadable::TooLong { .. }));
    }
}
