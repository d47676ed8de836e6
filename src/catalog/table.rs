//! Everything about one table or view, and the rows and sizes of all.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;

use super::keys::{ForeignKey, Index};
use super::sections::{Gaps, Scope, Unavailable, fetch_each, fetch_rows, or_with_snapshot};
use super::{Column, Grant, Grants, Kind, Object, Source, Variant};
use crate::driver::{Param, ResultSet};
use crate::error::{Error, Result};
use crate::tsql::ObjectName;

const RECOUNTED_ROWS: i64 = 10_000;
const RECOUNT_TIME: Duration = Duration::from_secs(3);

pub struct Table {
    pub object: Object,
    pub columns: Vec<Column>,
    pub defaults: Vec<ColumnDefault>,
    pub computed: Vec<Computed>,
    pub identity: Option<Identity>,
    /// The descriptions by column id, where 0 is the table's own.
    pub descriptions: HashMap<i32, String>,
    pub indexes: Vec<Index>,
    /// The keys that it has, and those that refer to it.
    pub foreign_keys: Vec<ForeignKey>,
    pub checks: Vec<Check>,
    pub triggers: Vec<Trigger>,
    pub rows: Option<i64>,
    pub kilobytes: Option<i64>,
    pub is_tracked_by_cdc: bool,
    pub temporal: Option<Temporal>,
    /// The ids of the columns that dynamic data masking may hide from this login.
    pub masked_by_server: Vec<i32>,
    pub gaps: Gaps,
}

#[derive(Deserialize)]
pub struct ColumnDefault {
    pub column_id: i32,
    pub name: String,
    pub definition: Option<String>,
}

#[derive(Deserialize)]
pub struct Computed {
    pub column_id: i32,
    pub definition: Option<String>,
    pub is_persisted: bool,
}

#[derive(Deserialize)]
pub struct Identity {
    pub seed: Variant,
    pub increment: Variant,
}

#[derive(Deserialize)]
pub struct Check {
    pub name: String,
    pub definition: Option<String>,
    pub is_disabled: bool,
    pub is_not_trusted: bool,
}

#[derive(Clone)]
pub struct Trigger {
    pub name: String,
    pub is_disabled: bool,
    pub is_instead_of: bool,
    /// Any of `insert`, `update` and `delete`. It is empty where the server does not say.
    pub events: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct TriggerRow {
    name: String,
    is_disabled: bool,
    is_instead_of_trigger: bool,
    event: Option<String>,
}

#[derive(Deserialize)]
struct MaskedColumn {
    column_id: i32,
}

#[derive(Deserialize)]
pub struct Temporal {
    pub kind: String,
    pub history_schema: Option<String>,
    pub history_table: Option<String>,
    pub period_start: Option<String>,
    pub period_end: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Description {
    pub object_id: i32,
    pub column_id: i32,
    pub value: Variant,
}

#[derive(Deserialize)]
pub(crate) struct Amount {
    object_id: i32,
    amount: Option<i64>,
}

#[derive(Deserialize)]
struct ChangeCapture {
    is_tracked_by_cdc: bool,
}

/// The catalog's rows about one table or view, as they came.
pub struct Fetched([Result<ResultSet>; 15]);

impl Fetched {
    /// The first few apply to views too.
    const SHARED_WITH_VIEWS: usize = 4;

    /// For the object that the server would take this name for. It saves waiting for the name to be resolved.
    pub async fn by_name(source: &impl Source, name: &ObjectName) -> Result<Self> {
        let mut params = Scope::One(0).params();
        params.push(Param::text("name", &name.to_string()));
        let opening = "SELECT @first = OBJECT_ID(@name), @last = OBJECT_ID(@name);\n";
        Self::with(source, opening, &params).await
    }

    async fn with(source: &impl Source, opening: &str, params: &[Param]) -> Result<Self> {
        let server = source.server().await?;
        let since_2016 = |sql| if server.is_at_least(13, 0) { sql } else { "" };
        let queries = [
            sql!("columns"),
            sql!("descriptions"),
            sql!("indexes"),
            sql!("triggers"),
            sql!("defaults"),
            sql!("computed_columns"),
            sql!("identity"),
            sql!("foreign_keys"),
            sql!("checks"),
            sql!("row_counts"),
            sql!("change_capture"),
            since_2016(sql!("temporal")),
            since_2016(sql!("dynamic_masks")),
            sql!("grants"),
            sql!("sizes"),
        ];
        let queries = queries.map(|sql| match sql {
            "" => String::new(),
            sql => format!("{opening}{sql}"),
        });
        let queries = queries.each_ref().map(String::as_str);
        Ok(Self(fetch_each(source, queries, params).await?))
    }

    fn is_of(&self, object: &Object) -> bool {
        let columns = self.0[0].as_ref().ok();
        let columns = columns.and_then(|set| set.typed::<Column>().ok());
        columns.is_some_and(|all| all.first().is_some_and(|it| it.object_id == object.id))
    }
}

impl Table {
    pub async fn load(source: &impl Source, object: Object) -> Result<Self> {
        Self::load_unless_fetched(source, object, None).await
    }

    /// `early` is used if it turns out to be about this object.
    pub async fn load_unless_fetched(
        source: &impl Source,
        object: Object,
        early: Option<Fetched>,
    ) -> Result<Self> {
        let server = source.server().await?;
        let Fetched(mut sections) = match early.filter(|early| early.is_of(&object)) {
            Some(early) => early,
            None => Fetched::with(source, "", &Scope::One(object.id).params()).await?,
        };
        if object.kind != Kind::Table {
            sections[Fetched::SHARED_WITH_VIEWS..].fill(Ok(ResultSet::default()));
        }
        let [
            columns,
            descriptions,
            indexes,
            triggers,
            defaults,
            computed,
            identity,
            keys,
            checks,
            rows,
            cdc,
            temporal,
            masks,
            grants,
            sizes,
        ] = sections;
        let mut gaps = Gaps::default();
        let descriptions = gaps
            .rows::<Description>("descriptions", descriptions)
            .into_iter();
        let mut table = Self {
            columns: columns?.typed()?,
            descriptions: descriptions
                .filter_map(|row| Some((row.column_id, row.value.0?)))
                .collect(),
            indexes: Index::gather(&gaps.rows("indexes", indexes)),
            triggers: gather_triggers(&gaps.rows("triggers", triggers)),
            defaults: gaps.rows("defaults", defaults),
            computed: gaps.rows("computed columns", computed),
            identity: gaps.rows("identity", identity).pop(),
            foreign_keys: ForeignKey::gather(&gaps.rows("foreign_keys", keys)),
            checks: gaps.rows("constraints", checks),
            rows: amounts(gaps.rows("row_count", rows)).remove(&object.id),
            kilobytes: amounts(gaps.rows("size", sizes)).remove(&object.id),
            is_tracked_by_cdc: gaps
                .rows::<ChangeCapture>("cdc", cdc)
                .iter()
                .any(|row| row.is_tracked_by_cdc),
            temporal: gaps.rows("temporal", temporal).pop(),
            masked_by_server: gaps
                .rows::<MaskedColumn>("masks", masks)
                .iter()
                .map(|it| it.column_id)
                .collect(),
            object,
            gaps,
        };
        if table.object.kind == Kind::Table && table.rows.unwrap_or(0) == 0 {
            table.recount(source).await;
        }
        if table.object.kind == Kind::Table
            && !Grants::read(grants).has(Grant::Definitions, &server)
        {
            let reason = "Keys on tables that are hidden from this login are not listed.";
            table.gaps.add(
                "referenced_by",
                reason,
                Some(Grant::Definitions.statement(&server)),
            );
        }
        if table.has_hidden_definitions() {
            let reason = "The expressions of defaults, checks, filters and computed columns are \
                hidden from this login.";
            table.gaps.add(
                "definitions",
                reason,
                Some(Grant::Definitions.statement(&server)),
            );
        }
        Ok(table)
    }

    /// Counts the rows of a table that metadata shows as empty. Metadata can lag, and has no count
    /// at all for some kinds of table, and a caller may well act on "empty".
    async fn recount(&mut self, source: &impl Source) {
        self.rows = None;
        self.gaps.0.retain(|gap| gap.section != "row_count");
        let counted = count_first_rows(&source.within(RECOUNT_TIME), &self.object).await;
        // What metadata does not count, it does not measure either.
        if counted != Ok(0) && self.kilobytes == Some(0) {
            self.kilobytes = None;
        }
        match counted {
            Ok(rows) if rows < RECOUNTED_ROWS => self.rows = Some(rows),
            Ok(_) => {
                let reason = format!(
                    "It has at least {RECOUNTED_ROWS} rows, and the server keeps no count."
                );
                self.gaps.add("row_count", reason, None);
            }
            Err(error) => {
                let reason = format!(
                    "Metadata shows no rows, which may be wrong, and counting them failed: {error}"
                );
                self.gaps.add("row_count", reason, None);
            }
        }
    }

    fn has_hidden_definitions(&self) -> bool {
        self.defaults.iter().any(|it| it.definition.is_none())
            || self.computed.iter().any(|it| it.definition.is_none())
            || self.checks.iter().any(|it| it.definition.is_none())
            || self
                .indexes
                .iter()
                .any(|it| it.has_filter && it.filter.is_none())
    }

    /// The gaps that could hide something which depends on a column.
    pub fn gaps_in_dependents(&self) -> impl Iterator<Item = Unavailable> {
        let harmless = [
            "descriptions",
            "identity",
            "row_count",
            "size",
            "cdc",
            "temporal",
        ];
        self.gaps
            .0
            .iter()
            .filter(move |gap| !harmless.contains(&gap.section.as_str()))
            .cloned()
    }

    pub fn outgoing_keys(&self) -> impl Iterator<Item = &ForeignKey> {
        self.foreign_keys
            .iter()
            .filter(|key| key.from.object_id == self.object.id)
    }

    pub fn incoming_keys(&self) -> impl Iterator<Item = &ForeignKey> {
        self.foreign_keys
            .iter()
            .filter(|key| key.to.object_id == self.object.id)
    }
}

/// Counts a table's rows, up to `RECOUNTED_ROWS`.
async fn count_first_rows(source: &impl Source, table: &Object) -> Result<i64> {
    let name = table.full_name();
    let sql = |hint: &str| {
        format!(
            "SELECT 0 AS object_id, COUNT_BIG(*) AS amount
             FROM (SELECT TOP ({RECOUNTED_ROWS}) 1 AS one FROM {name}{hint}) AS found;"
        )
    };
    let count = |hint| {
        let sql = sql(hint);
        async move { fetch_rows(source, &sql, &[]).await }
    };
    let counted = or_with_snapshot(count).await;
    amounts(counted?)
        .remove(&0)
        .ok_or_else(|| Error::internal("The server returned no count."))
}

/// Rows and kilobytes by object id, from metadata: nothing is counted. A count of 0 does not show
/// that a table is empty, since memory-optimized and external tables have it whatever they hold.
pub struct Measures {
    pub rows: HashMap<i32, i64>,
    pub kilobytes: HashMap<i32, i64>,
}

impl Measures {
    pub async fn load(source: &impl Source, with_sizes: bool, gaps: &mut Gaps) -> Result<Self> {
        let queries = [
            sql!("row_counts"),
            if with_sizes { sql!("sizes") } else { "" },
        ];
        let [rows, sizes] = fetch_each(source, queries, &Scope::All.params()).await?;
        Ok(Self {
            rows: amounts(gaps.rows("rows", rows)),
            kilobytes: amounts(gaps.rows("size", sizes)),
        })
    }
}

pub async fn all_objects(source: &impl Source) -> Result<Vec<Object>> {
    fetch_rows(source, sql!("objects"), &[]).await
}

/// The amounts by object id, without those that are unknown.
pub(crate) fn amounts(rows: Vec<Amount>) -> HashMap<i32, i64> {
    let mut amounts = HashMap::new();
    for row in rows {
        if let Some(amount @ 0..) = row.amount {
            amounts.insert(row.object_id, amount);
        }
    }
    amounts
}

pub(super) fn gather_triggers(rows: &[TriggerRow]) -> Vec<Trigger> {
    let of_rows = |rows: &[TriggerRow]| Trigger {
        name: rows[0].name.clone(),
        is_disabled: rows[0].is_disabled,
        is_instead_of: rows[0].is_instead_of_trigger,
        events: rows
            .iter()
            .filter_map(|row| Some(row.event.as_ref()?.to_lowercase()))
            .collect(),
    };
    rows.chunk_by(|a, b| a.name == b.name)
        .map(of_rows)
        .collect()
}
