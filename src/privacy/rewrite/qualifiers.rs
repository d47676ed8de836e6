//! A subquery has no schema, so `dbo.Customer.Name` must become `Customer.Name`. Where another
//! source has that name too, the subquery gets a name of its own.

use std::collections::{HashMap, HashSet};

use super::Rewriter;
use super::text::Text;
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::known::Resolved;
use crate::privacy::scan::Role;
use crate::privacy::table_clauses::Clauses;
use crate::privacy::words::Words;
use crate::text::same_name;
use crate::tsql::ObjectName;

/// The sources that have one name and no alias.
#[derive(Default)]
struct Namesakes<'a> {
    objects: Vec<Namesake<'a>>,
    /// Whether a CTE, an alias or a system object has the name too.
    has_others: bool,
}

struct Namesake<'a> {
    name: &'a ObjectName,
    is_protected: bool,
    /// The first token of each mention.
    starts: Vec<usize>,
}

impl<'a> Rewriter<'a> {
    pub(super) fn edit_qualifiers(&mut self, text: &mut Text<'_, 'a>) -> Result<()> {
        let scan = text.scan;
        let columns: Vec<_> = scan.column_names().collect();
        let qualified = || {
            columns
                .iter()
                .filter_map(|(start, parts)| Some((*start, table_of(parts)?)))
        };
        let names: HashSet<String> = qualified()
            .map(|(_, table)| table.name.to_lowercase())
            .collect();
        if names.is_empty() {
            return Ok(());
        }
        let by_name = self.namesakes(text, &names);
        let short = columns.iter().filter(|(_, parts)| parts.len() > 1);
        let short: HashSet<String> = short.map(|(_, parts)| parts[0].to_lowercase()).collect();
        let mut renamed = HashSet::new();
        for (start, table) in qualified() {
            let name = table.name.to_lowercase();
            let Some(namesakes) = by_name.get(&name) else {
                continue;
            };
            let meant: Vec<_> = namesakes
                .objects
                .iter()
                .filter(|it| may_mean(&table, it.name))
                .collect();
            let Some(namesake) = meant.iter().find(|it| it.is_protected) else {
                continue;
            };
            // The name ends with the table, a dot, and a column or a `*`.
            let mut dots = (start..).filter(|&index| scan.tokens.is(index, "."));
            let table_end = dots
                .nth(if table.database.is_some() { 2 } else { 1 })
                .unwrap_or(start + 1);
            if namesakes.objects.len() == 1 && !namesakes.has_others {
                text.edits.insert(start, (table_end - 1, String::new()));
                continue;
            }
            // Which of them `Customer.Name` means depends on where it stands.
            if meant.len() > 1 || short.contains(&name) {
                return Err(Cause::Ambiguous(table.name).into());
            }
            let alias = format!("mcp_table{}_{}", self.expansions, namesake.starts[0]);
            if renamed.insert(namesake.name) {
                text.aliases
                    .extend(namesake.starts.iter().map(|&start| (start, alias.clone())));
            }
            text.edits.insert(start, (table_end, alias));
        }
        Ok(())
    }

    /// `names` are in lower case.
    fn namesakes(
        &mut self,
        text: &Text<'_, 'a>,
        names: &HashSet<String>,
    ) -> HashMap<String, Namesakes<'a>> {
        let scan = text.scan;
        let aliases = Words::of(scan).aliases;
        let mut by_name = HashMap::<_, Namesakes>::new();
        for mention in scan.mentions.iter().filter(|it| it.role == Role::Source) {
            let name = mention.name().to_lowercase();
            let has_alias = Clauses::read(&scan.tokens, mention.tokens.end, true)
                .alias
                .is_some();
            if has_alias || !names.contains(&name) {
                continue;
            }
            let is_alias = aliases.contains(&name);
            let namesakes = by_name.entry(name).or_default();
            namesakes.has_others |= is_alias;
            let resolved = self.judge.known.resolve(mention, text.scope);
            let (Ok(Resolved::Object(object, _)), None) = (resolved, mention.cte) else {
                namesakes.has_others = true;
                continue;
            };
            match namesakes
                .objects
                .iter_mut()
                .find(|it| *it.name == object.name)
            {
                Some(namesake) => namesake.starts.push(mention.tokens.start),
                None => namesakes.objects.push(Namesake {
                    name: &object.name,
                    is_protected: self.is_protected(mention, text.scope),
                    starts: vec![mention.tokens.start],
                }),
            }
        }
        by_name
    }
}

/// The table in a column's name, if it has a schema or a database.
fn table_of(parts: &[String]) -> Option<ObjectName> {
    let (_, table) = parts.split_last()?;
    let is_qualified = matches!(table.len(), 2 | 3) && !table[0].is_empty();
    is_qualified.then(|| ObjectName::from_parts(table.to_vec()))
}

fn may_mean(written: &ObjectName, object: &ObjectName) -> bool {
    let fits = |written: &Option<String>, own: &Option<String>| match (written, own) {
        (Some(written), Some(own)) => same_name(written, own),
        _ => true,
    };
    fits(&written.database, &object.database) && fits(&written.schema, &object.schema)
}
