//! Takes what is hidden out of the catalog's rows, before any tool sees them. It goes by the names
//! of their columns, so that a new catalog query is covered as it is written.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use super::facts::Kind;
use super::scrub::{HIDDEN_NAME, without_values};
use crate::catalog::Source;
use crate::config::Privacy;
use crate::driver::{ResultSet, Value};
use crate::error::Result;
use crate::tsql::{Edits, ObjectName, Outline, Word, name_parts};

const OBJECT_IDS: [&str; 3] = ["object_id", "from_id", "to_id"];
const TABLE_NAMES: [(&str, &str); 4] = [
    ("schema", "table"),
    ("from_schema", "from_table"),
    ("to_schema", "to_table"),
    ("history_schema", "history_table"),
];

/// A database's hidden objects.
#[derive(Default)]
pub struct Hidden {
    ids: HashSet<i64>,
    /// By their names. These and the schemas are in lower case.
    names: HashMap<String, Namesakes>,
    /// The schema of each object, if a hidden one has a namesake that is not.
    schemas: HashMap<i64, String>,
}

/// The schemas of the objects that have one name.
#[derive(Default)]
struct Namesakes {
    hidden: Vec<String>,
    visible: Vec<String>,
}

/// A name in a text.
struct Use<'a> {
    name: &'a str,
    schema: Option<&'a str>,
}

#[derive(Deserialize)]
struct Listed {
    id: i64,
    schema: String,
    name: String,
    kind: Kind,
}

/// A trigger and its table, or a history table and its table.
#[derive(Deserialize)]
struct Child {
    id: i64,
    parent_id: Option<i64>,
}

impl Hidden {
    pub async fn load(source: &impl Source, rules: &Privacy) -> Result<Self> {
        let mut sql = include_str!("sql/hidden.sql").to_owned();
        if source.server().await?.is_at_least(13, 0) {
            sql += include_str!("sql/history_links.sql");
        }
        let sets = source.fetch(&sql, &[]).await?.sets;
        let objects: Vec<Listed> = sets.first().map_or(Ok(Vec::new()), ResultSet::typed)?;
        let hidden = objects
            .iter()
            .filter(|it| is_hidden(rules, &it.schema, &it.name, it.kind));
        let mut ids: HashSet<i64> = hidden.map(|object| object.id).collect();
        for set in &sets {
            for child in set.typed::<Child>()? {
                if child.parent_id.is_some_and(|parent| ids.contains(&parent)) {
                    ids.insert(child.id);
                }
            }
        }
        Ok(Self::among(objects, ids))
    }

    fn among(objects: Vec<Listed>, ids: HashSet<i64>) -> Self {
        let mut names = HashMap::<_, Namesakes>::new();
        let (hidden, visible): (Vec<_>, Vec<_>) =
            objects.iter().partition(|it| ids.contains(&it.id));
        for object in hidden {
            let namesakes = names.entry(object.name.to_lowercase()).or_default();
            namesakes.hidden.push(object.schema.to_lowercase());
        }
        for object in visible {
            if let Some(namesakes) = names.get_mut(&object.name.to_lowercase()) {
                namesakes.visible.push(object.schema.to_lowercase());
            }
        }
        let mut schemas = HashMap::new();
        if names.values().any(|it| !it.visible.is_empty()) {
            schemas.extend(
                objects
                    .into_iter()
                    .map(|it| (it.id, it.schema.to_lowercase())),
            );
        }
        Self {
            ids,
            names,
            schemas,
        }
    }

    pub fn bytes(&self) -> usize {
        200 * self.ids.len() + 50 * self.schemas.len()
    }

    /// Whether a hidden object has this name, in any schema.
    pub fn has_name(&self, name: &str) -> bool {
        self.names.contains_key(&name.to_lowercase())
    }

    pub fn has(&self, object: &ObjectName) -> bool {
        let used = Use {
            name: &object.name,
            schema: object.schema.as_deref(),
        };
        self.is_meant(&used, None)
    }

    /// `own_schema` is that of the module with the text, where a bare name is looked for first.
    fn is_meant(&self, used: &Use, own_schema: Option<&String>) -> bool {
        let Some(Namesakes { hidden, visible }) = self.names.get(&used.name.to_lowercase()) else {
            return false;
        };
        let exists_in = |schema: &&String| hidden.contains(schema) || visible.contains(schema);
        match used.schema {
            _ if visible.is_empty() => true,
            Some(schema) => hidden.contains(&schema.to_lowercase()),
            None => {
                let schema = own_schema.filter(exists_in).map_or("dbo", String::as_str);
                hidden.iter().any(|it| it == schema)
            }
        }
    }

    /// The rules are asked too, since an object may be newer than these names.
    fn is_meant_or_denied(&self, rules: &Privacy, used: &Use, own_schema: Option<&String>) -> bool {
        self.is_meant(used, own_schema)
            || rules
                .denial_of(used.schema.unwrap_or_default(), used.name)
                .is_some()
    }

    /// Whether a hidden name is any part of this text. One that a visible object has too counts only
    /// with its schema.
    pub fn is_named_in(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        let unquoted = text.replace(['[', ']', '"'], "");
        self.names.iter().any(|(name, namesakes)| {
            let is_in = |schema| has_whole_name(&unquoted, &format!("{schema}.{name}"));
            match namesakes.visible.is_empty() {
                true => has_whole_name(&text, name),
                false => namesakes.hidden.iter().any(is_in),
            }
        })
    }

    /// SQL text without its values and its hidden names.
    pub fn scrub(&self, rules: &Privacy, text: &str) -> String {
        without_values(text, |word| {
            is_hidden_at(word, |used| self.is_meant_or_denied(rules, used, None))
        })
    }

    pub fn filter(&self, rules: &Privacy, set: &mut ResultSet) {
        let ResultSet { columns, rows, .. } = set;
        let position = |name: &str| columns.iter().position(|column| column.name == name);
        let is_about_objects = position("kind").or(position("definition")).is_some();
        let id = position("id").filter(|_| is_about_objects);
        let ids: Vec<usize> = OBJECT_IDS
            .into_iter()
            .filter_map(position)
            .chain(id)
            .collect();
        let pair = |(schema, name)| position(schema).zip(position(name));
        let tables: Vec<(usize, usize)> = TABLE_NAMES.into_iter().filter_map(pair).collect();
        let object = pair(("schema", "name")).zip(position("kind"));
        let target = pair(("to_schema", "to_name"));
        let identity = pair(("schema", "table"))
            .zip(position("column"))
            .filter(|_| position("last_value").is_some());

        rows.retain(|row| {
            let text = |at: usize| row[at].as_str().unwrap_or_default();
            let has_hidden_id = ids
                .iter()
                .any(|&at| matches!(row[at], Value::Integer(id) if self.ids.contains(&id)));
            // The names are tested too, since an object may be newer than the ids.
            let has_hidden_table = tables.iter().any(|&(schema, name)| {
                !text(name).is_empty() && rules.hiding_of(text(schema), text(name)).is_some()
            });
            let is_hidden_object = object.is_some_and(|((schema, name), kind)| {
                let kind = if matches!(text(kind), "U" | "V") {
                    Kind::Table
                } else {
                    Kind::Other
                };
                is_hidden(rules, text(schema), text(name), kind)
            });
            let is_denied_target = target
                .is_some_and(|(schema, name)| rules.denial_of(text(schema), text(name)).is_some());
            let is_masked_identity = identity.is_some_and(|((schema, table), column)| {
                rules.masks_classified
                    || rules
                        .mask_of(text(schema), text(table), text(column))
                        .is_some()
            });
            !(has_hidden_id
                || has_hidden_table
                || is_hidden_object
                || is_denied_target
                || is_masked_identity)
        });

        for name in ["text", "module"] {
            edit_texts(rows, position(name), |text, _| self.scrub(rules, text));
        }
        if rules.hides_objects() {
            let owner = position("object_id").or(id);
            edit_texts(rows, position("definition"), |text, row| {
                let own_schema = match owner.map(|at| &row[at]) {
                    Some(Value::Integer(id)) => self.schemas.get(id),
                    _ => None,
                };
                without_names(text, |used| {
                    self.is_meant_or_denied(rules, used, own_schema)
                })
            });
        }
    }
}

fn is_hidden_at(word: Word, is_hidden: impl Fn(&Use) -> bool) -> bool {
    is_hidden(&Use {
        name: &word.name(),
        schema: word.qualifier().as_deref(),
    })
}

/// Whether the name stands in the text, other than as a part of a longer word.
pub(super) fn has_whole_name(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + name.len()..].starts_with(char::is_alphanumeric)
    })
}

fn is_hidden(rules: &Privacy, schema: &str, name: &str, kind: Kind) -> bool {
    match kind {
        Kind::Table | Kind::View => rules.hiding_of(schema, name).is_some(),
        _ => rules.denial_of(schema, name).is_some(),
    }
}

/// `edit` gets each text with its row.
fn edit_texts(
    rows: &mut [Vec<Value>],
    position: Option<usize>,
    edit: impl Fn(&str, &[Value]) -> String,
) {
    let Some(position) = position else {
        return;
    };
    for row in rows {
        if let Some(text) = row[position].as_str() {
            row[position] = Value::Text(edit(text, row));
        }
    }
}

/// A module's text, with a mark in place of each hidden name that could stand for an object.
fn without_names(text: &str, is_hidden: impl Fn(&Use) -> bool) -> String {
    let Ok(outline) = Outline::of(text) else {
        return text.to_owned();
    };
    // A synonym's definition is nothing but a name.
    let is_one_name = name_parts(text).is_some();
    let mut edits = Edits::default();
    for word in outline.words(outline.all()) {
        let span = word.span();
        // The uses of a CTE are mentions, so its name is treated alike where it is defined.
        let may_be_object = is_one_name
            || word.is_qualifier()
            || outline.mention_around(span).is_some()
            || outline.ctes().iter().any(|cte| cte.name == span);
        if may_be_object && is_hidden_at(word, &is_hidden) {
            edits.replace(span, HIDDEN_NAME);
        }
    }
    outline.as_written(&edits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_tables_namesake_in_another_schema_is_left_alone() {
        let listed = |id, schema: &str| Listed {
            id,
            schema: schema.to_owned(),
            name: "Employees".to_owned(),
            kind: Kind::Table,
        };
        let hidden = Hidden::among(vec![listed(1, "hr"), listed(2, "dbo")], [1].into());
        let text = "SELECT 1 FROM dbo.Employees, [HR].[Employees], Employees";
        let shown =
            |own: &str| without_names(text, |used| hidden.is_meant(used, Some(&own.to_owned())));
        assert_eq!(
            shown("sales"),
            "SELECT 1 FROM dbo.Employees, [HR].[hidden], Employees"
        );
        assert_eq!(
            shown("hr"),
            "SELECT 1 FROM dbo.Employees, [HR].[hidden], [hidden]"
        );
        assert!(
            hidden.is_named_in("table \"Shop.hr.Employees\"")
                && !hidden.is_named_in("dbo.Employees")
        );
        assert!(!hidden.has(&ObjectName::in_schema("dbo", "Employees")));
    }

    #[test]
    fn a_cte_with_a_hidden_name_does_not_give_it_away() {
        let text = "CREATE VIEW v AS WITH Payroll AS (SELECT 1 AS a) SELECT a FROM Payroll";
        assert!(!without_names(text, |used| used.name == "Payroll").contains("Payroll"));
    }
}
