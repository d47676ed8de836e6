//! A database's hidden objects, and the filter that takes them out of the catalog's rows before any
//! tool sees those.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::Deserialize;

use super::facts::Kind;
use super::scrub::{HIDDEN_NAME, without_values};
use crate::catalog::{
    About, Filter, Query, RawSource, Request, Scope, before_2016, impl_row, query,
};
use crate::config::{ConnectionSettings, Privacy};
use crate::error::Result;
use crate::tsql::{Edits, ObjectName, Outline, Word, name_parts};

pub(super) const LISTED: Query<Listed> = query!(privacy, "hidden");
pub(super) const HISTORY_LINKS: Query<HistoryLink> =
    query!(privacy, "history_links").unless(before_2016);

/// A database's hidden objects.
#[derive(Default)]
pub struct Hidden {
    ids: HashSet<i32>,
    /// By their names. These and the schemas are in lower case.
    names: HashMap<String, Namesakes>,
    /// The schema of each object, if a hidden one has a namesake that is not.
    schemas: HashMap<i32, String>,
}

/// What one connection's rules leave of a database's catalog.
pub struct CatalogFilter {
    pub connection: Arc<ConnectionSettings>,
    pub hidden: Arc<Hidden>,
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
pub(super) struct Listed {
    id: i32,
    schema: String,
    name: String,
    kind: Kind,
    /// The table of a trigger.
    parent_id: Option<i32>,
}

#[derive(Deserialize)]
pub(super) struct HistoryLink {
    history_id: i32,
    table_id: i32,
}

impl_row!(Listed, about id);
impl_row!(HistoryLink, about history_id);

impl Hidden {
    pub async fn load(source: &impl RawSource, rules: &Privacy) -> Result<Self> {
        let request = Request::new(Scope::All, &[LISTED.sql, HISTORY_LINKS.sql]);
        let answers = request.send_as_batch(source).await?;
        let objects = answers.rows(&LISTED)?;
        let hidden = objects
            .iter()
            .filter(|it| is_hidden(rules, &it.schema, &it.name, it.kind));
        let mut ids: HashSet<i32> = hidden.map(|object| object.id).collect();
        for object in &objects {
            if object.parent_id.is_some_and(|table| ids.contains(&table)) {
                ids.insert(object.id);
            }
        }
        for link in answers.rows(&HISTORY_LINKS)? {
            if ids.contains(&link.table_id) {
                ids.insert(link.history_id);
            }
        }
        Ok(Self::among(objects, ids))
    }

    fn among(objects: Vec<Listed>, ids: HashSet<i32>) -> Self {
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
            if namesakes.visible.is_empty() {
                has_whole_name(&text, name)
            } else {
                namesakes.hidden.iter().any(is_in)
            }
        })
    }

    /// SQL text without its values and its hidden names.
    pub fn scrub(&self, rules: &Privacy, text: &str) -> String {
        without_values(text, |word| {
            is_hidden_at(word, |used| self.is_meant_or_denied(rules, used, None))
        })
    }
}

impl Filter for CatalogFilter {
    fn hides(&self, about: About) -> bool {
        let rules = &self.connection.policy.privacy;
        match about {
            About::Id(id) => self.hidden.ids.contains(&id),
            About::TableOrView { schema, name } => rules.hiding_of(schema, name).is_some(),
            About::Object { schema, name } => rules.denial_of(schema, name).is_some(),
            About::Value {
                schema,
                table,
                column,
            } => rules.masks_classified || rules.mask_of(schema, table, column).is_some(),
        }
    }

    fn censor_definition(&self, text: &mut Option<String>, object_id: i32) {
        let rules = &self.connection.policy.privacy;
        if let Some(text) = text
            && rules.hides_objects()
        {
            let own_schema = self.hidden.schemas.get(&object_id);
            *text = without_names(text, |used| {
                self.hidden.is_meant_or_denied(rules, used, own_schema)
            });
        }
    }

    fn censor_statement(&self, text: &mut Option<String>) {
        if let Some(text) = text {
            *text = self.hidden.scrub(&self.connection.policy.privacy, text);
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
            parent_id: None,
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
