//! An entity-relationship diagram, in Mermaid's language.

use std::collections::{BTreeSet, HashSet};

use crate::catalog::{Basis, Link, SchemaIndex};

/// With more tables than this, only the columns of keys are drawn.
const MAX_TABLES_IN_FULL: usize = 25;

/// `tables` are positions in the index. Those at the ends of the links are drawn too.
pub fn mermaid(index: &SchemaIndex, tables: &[usize], links: &[&Link]) -> String {
    let ends = links.iter().flat_map(|link| [link.from, link.to]);
    let tables: BTreeSet<usize> = tables.iter().copied().chain(ends).collect();
    let referring = links
        .iter()
        .flat_map(|link| link.columns.iter().map(|(column, _)| (link.from, *column)));
    let referring: HashSet<(usize, usize)> = referring.collect();

    // Few names are legal in Mermaid, so each table has a number, and its name as a label.
    let mut text = "erDiagram\n".to_owned();
    for &position in &tables {
        let table = &index.objects[position];
        text += &format!(
            "  t{position}[\"{}\"] {{\n",
            label(&format!("{}.{}", table.object.schema, table.object.name))
        );
        for (at, column) in table.columns.iter().enumerate() {
            let keys = [
                (table.primary_key.contains(&at), "PK"),
                (referring.contains(&(position, at)), "FK"),
            ];
            let keys: Vec<&str> = keys
                .iter()
                .filter(|(holds, _)| *holds)
                .map(|(_, key)| *key)
                .collect();
            if keys.is_empty() && tables.len() > MAX_TABLES_IN_FULL {
                continue;
            }
            let name = word(column.name());
            let real_name =
                (name != column.name()).then(|| format!("\"{}\"", label(column.name())));
            let line = format!(
                "{} {name} {} {}",
                word(&column.sql_type),
                keys.join(", "),
                real_name.unwrap_or_default()
            );
            text += &format!("    {}\n", line.trim_end());
        }
        text += "  }\n";
    }
    for link in links {
        let child = &index.objects[link.from];
        let parent_end = if link.is_optional(index) { "|o" } else { "||" };
        let child_end = if link.is_one_to_one(index) {
            "o|"
        } else {
            "o{"
        };
        let line = if matches!(link.basis, Basis::Declared(_)) {
            "--"
        } else {
            ".."
        };
        let name = |&(at, _): &(usize, usize)| child.columns[at].name();
        let names: Vec<&str> = link.columns.iter().map(name).collect();
        text += &format!(
            "  t{} {parent_end}{line}{child_end} t{} : \"{}\"\n",
            link.to,
            link.from,
            label(&names.join(", "))
        );
    }
    text
}

/// For use inside quotes. Anything that Mermaid could read as its own is written as a character code.
fn label(text: &str) -> String {
    // It takes `direction` and a space for a command wherever they stand.
    let may_keep_spaces = !text.to_lowercase().contains("direction");
    let shown = |c: char| match c {
        '.' | ',' | '_' | '-' => c.to_string(),
        ' ' if may_keep_spaces => c.to_string(),
        _ if c.is_alphanumeric() => c.to_string(),
        _ => format!("#{};", u32::from(c)),
    };
    text.chars().map(shown).collect()
}

/// A column's name or type in the letters that Mermaid takes without quotes.
fn word(text: &str) -> String {
    let is_legal = |c: char| {
        c.is_ascii_alphanumeric()
            || matches!(c, '(' | ')')
            || (c.is_alphabetic() && ('\u{c0}'..='\u{ffff}').contains(&c))
    };
    let word: String = text
        .chars()
        .map(|c| if is_legal(c) { c } else { '_' })
        .collect();
    let first_word = word
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .next()
        .unwrap_or_default();
    let is_key_mark = ["PK", "FK", "UK"]
        .iter()
        .any(|mark| first_word.eq_ignore_ascii_case(mark));
    if is_key_mark || !word.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        format!("_{word}")
    } else {
        word
    }
}
