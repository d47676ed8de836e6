//! Names of database objects: reading them as people type them, and quoting them for SQL.

use super::collation::is_ordinary;
use super::keywords::{self, WordClass};
use super::lexer::lex;
use super::span::Span;
use super::tokens::Tokens;

/// A name as a text writes it.
#[derive(Debug, Clone)]
pub struct Name {
    pub span: Span,
    /// Without their quotes. One that is left out is empty.
    pub parts: Vec<String>,
    /// Whether it is a variable, which only a target can be.
    pub is_variable: bool,
}

impl Name {
    pub(super) fn read(tokens: &Tokens, start: usize) -> Self {
        if tokens.is_variable(start) && !tokens.is(start + 1, ".") {
            return Self {
                span: Span::at(start),
                parts: vec![tokens.text(start).to_owned()],
                is_variable: true,
            };
        }
        let (parts, end) = tokens.dotted_name(start);
        Self {
            span: Span::of(start..end),
            parts,
            is_variable: false,
        }
    }

    pub fn last(&self) -> &str {
        self.parts.last().map_or("", String::as_str)
    }

    /// Its only part, if it has no schema.
    pub fn alone(&self) -> Option<&str> {
        match &self.parts[..] {
            [name] if !name.is_empty() && !self.is_variable => Some(name),
            _ => None,
        }
    }

    pub fn schema(&self) -> Option<&str> {
        match &self.parts[..] {
            [.., schema, _] if !schema.is_empty() => Some(schema),
            _ => None,
        }
    }

    pub fn object(&self) -> ObjectName {
        ObjectName::from_parts(self.parts.clone())
    }

    /// Whether it is a `#local` table and nothing more. In `#a.b`, `#a` is a schema or a database.
    pub fn is_temporary(&self) -> bool {
        self.alone().is_some_and(is_temporary)
    }

    /// Whether it is a temporary table or a table variable.
    pub fn is_local(&self) -> bool {
        self.is_variable || self.is_temporary()
    }
}

/// A second `#` makes a table shared, and so might a character that a collation ignores.
pub fn is_temporary(name: &str) -> bool {
    name.strip_prefix('#')
        .is_some_and(|rest| rest.starts_with(is_ordinary))
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ObjectName {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub name: String,
}

impl ObjectName {
    /// Reads `Orders`, `sales.Orders`, `[Order Details]`, or `dbo.Order Details` with no quotes.
    pub fn parse(typed: &str) -> Self {
        let typed = typed.trim();
        if let Some(parts) = name_parts(typed) {
            return Self::from_parts(parts);
        }
        let unquoted = |part: &str| part.trim().trim_matches(['[', ']', '"', '`']).to_owned();
        Self::from_parts(typed.splitn(3, '.').map(unquoted).collect())
    }

    pub fn in_schema(schema: &str, name: &str) -> Self {
        Self {
            database: None,
            schema: Some(schema.to_owned()),
            name: name.to_owned(),
        }
    }

    pub fn from_parts(mut parts: Vec<String>) -> Self {
        let name = parts.pop().unwrap_or_default();
        let schema = parts.pop().filter(|part| !part.is_empty());
        // A server part stays joined to the database, so that it matches no database at all.
        let database = Some(parts.join(".")).filter(|part| !part.is_empty());
        Self {
            database,
            schema,
            name,
        }
    }
}

impl std::fmt::Display for ObjectName {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(schema) = &self.schema {
            write!(out, "{}.", quote_if_needed(schema))?;
        }
        out.write_str(&quote_if_needed(&self.name))
    }
}

/// The parts of a text that is one dotted name and nothing else. A part that is left out is empty.
pub fn name_parts(text: &str) -> Option<Vec<String>> {
    let tokens = lex(text).ok()?;
    let (parts, end) = tokens.dotted_name(0);
    (end == tokens.len()).then_some(parts)
}

pub fn quote(name: &str) -> String {
    format!("[{}]", name.replace(']', "]]"))
}

/// Adds brackets only where the name would not work without them, which keeps replies short.
pub fn quote_if_needed(name: &str) -> String {
    let plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && keywords::classify(name) == WordClass::Unreserved;
    if plain { name.to_owned() } else { quote(name) }
}

/// A `LIKE` pattern that finds `text` anywhere, with every wildcard taken as plain text.
pub fn contains_pattern(text: &str) -> String {
    format!(
        "%{}%",
        text.replace('[', "[[]")
            .replace('%', "[%]")
            .replace('_', "[_]")
    )
}

/// A part of the name that is spelt the same in a module's text, however the name is quoted or padded.
pub fn longest_plain_run(name: &str) -> &str {
    let runs = name.trim_end().split([']', '"', '\'']);
    runs.max_by_key(|run| run.len()).unwrap_or_default()
}

pub fn is_system_schema(schema: &str) -> bool {
    keywords::listed(schema, "sys INFORMATION_SCHEMA")
}

/// For a statement that a person will run, or one that cannot have parameters.
pub fn literal(text: &str) -> String {
    format!("N'{}'", text.replace('\'', "''"))
}

/// An expression for exactly this text. One literal would lose a backslash at the end of a line, with the line break.
pub fn text_expression(text: &str) -> String {
    let parts = literal(text)
        .replace("\\\n", "\\' + N'\n")
        .replace("\\\r", "\\' + N'\r");
    // Strings that are joined are cut at 4,000 characters, unless one of them is of this type.
    format!("CAST(N'' AS nvarchar(max)) + {parts}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_people_type_them() {
        for (typed, shown) in [
            ("Orders", "Orders"),
            (" sales.Orders ", "sales.Orders"),
            ("[Order Details]", "[Order Details]"),
            ("dbo.Order Details", "dbo.[Order Details]"),
            ("\"a.b\".[c]]d]", "[a.b].[c]]d]"),
            ("[dbo].Order", "dbo.[Order]"),
            ("Shop..User", "[User]"),
            ("O'Brien", "[O'Brien]"),
        ] {
            assert_eq!(ObjectName::parse(typed).to_string(), shown);
        }
        assert_eq!(
            ObjectName::parse("Shop..t").database.as_deref(),
            Some("Shop")
        );
    }

    #[test]
    fn wildcards_become_plain_text() {
        assert_eq!(contains_pattern("5%_[a]!"), "%5[%][_][[]a]!%");
    }
}
