//! Views, procedures, functions, triggers, synonyms and sequences: their text and their parameters.

use serde::Deserialize;
use serde_json::Value;

use super::sections::{Gaps, Scope, fetch_each, fetch_rows};
use super::{Grant, Grants, Kind, Object, Source, SqlType};
use crate::driver::Param;
use crate::error::Result;
use crate::tsql::{ObjectName, contains_pattern};

pub struct Module {
    pub definition: Option<String>,
    pub parameters: Vec<Parameter>,
    /// The table that a trigger is on.
    pub table: Option<ObjectName>,
    /// A sequence's settings.
    pub sequence: Option<Value>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Parameter {
    /// Its position, where 0 is a function's return value.
    pub id: i32,
    pub name: Option<String>,
    #[serde(flatten)]
    pub sql_type: SqlType,
    pub is_output: bool,
    /// Only table-valued parameters are read-only.
    pub is_readonly: bool,
}

#[derive(Deserialize)]
struct Definition {
    definition: Option<String>,
    is_encrypted: Option<i32>,
}

#[derive(Deserialize)]
struct Parent {
    schema: Option<String>,
    name: Option<String>,
}

#[derive(Deserialize)]
pub struct Text {
    pub id: i32,
    pub definition: Option<String>,
}

impl Parameter {
    /// Its name without the `@`.
    pub fn bare_name(&self) -> &str {
        self.name
            .as_deref()
            .map_or("", |name| name.strip_prefix('@').unwrap_or(name))
    }
}

impl Module {
    pub async fn load(source: &impl Source, object: &Object, gaps: &mut Gaps) -> Result<Self> {
        // An empty query stands for one that does not apply to this kind of object.
        let only_for = |kinds: &[Kind], sql| {
            if kinds.contains(&object.kind) {
                sql
            } else {
                ""
            }
        };
        let has_text = [Kind::View, Kind::Procedure, Kind::Function, Kind::Trigger];
        let queries = [
            if object.kind == Kind::Synonym {
                sql!("synonym")
            } else {
                only_for(&has_text, sql!("definition"))
            },
            only_for(&[Kind::Procedure, Kind::Function], sql!("parameters")),
            only_for(&[Kind::Trigger], sql!("trigger_table")),
            only_for(&[Kind::Sequence], sql!("sequence")),
        ];
        let [definition, parameters, table, sequence] =
            fetch_each(source, queries, &Scope::One(object.id).params()).await?;
        let definition: Option<Definition> = gaps.rows("definition", definition).pop();
        if let Some(row) = &definition {
            if row.definition.is_none() && row.is_encrypted == Some(1) {
                let reason = "It was created WITH ENCRYPTION. No grant reveals it; look in source \
                    control.";
                gaps.add("definition", reason, None);
            } else if row.definition.is_none() {
                let grant = Grant::Definitions.statement(&*source.server().await?);
                gaps.add("definition", "It is hidden from this login.", Some(grant));
            }
        } else if has_text.contains(&object.kind) && !gaps.has("definition") {
            let reason = "It has no T-SQL text, as with CLR code.";
            gaps.add("definition", reason, None);
        }
        let table = gaps.rows::<Parent>("table", table).pop();
        Ok(Self {
            definition: definition.and_then(|row| row.definition),
            parameters: gaps.rows("parameters", parameters),
            table: table
                .and_then(|table| Some(ObjectName::in_schema(&table.schema?, &table.name?))),
            sequence: gaps.rows("sequence", sequence).pop(),
        })
    }
}

pub async fn parameters(source: &impl Source, object: &Object) -> Result<Vec<Parameter>> {
    fetch_rows(source, sql!("parameters"), &Scope::One(object.id).params()).await
}

/// The modules whose text holds `text` in any letter case. Those that could not be read are noted
/// under `section`.
pub async fn containing(
    source: &impl Source,
    text: &str,
    section: &str,
    gaps: &mut Gaps,
) -> Result<Vec<Text>> {
    let pattern = [Param::text("pattern", &contains_pattern(text))];
    let queries = [sql!("modules_containing"), sql!("grants")];
    let [modules, grants] = fetch_each(source, queries, &pattern).await?;
    let server = source.server().await?;
    let grants = Grants::read(grants);
    grants.require_definitions(section, &server, gaps);

    let mut modules: Vec<Text> = gaps.rows(section, modules);
    let unread = modules
        .iter()
        .filter(|module| module.definition.is_none())
        .count();
    // Without the grant, the text may be hidden rather than encrypted, and that gap is noted above.
    if unread > 0 && grants.has(Grant::Definitions, &server) {
        let reason = format!("The text of {unread} encrypted modules could not be checked.");
        gaps.add(section, reason, None);
    }
    modules.retain(|module| module.definition.is_some());
    Ok(modules)
}
