//! What depends on what. The dependency views miss dynamic SQL and can be stale, so module text is
//! read as well.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use serde::Serialize;

use super::dependencies::{Dependency, recorded_dependencies};
use super::module::{ModuleRow, containing};
use super::table::Table;
use super::uses::Lines;
use super::{Column, ForeignKey, Gaps, Kind, Object, Source, Wanted, all_objects};
use crate::error::Result;
use crate::text::same_name;
use crate::tsql::longest_plain_run;
use crate::tsql::{ObjectName, names_in, quote_if_needed};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Use {
    pub name: String,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<&'static str>,
    /// How it is known, where the catalog does not say so itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found_in: Option<&'static str>,
    #[serde(flatten)]
    pub lines: Lines,
}

pub struct Usage {
    object: Object,
    /// Every object, by id.
    objects: BTreeMap<i32, Object>,
    recorded: Vec<Dependency>,
    /// The other modules whose text holds its name.
    mentions: Vec<ModuleText>,
}

struct ModuleText {
    module: Object,
    text: String,
}

/// The search reads every module, and must leave time for the object's own definition.
const SEARCH_TIME: Duration = Duration::from_secs(10);

// The values of `Use::found_in` for a name in a module's code, and for one only in its strings or
// comments.
const TEXT: &str = "text";
const STRING: &str = "a string or comment";

impl Dependency {
    fn unlisted_user(&self) -> Option<Use> {
        let kind = match self.user_type.as_deref()? {
            "C" => "check constraint",
            "D" => "default",
            "SP" => "security policy",
            _ => return None,
        };
        let name = ObjectName::in_schema(self.user_schema.as_deref()?, self.user_name.as_deref()?);
        Some(Use::part(&name.to_string(), kind))
    }
}

impl Use {
    fn of(object: &Object, found_in: Option<&'static str>) -> Self {
        Self {
            name: object.full_name().to_string(),
            kind: Some(object.kind.name()),
            found_in,
            lines: Lines::default(),
        }
    }

    fn part(name: &str, kind: &'static str) -> Self {
        Self {
            name: name.to_owned(),
            kind: Some(kind),
            found_in: None,
            lines: Lines::default(),
        }
    }
}

impl Usage {
    pub async fn load(source: &impl Source, object: &Object, gaps: &mut Gaps) -> Result<Self> {
        let mut search_gaps = Gaps::default();
        let (objects, recorded, searched) = together!(
            source,
            all_objects(source),
            recorded_dependencies(source, object, gaps),
            modules_naming(source, object, &mut search_gaps),
        )?;
        gaps.extend(search_gaps.0);
        let objects: BTreeMap<_, _> = objects.into_iter().map(|it| (it.id, it)).collect();
        let mut mentions = Vec::new();
        for found in searched {
            if found.object_id != object.id
                && let Some(module) = objects.get(&found.object_id)
                && let Some(text) = found.definition
            {
                let module = module.clone();
                mentions.push(ModuleText { module, text });
            }
        }
        Ok(Self {
            object: object.clone(),
            objects,
            recorded,
            mentions,
        })
    }

    pub fn used_by(&self) -> Vec<Use> {
        let mut uses = BTreeMap::new();
        for ModuleText { module, text } in &self.mentions {
            if let Some(found_in) = mention(text, &self.object.name) {
                uses.insert(
                    module.full_name().to_string(),
                    Use::of(module, Some(found_in)),
                );
            }
        }
        let recorded = self
            .recorded
            .iter()
            .filter(|it| it.to_id == Some(self.object.id) && it.from_id != self.object.id);
        for dependency in recorded {
            let listed = self
                .objects
                .get(&dependency.from_id)
                .map(|it| Use::of(it, None));
            if let Some(user) = listed.or_else(|| dependency.unlisted_user()) {
                uses.insert(user.name.clone(), user);
            }
        }
        if Wanted::TableOrView.takes(self.object.kind) {
            for ModuleText { module, text } in &self.mentions {
                if let Some(user) = uses.get_mut(&module.full_name().to_string()) {
                    user.lines = Lines::in_module(module, text, &self.object, None);
                }
            }
        }
        uses.into_values().collect()
    }

    /// What the object uses: as the catalog records it, or else as far as its text shows.
    pub fn depends_on(&self, definition: Option<&str>) -> Vec<Use> {
        let recorded: Vec<Use> = self
            .recorded
            .iter()
            .filter(|it| it.from_id == self.object.id && it.to_id != Some(self.object.id))
            .map(|dependency| self.target_of(dependency))
            .collect();
        if !recorded.is_empty() {
            return recorded;
        }
        let Some((names, _)) = definition.and_then(names_in) else {
            return Vec::new();
        };
        let names: HashSet<String> = names.iter().map(|name| name.to_lowercase()).collect();
        self.other_objects()
            .filter(|it| it.kind != Kind::Trigger && names.contains(&it.name.to_lowercase()))
            .map(|it| Use::of(it, Some(TEXT)))
            .collect()
    }

    fn other_objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().filter(|it| it.id != self.object.id)
    }

    /// What a dependency refers to, which may be missing or on another server.
    fn target_of(&self, dependency: &Dependency) -> Use {
        if let Some(known) = dependency.to_id.and_then(|id| self.objects.get(&id)) {
            return Use::of(known, None);
        }
        let mut name = String::new();
        let qualifiers = [
            &dependency.to_server,
            &dependency.to_database,
            &dependency.to_schema,
        ];
        for qualifier in qualifiers.into_iter().flatten() {
            name += &quote_if_needed(qualifier);
            name.push('.');
        }
        name += &quote_if_needed(&dependency.to_name);
        Use {
            name,
            kind: None,
            found_in: None,
            lines: Lines::default(),
        }
    }

    /// The tables that its foreign keys refer to, and those whose keys refer to it.
    pub fn by_keys(&self, keys: &[ForeignKey]) -> (Vec<Use>, Vec<Use>) {
        let mut referred_to = Vec::new();
        let mut referring = Vec::new();
        for other in self.other_objects() {
            if keys.iter().any(|key| key.to.object_id == other.id) {
                referred_to.push(Use::of(other, Some("foreign key")));
            }
            if keys.iter().any(|key| key.from.object_id == other.id) {
                referring.push(Use::of(other, Some("foreign key")));
            }
        }
        (referred_to, referring)
    }

    /// What dropping `column` would break.
    pub fn of_column(&self, table: &Table, column: &Column) -> Vec<Use> {
        let mut uses = uses_in_table(table, column);
        for ModuleText { module, text } in &self.mentions {
            if mention(text, &self.object.name).is_none() {
                continue;
            }
            let lines = Lines::in_module(module, text, &self.object, Some(&column.name));
            let found_in = match mention(text, &column.name) {
                Some(found_in) => found_in,
                None if !lines.writes.is_empty() => "an INSERT with no list of columns",
                None if names_in(text).is_some_and(|(_, selects_all)| selects_all) => "SELECT *",
                None => continue,
            };
            uses.push(Use {
                lines,
                ..Use::of(module, Some(found_in))
            });
        }
        uses
    }
}

/// The modules whose text may hold the object's name.
async fn modules_naming(
    source: &impl Source,
    object: &Object,
    gaps: &mut Gaps,
) -> Result<Vec<ModuleRow>> {
    let fragment = longest_plain_run(&object.name);
    match containing(&source.within(SEARCH_TIME), fragment, "used_by", gaps).await {
        Err(error) if error.is_deadline() => {
            let reason = "There was no time to search the text of every module.";
            gaps.add("used_by", reason, None);
            Ok(Vec::new())
        }
        searched => searched,
    }
}

/// The table's own indexes, keys, constraints and computed columns that use `column`.
fn uses_in_table(table: &Table, column: &Column) -> Vec<Use> {
    let is_in = |expression: &Option<String>| {
        expression
            .as_ref()
            .is_some_and(|text| mention(text, &column.name) == Some(TEXT))
    };
    let mut uses = Vec::new();
    for index in &table.indexes {
        let kind = if index.is_primary_key {
            "primary key"
        } else if index.is_unique_constraint {
            "unique constraint"
        } else {
            "index"
        };
        if index.lists(&column.name) || is_in(&index.filter) {
            uses.push(Use::part(&index.name, kind));
        }
    }
    for key in &table.foreign_keys {
        let has_column = [&key.from, &key.to]
            .iter()
            .any(|end| end.object_id == table.object.id && end.columns.contains(&column.name));
        if has_column {
            let name = format!("{} ({} to {})", key.name, key.from.table, key.to.table);
            uses.push(Use::part(&name, "foreign key"));
        }
    }
    for default in &table.defaults {
        if default.column_id == column.id {
            uses.push(Use::part(&default.name, "default"));
        }
    }
    for check in &table.checks {
        if is_in(&check.definition) {
            uses.push(Use::part(&check.name, "check constraint"));
        }
    }
    for other in &table.columns {
        let is_computed_from_it = table
            .computed
            .iter()
            .any(|computed| computed.column_id == other.id && is_in(&computed.definition));
        if is_computed_from_it {
            uses.push(Use::part(&other.name, "computed column"));
        }
    }
    uses
}
/// Where `text` uses `name` as a whole word: in its code, or only in a string (as dynamic SQL
/// would) or a comment.
fn mention(text: &str, name: &str) -> Option<&'static str> {
    if names_in(text).is_some_and(|(names, _)| names.iter().any(|used| same_name(used, name))) {
        return Some(TEXT);
    }
    let text = text.to_lowercase();
    let name = name.to_lowercase();
    let continues = |c: char| c.is_alphanumeric() || "_@#$".contains(c);
    let is_whole = |(at, _): (usize, &str)| {
        !text[..at].ends_with(continues) && !text[at + name.len()..].starts_with(continues)
    };
    text.match_indices(&name).any(is_whole).then_some(STRING)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_is_a_whole_name() {
        assert_eq!(
            mention("SELECT o.[unit price] FROM o", "Unit Price"),
            Some(TEXT)
        );
        assert_eq!(
            mention("EXEC ('SELECT Price FROM o')", "price"),
            Some(STRING)
        );
        assert_eq!(
            mention("SELECT UnitPrice, @Price, Price_2 FROM o", "Price"),
            None
        );
    }
}
