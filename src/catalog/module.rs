//! Views, procedures, functions, triggers, synonyms and sequences: their text and their parameters.

use serde::Deserialize;
use serde_json::{Value, json};

use super::gaps::Gaps;
use super::grants::{GRANTS, Grant, Grants};
use super::object::{Kind, Object};
use super::query::{Query, query};
use super::request::Request;
use super::row::{About, Row, impl_row};
use super::scope::Scope;
use super::source::Source;
use super::sql_type::SqlType;
use crate::driver::{Param, Server};
use crate::error::Result;
use crate::tsql::{ObjectName, contains_pattern};

pub const MODULES: Query<ModuleRow> = query!(catalog, "modules", in_scope);
/// Each has only its id and its text.
pub(super) const MODULES_CONTAINING: Query<ModuleRow> =
    query!(catalog, "modules_containing").costly();
pub const PARAMETERS: Query<Parameter> = query!(catalog, "parameters", in_scope);
pub const SYNONYMS: Query<Synonym> = query!(catalog, "synonyms", in_scope);
pub(super) const SEQUENCES: Query<Sequence> = query!(catalog, "sequences", in_scope);
pub(super) const TRIGGER_TABLE: Query<TriggerTable> = query!(catalog, "trigger_table", in_scope);

#[derive(Default)]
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
    pub object_id: i32,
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
pub struct ModuleRow {
    pub object_id: i32,
    /// `None` where it is encrypted, or hidden from this login.
    pub definition: Option<String>,
    pub is_schema_bound: Option<bool>,
    pub uses_ansi_nulls: Option<bool>,
    pub uses_quoted_identifier: Option<bool>,
    is_encrypted: Option<i32>,
}

#[derive(Deserialize)]
pub struct Synonym {
    pub object_id: i32,
    /// The name that it stands for.
    pub definition: Option<String>,
}

/// Its numbers are `sql_variant` values.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Sequence {
    pub object_id: i32,
    pub user_type_id: i32,
    base_type: Option<String>,
    pub precision: u8,
    pub start: Value,
    current_value: Value,
    pub increment: Value,
    pub minimum: Value,
    pub maximum: Value,
    pub is_cycling: bool,
    pub is_cached: bool,
    pub cache_size: Option<i32>,
}

#[derive(Deserialize)]
pub(super) struct TriggerTable {
    schema: Option<String>,
    name: Option<String>,
}

impl_row!(Parameter, about object_id);
impl_row!(ModuleRow, about object_id, censoring definition);
impl_row!(Synonym, about object_id, censoring definition);
impl_row!(Sequence, about object_id);

impl Row for TriggerTable {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        About::table(&self.schema, &self.name)
    }
}

impl TriggerTable {
    fn name(self) -> Option<ObjectName> {
        Some(ObjectName::in_schema(&self.schema?, &self.name?))
    }
}

impl Sequence {
    fn settings(self) -> Value {
        json!({
            "type": self.base_type,
            "current_value": self.current_value,
            "increment": self.increment,
            "minimum": self.minimum,
            "maximum": self.maximum,
            "is_cycling": self.is_cycling,
        })
    }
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
        let queries: &[_] = match object.kind {
            Kind::Table => return Ok(Self::default()),
            Kind::View => &[MODULES.sql],
            Kind::Procedure | Kind::Function => &[MODULES.sql, PARAMETERS.sql],
            Kind::Trigger => &[MODULES.sql, TRIGGER_TABLE.sql],
            Kind::Synonym => &[SYNONYMS.sql],
            Kind::Sequence => &[SEQUENCES.sql],
        };
        let answers = Request::new(Scope::One(object.id), queries)
            .send(source)
            .await?;
        let server = source.server().await?;

        let mut module = Self::default();
        if answers.has(&MODULES) {
            module.definition = definition_in(answers.rows(&MODULES), &server, gaps);
        }
        if answers.has(&SYNONYMS) {
            let synonym = gaps.or_note("definition", answers.rows(&SYNONYMS)).pop();
            module.definition = synonym.and_then(|synonym| synonym.definition);
        }
        if answers.has(&PARAMETERS) {
            module.parameters = gaps.or_note("parameters", answers.rows(&PARAMETERS));
        }
        if answers.has(&TRIGGER_TABLE) {
            let table = gaps.or_note("table", answers.rows(&TRIGGER_TABLE)).pop();
            module.table = table.and_then(TriggerTable::name);
        }
        if answers.has(&SEQUENCES) {
            let sequence = gaps.or_note("sequence", answers.rows(&SEQUENCES)).pop();
            module.sequence = sequence.map(Sequence::settings);
        }
        Ok(module)
    }
}

/// One module's text. If there is none, `gaps` says why.
fn definition_in(rows: Result<Vec<ModuleRow>>, server: &Server, gaps: &mut Gaps) -> Option<String> {
    const SECTION: &str = "definition";
    match rows.map(|mut rows| rows.pop()) {
        Ok(Some(row)) if row.definition.is_some() => return row.definition,
        Ok(Some(row)) if row.is_encrypted == Some(1) => {
            let reason =
                "It was created WITH ENCRYPTION. No grant reveals it; look in source control.";
            gaps.add(SECTION, reason, None);
        }
        Ok(Some(_)) => {
            let grant = Grant::Definitions.statement(server);
            gaps.add(SECTION, "It is hidden from this login.", Some(grant));
        }
        Ok(None) => gaps.add(SECTION, "It has no T-SQL text, as with CLR code.", None),
        Err(error) => gaps.add(SECTION, error.message, None),
    }
    None
}

pub async fn parameters(source: &impl Source, object: &Object) -> Result<Vec<Parameter>> {
    PARAMETERS.rows(source, Scope::One(object.id)).await
}

/// The modules whose text holds `text` in any letter case. Those that could not be read are noted
/// under `section`.
pub async fn containing(
    source: &impl Source,
    text: &str,
    section: &str,
    gaps: &mut Gaps,
) -> Result<Vec<ModuleRow>> {
    let request = Request::new(Scope::All, &[MODULES_CONTAINING.sql, GRANTS.sql])
        .with_params([Param::text("pattern", &contains_pattern(text))]);
    let answers = request.send(source).await?;
    let server = source.server().await?;
    let grants = Grants::read(&answers);
    grants.require_definitions(section, &server, gaps);

    let mut modules = gaps.or_note(section, answers.rows(&MODULES_CONTAINING));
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
