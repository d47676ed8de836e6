//! Everything about one table or view.

use std::collections::HashMap;
use std::time::Duration;

use super::column::{COLUMN_TRAITS, COLUMNS, Column, ColumnTraits};
use super::constraints::{
    CHECKS, COMPUTED_COLUMNS, Check, ColumnDefault, Computed, DEFAULTS, IDENTITIES, Identity,
};
use super::foreign_keys::{FOREIGN_KEYS, ForeignKey};
use super::gaps::{Gaps, Unavailable};
use super::grants::{GRANTS, Grant, Grants};
use super::indexes::{INDEX_COLUMNS, INDEXES, Index};
use super::object::{Kind, Object};
use super::own_texts::{OWN_TEXTS, OwnText};
use super::query::{Sql, before_2016};
use super::request::{Answers, Request, fetch_set};
use super::scope::Scope;
use super::source::Source;
use super::table_reads::or_with_snapshot;
use super::table_rows::{
    DESCRIPTIONS, ROW_COUNTS, SIZES, TABLES, TEMPORAL, Temporal, TemporalKind, amounts,
};
use super::triggers::{TRIGGERS, Trigger};
use crate::driver::Server;
use crate::error::{Error, Result};
use crate::tsql::ObjectName;

const RECOUNTED_ROWS: i64 = 10_000;
const RECOUNT_TIME: Duration = Duration::from_secs(3);

const QUERIES: [Sql; 16] = [
    COLUMNS.sql,
    DESCRIPTIONS.sql,
    OWN_TEXTS.sql,
    INDEXES.sql,
    INDEX_COLUMNS.sql,
    TRIGGERS.sql,
    DEFAULTS.sql,
    COMPUTED_COLUMNS.sql,
    IDENTITIES.sql,
    FOREIGN_KEYS.sql,
    CHECKS.sql,
    ROW_COUNTS.sql,
    TABLES.sql,
    // The only traits that are used are masks and periods.
    COLUMN_TRAITS.unless(before_2016).sql,
    GRANTS.sql,
    SIZES.sql,
];

pub struct Table {
    pub object: Object,
    pub columns: Vec<Column>,
    traits: Vec<ColumnTraits>,
    pub defaults: Vec<ColumnDefault>,
    pub computed: Vec<Computed>,
    pub identity: Option<Identity>,
    /// The descriptions by column id, where 0 is the table's own.
    pub descriptions: HashMap<i32, String>,
    pub own_texts: Vec<OwnText>,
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

/// The catalog's answers about the object that the server would take a name for. Asking by name saves
/// waiting for the name to be resolved.
pub struct Prefetched(Answers);

impl Prefetched {
    pub async fn by_name(source: &impl Source, name: &ObjectName) -> Result<Self> {
        let scope = Scope::Named(std::slice::from_ref(name));
        Ok(Self(Request::new(scope, &QUERIES).send(source).await?))
    }

    fn is_of(&self, object: &Object) -> bool {
        let columns = self.0.rows(&COLUMNS).unwrap_or_default();
        columns.first().is_some_and(|it| it.object_id == object.id)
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
        early: Option<Prefetched>,
    ) -> Result<Self> {
        let server = source.server().await?;
        let answers = match early {
            Some(early) if early.is_of(&object) => early.0,
            _ => {
                Request::new(Scope::One(object.id), &QUERIES)
                    .send(source)
                    .await?
            }
        };
        let mut table = Self::of_table_or_view(object, &answers)?;
        if table.object.kind == Kind::Table {
            let grants = Grants::read(&answers);
            table.add_what_views_lack(&answers, &grants);
            if table.rows.unwrap_or(0) == 0 {
                table.recount(source).await;
            }
            if !grants.has(Grant::Definitions, &server) {
                let reason = "Keys on tables that are hidden from this login are not listed.";
                table.note_missing_grant("referenced_by", reason, &server);
            }
        }
        if table.has_hidden_definitions() {
            let reason = "The expressions of defaults, checks, filters and computed columns are \
                hidden from this login.";
            table.note_missing_grant("definitions", reason, &server);
        }
        Ok(table)
    }

    fn of_table_or_view(object: Object, answers: &Answers) -> Result<Self> {
        let mut gaps = Gaps::default();
        let descriptions = gaps.or_note("descriptions", answers.rows(&DESCRIPTIONS));
        Ok(Self {
            object,
            columns: answers.rows(&COLUMNS)?,
            descriptions: descriptions
                .into_iter()
                .filter_map(|row| Some((row.column_id, row.value.0?)))
                .collect(),
            own_texts: gaps.or_note("descriptions", answers.rows(&OWN_TEXTS)),
            indexes: gaps.or_note("indexes", Index::read(answers)),
            triggers: gaps.or_note("triggers", Trigger::read(answers)),
            gaps,
            traits: Vec::new(),
            defaults: Vec::new(),
            computed: Vec::new(),
            identity: None,
            foreign_keys: Vec::new(),
            checks: Vec::new(),
            rows: None,
            kilobytes: None,
            is_tracked_by_cdc: false,
            temporal: None,
            masked_by_server: Vec::new(),
        })
    }

    fn add_what_views_lack(&mut self, answers: &Answers, grants: &Grants) {
        let id = self.object.id;
        let gaps = &mut self.gaps;
        self.defaults = gaps.or_note("defaults", answers.rows(&DEFAULTS));
        self.computed = gaps.or_note("computed columns", answers.rows(&COMPUTED_COLUMNS));
        self.identity = gaps.or_note("identity", answers.rows(&IDENTITIES)).pop();
        self.foreign_keys = gaps.or_note("foreign_keys", ForeignKey::read(answers));
        self.checks = gaps.or_note("constraints", answers.rows(&CHECKS));
        self.rows = amounts(gaps.or_note("row_count", answers.rows(&ROW_COUNTS))).remove(&id);
        self.kilobytes = amounts(gaps.or_note("size", answers.rows(&SIZES))).remove(&id);
        let own_row = gaps.or_note("cdc", answers.rows(&TABLES)).pop();
        self.is_tracked_by_cdc = own_row.is_some_and(|row| row.is_tracked_by_cdc == Some(true));
        let temporal = gaps.or_note("temporal", answers.rows(&TEMPORAL)).pop();
        self.temporal = temporal.filter(|it| it.kind != TemporalKind::NonTemporalTable);
        self.traits = gaps.or_note("masks", answers.rows(&COLUMN_TRAITS));
        if !grants.unmasks_all() {
            let masked = self.traits.iter().filter(|it| it.is_masked);
            self.masked_by_server = masked.map(|it| it.column_id).collect();
        }
    }

    fn note_missing_grant(&mut self, section: &str, reason: &str, server: &Server) {
        let grant = Grant::Definitions.statement(server);
        self.gaps.add(section, reason, Some(grant));
    }

    /// The column that has this `generated_always_type`.
    pub(super) fn generated_column(&self, kind: i32) -> Option<&Column> {
        let traits = self
            .traits
            .iter()
            .find(|it| it.generated_always_type == kind)?;
        self.columns.iter().find(|it| it.id == traits.column_id)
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
        async move { fetch_set(source, &sql, &[]).await }
    };
    let counted = or_with_snapshot(count).await;
    amounts(counted?.rows()?)
        .remove(&0)
        .ok_or_else(|| Error::internal("The server returned no count."))
}
