//! Reads an env file, which other programs may share.
//!
//! Nothing in a value is expanded or unescaped. Dotenv libraries would turn `Pa$$w0rd` into `Pa`,
//! and `db\north` into two lines.

use std::path::Path;

use super::foreign;
use super::variables::{Variables, setting_for};
use crate::error::{Error, Result};

#[derive(Default)]
pub struct EnvFile {
    /// Each value as a setting reads it, without a comment at the end of its line.
    pub variables: Variables,
    /// Each value with any such comment, for a variable that `password_env` names.
    pub literal: Variables,
    pub notes: Vec<String>,
}

pub fn parse(text: &str, path: &Path) -> Result<EnvFile> {
    let lines: Vec<&str> = text.lines().flat_map(|line| line.split('\r')).collect();
    let mut file = EnvFile::default();
    let mut skipped = Vec::new();
    let mut our_value_is_unfinished = false;
    let mut next = 0;
    while let Some(line) = lines.get(next).map(|line| line.trim_start()) {
        next += 1;
        if line.is_empty() || line.starts_with(['#', ';']) || line.starts_with("//") {
            continue;
        }
        let Some((padded_name, value)) = assignment(line) else {
            if our_value_is_unfinished || mentions_ours(line) {
                return Err(Error::invalid(
                    format!("Line {next} of {} is not NAME=value.", path.display()),
                    "Write each setting as NAME=value. Put a value of several lines in quotes; \
                     start a comment with #.",
                ));
            }
            skipped.push(next.to_string());
            continue;
        };
        let name = padded_name.trim().to_ascii_uppercase();
        // In `NAME = value` the spaces are layout. In `NAME= value` they could start a password.
        let is_padded = padded_name.ends_with([' ', '\t']);
        let without_layout = |text: &str| {
            if is_padded {
                text.trim_start().to_owned()
            } else {
                text.to_owned()
            }
        };

        let mut quoted = unquote(value).map(str::to_owned);
        if quoted.is_none()
            && !is_secret(&name)
            && let Some((joined, more_lines)) = continued(value, &lines[next..])
        {
            quoted = Some(joined);
            next += more_lines;
        }
        // If a value of ours seems to go on, a stray line after it is an error, and not someone
        // else's.
        our_value_is_unfinished = quoted.is_none()
            && is_ours(&name)
            && !is_secret(&name)
            && value.trim_end().ends_with([';', ',', '\\', '[', '{']);
        let uncommented = without_layout(without_comment(&name, value));
        let setting = quoted.clone().unwrap_or(uncommented);
        let literal = quoted.unwrap_or_else(|| without_layout(value));
        file.variables.insert(name.clone(), setting);
        file.literal.insert(name, literal);
    }
    if !skipped.is_empty() {
        let lines = skipped.join(", ");
        file.notes.push(format!(
            "These lines of {} are not NAME=value, and were skipped: {lines}.",
            path.display()
        ));
    }
    Ok(file)
}

/// The name and the value, each with any spaces around it.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start();
    let line = line
        .strip_prefix("export")
        .filter(|rest| rest.starts_with([' ', '\t']))
        .unwrap_or(line);
    let is_name = |name: &str| {
        name.trim()
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    line.split_once('=').filter(|(name, _)| is_name(name))
}

fn is_ours(name: &str) -> bool {
    setting_for(name).is_some() || foreign::reads(name)
}

/// Whether a line that cannot be read was meant for us, as `set MSSQL_HOST=db` or `READONLY: true`
/// is.
fn mentions_ours(line: &str) -> bool {
    let mut words = line
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty());
    let starts_with_ours = words
        .next()
        .is_some_and(|first| is_ours(&first.to_ascii_uppercase()));
    starts_with_ours || words.any(is_ours)
}

fn is_secret(name: &str) -> bool {
    name.ends_with("PASSWORD") || name.ends_with("TOKEN") || name.ends_with("SECRET")
}

/// What stands between a value's outer quotes. A comment may follow them.
fn unquote(value: &str) -> Option<&str> {
    let value = value.trim();
    let quote = value.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    before_closing_quote(&value[1..], quote)
}

fn before_closing_quote(text: &str, quote: char) -> Option<&str> {
    let comment_follows = |index: &usize| {
        let after = &text[index + 1..];
        after.starts_with([' ', '\t']) && after.trim_start().starts_with('#')
    };
    if let Some(inside) = text.trim_end().strip_suffix(quote) {
        return Some(inside);
    }
    let mut quotes = text.match_indices(quote).map(|(index, _)| index);
    let closing = quotes.find(comment_follows)?;
    Some(&text[..closing])
}

/// A value whose quote closes on a later line, and the number of further lines that it takes.
fn continued(value: &str, later_lines: &[&str]) -> Option<(String, usize)> {
    let value = value.trim_start();
    let quote = value.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    if value.matches(quote).count().is_multiple_of(2) {
        return None;
    }
    let mut joined = value[1..].to_owned();
    for (index, line) in later_lines.iter().enumerate() {
        // A quote that is never closed must not swallow the settings below it.
        if assignment(line).is_some_and(|(name, _)| starts_new_variable(name.trim())) {
            return None;
        }
        joined.push('\n');
        // A line of JSON can end in a double quote of its own, so the quotes must also pair up.
        if let Some(last) = before_closing_quote(line, quote) {
            let inner_quotes = joined.matches(quote).count() + last.matches(quote).count();
            if quote == '\'' || inner_quotes.is_multiple_of(2) {
                return Some((joined + last, index + 1));
            }
        }
        joined.push_str(line);
    }
    None
}

/// Tells `MSSQL_USER` from a key such as `Encrypt` or `UID` in a connection string of several
/// lines.
fn starts_new_variable(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    let is_read_here = is_ours(&upper) && upper != "ENCRYPT";
    is_read_here || (name == upper && name.contains('_') && name != "TDS_VERSION")
}

/// An unquoted value up to its comment. A password is never cut, alone or inside a longer value.
fn without_comment<'a>(name: &str, value: &'a str) -> &'a str {
    if is_secret(name) {
        return value;
    }
    for (index, _) in value.match_indices('#') {
        let (before, comment) = value.split_at(index);
        let is_number_sign = comment[1..].starts_with(|c: char| c.is_ascii_digit());
        if before.ends_with([' ', '\t'])
            && !is_number_sign
            && !could_be_in_password(name, before, comment)
        {
            return before.trim_end();
        }
    }
    value
}

fn could_be_in_password(name: &str, before: &str, comment: &str) -> bool {
    if name.ends_with("CONNECTIONS") {
        return serde_json::from_str::<serde::de::IgnoredAny>(before).is_err()
            && !before.trim().is_empty();
    }
    if name == "MSSQL_CONNECTION_STRING" || foreign::URL_VARIABLES.contains(&name) {
        let last_pair = before
            .rsplit(';')
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase();
        let ends_in_password = ["password", "pwd", "secret"]
            .iter()
            .any(|key| last_pair.contains(key));
        return ends_in_password || comment.contains([';', '"', '\'', '}', '@']);
    }
    false
}
