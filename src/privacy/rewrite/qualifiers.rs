//! A subquery has no schema, so `dbo.Customer.Name` must become `Customer.Name`. Where another
//! source has that name too, the subquery gets a name of its own.

use std::collections::{HashMap, HashSet};

use super::draft::Draft;
use super::state::Rewriter;
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::known::Resolved;
use crate::privacy::words::aliases_in;
use crate::text::same_name;
use crate::tsql::{ObjectName, Role, Span};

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
    mentions: Vec<Span>,
}

impl<'a> Rewriter<'a> {
    pub(super) fn edit_qualifiers(&mut self, draft: &mut Draft<'_, 'a>) -> Result<()> {
        let outline = draft.outline;
        let columns: Vec<_> = outline.column_names().collect();
        let qualified = || {
            columns
                .iter()
                .filter_map(|column| Some((column.span, table_of(&column.parts)?)))
        };
        let names: HashSet<String> = qualified()
            .map(|(_, table)| table.name.to_lowercase())
            .collect();
        if names.is_empty() {
            return Ok(());
        }
        let by_name = self.namesakes(draft, &names);
        let short = columns.iter().filter(|column| column.parts.len() > 1);
        let short: HashSet<String> = short.map(|column| column.parts[0].to_lowercase()).collect();
        let mut renamed = HashMap::new();
        for (span, table) in qualified() {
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
            let written = outline.first_parts(span, if table.database.is_some() { 3 } else { 2 });
            if namesakes.objects.len() == 1 && !namesakes.has_others {
                draft
                    .edits
                    .replace(written, format!(" {}", outline.text(written.last())));
                continue;
            }
            // Which of them `Customer.Name` means depends on where it stands.
            if meant.len() > 1 || short.contains(&name) {
                return Err(Cause::Ambiguous(table.name).into());
            }
            let number = renamed.len();
            let alias = renamed.entry(namesake.name).or_insert_with(|| {
                let alias = format!("mcp_table{}_{number}", self.expansions);
                draft.aliases.extend(
                    namesake
                        .mentions
                        .iter()
                        .map(|&mention| (mention, alias.clone())),
                );
                alias
            });
            draft.edits.replace(written, format!(" {alias}"));
        }
        Ok(())
    }

    /// `names` are in lower case.
    fn namesakes(
        &mut self,
        draft: &Draft<'_, 'a>,
        names: &HashSet<String>,
    ) -> HashMap<String, Namesakes<'a>> {
        let outline = draft.outline;
        let aliases = aliases_in(outline);
        let mut by_name = HashMap::<_, Namesakes>::new();
        for mention in outline
            .mentions()
            .iter()
            .filter(|it| it.role == Role::Source)
        {
            let name = mention.name.last().to_lowercase();
            if mention.alias.is_some() || !names.contains(&name) {
                continue;
            }
            let is_alias = aliases.contains(&name);
            let namesakes = by_name.entry(name).or_default();
            namesakes.has_others |= is_alias;
            let resolved = self.judge.known.resolve(mention, draft.scope);
            let (Ok(Resolved::Object(object, _)), None) = (resolved, mention.cte) else {
                namesakes.has_others = true;
                continue;
            };
            match namesakes
                .objects
                .iter_mut()
                .find(|it| *it.name == object.name)
            {
                Some(namesake) => namesake.mentions.push(mention.name.span),
                None => namesakes.objects.push(Namesake {
                    name: &object.name,
                    is_protected: self.is_protected(mention, draft.scope),
                    mentions: vec![mention.name.span],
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
