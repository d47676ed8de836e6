//! A module or a synonym that names its own database means whichever database it is in.

use std::collections::HashSet;

use super::part::Id;
use crate::catalog::definitions::Definitions;
use crate::text::same_name;
use crate::tsql::{Edits, ObjectName, Outline, Word, quote_if_needed};

/// What tells a database's name from a schema, an alias or a server that is called the same.
struct Names<'a> {
    database: &'a str,
    schemas: HashSet<Id>,
    objects: HashSet<Id>,
}

/// Gives the rows the texts that they would have in the database called `home`.
pub fn relocate(rows: &mut Definitions, home: &str) {
    let object = |schema, name| Id::of_object(&ObjectName::in_schema(schema, name));
    let names = Names {
        database: &rows.database,
        schemas: rows
            .schemas
            .iter()
            .map(|it| Id::of_schema(&it.name))
            .collect(),
        objects: rows
            .objects
            .iter()
            .map(|it| object(&it.schema, &it.name))
            .collect(),
    };
    let modules = rows.modules.iter_mut().map(|row| &mut row.definition);
    let synonyms = rows.synonyms.iter_mut().map(|row| &mut row.definition);
    for text in modules.chain(synonyms).flatten() {
        *text = names.replaced(text, &quote_if_needed(home));
    }
    rows.database = home.to_owned();
}

impl Names<'_> {
    /// The text with `home` wherever the database qualifies a name, in its strings too.
    fn replaced(&self, text: &str, home: &str) -> String {
        if !text.contains('.') {
            return text.to_owned();
        }
        let Ok(outline) = Outline::of(text) else {
            return text.to_owned();
        };
        let mut edits = Edits::default();
        for word in outline
            .words(outline.all())
            .filter(|&word| self.is_qualifier(word))
        {
            edits.replace(word.span(), home);
        }
        for string in outline.strings() {
            edits.replace(string, self.in_string(outline.text(string), home));
        }
        outline.as_written(&edits)
    }

    /// A string may hold any fragment of SQL, so each line between its quotes is read alone.
    fn in_string(&self, literal: &str, home: &str) -> String {
        const ENDS: [char; 5] = ['\'', '\n', '(', ')', '['];
        let home = home.replace('\'', "''");
        let mut result = String::new();
        for piece in literal.split_inclusive(&ENDS[..4]) {
            let code = piece.trim_end_matches(ENDS);
            result += &self.replaced(code, &home);
            result += &piece[code.len()..];
        }
        result
    }

    fn is_qualifier(&self, word: Word) -> bool {
        let starts_name = word.is_qualifier() && !word.follows_dot();
        if !starts_name || !same_name(&word.name(), self.database) {
            return false;
        }
        let parts = word.with_later_parts();
        let [first, second, third, rest @ ..] = &parts[..] else {
            return false;
        };
        let has_object = |schema, name| {
            self.objects
                .contains(&Id::of_object(&ObjectName::in_schema(schema, name)))
        };
        if has_object(second, third) {
            return true;
        }
        // It may name a system view, or a table that a procedure makes.
        let is_schema = second.is_empty() || self.schemas.contains(&Id::of_schema(second));
        is_schema && rest.is_empty() && !has_object(first, second)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn relocated(text: &str) -> String {
        let rows = json!({
            "database": "Dev",
            "schemas": [{"name": "dbo"}, {"name": "sys"}, {"name": "Dev"}, {"name": "Staff"}],
            "objects": [{"schema": "dbo", "name": "t"}, {"schema": "Dev", "name": "Staff"}],
            "modules": [{"object_id": 1, "definition": text}],
        });
        let mut rows = serde_json::from_value(rows).unwrap();
        relocate(&mut rows, "Bob's");
        rows.modules.remove(0).definition.unwrap()
    }

    #[test]
    fn only_the_database_is_renamed() {
        for (text, expected) in [
            ("FROM [dev] . dbo.t", "FROM [Bob's] . dbo.t"),
            ("Dev.dbo.t.a, Dev..t", "[Bob's].dbo.t.a, [Bob's]..t"),
            ("FROM Dev.sys.objects", "FROM [Bob's].sys.objects"),
            ("OBJECT_ID(N'Dev.dbo.t')", "OBJECT_ID(N'[Bob''s].dbo.t')"),
            ("'(FROM [Dev].dbo.[' + @a", "'(FROM [Bob''s].dbo.[' + @a"),
        ] {
            assert_eq!(relocated(text), expected);
        }
        for other in [
            "FROM far.Dev.dbo.t",
            "FROM Dev.Staff.dbo.t",
            "SELECT Dev.Staff.Id FROM Dev.Staff",
            "SELECT Dev.doc.value('a', 'int') FROM t AS Dev",
            "'dev.example.com', 'Dev...', 'Dev' -- Dev.dbo.t",
        ] {
            assert_eq!(relocated(other), other);
        }
    }
}
