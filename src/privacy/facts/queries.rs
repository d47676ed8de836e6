//! The queries that only the privacy rules need, and their rows.

use serde::Deserialize;

use super::stamps::{SIGNATURE, STAMP};
use super::{ColumnFacts, Kind};
use crate::catalog::{
    About, Query, Request, Row, Scope, Sql, before_2016, before_2019, columns_sql, impl_row, query,
    sql_file,
};
use crate::driver::Param;
use crate::tsql::ObjectName;

pub const NAMESAKES: Query<Namesake> = Query::new("namesakes", |_, scope| {
    let ids = scope.ids().into_iter().enumerate();
    let rows: Vec<String> = ids
        .map(|(at, id)| format!("({at}, @name{at}, {id})"))
        .collect();
    format!(
        sql_file!(privacy, "namesakes"),
        names = rows.join(", "),
        stamp = STAMP
    )
});
pub const LOGIN: Query<Login> = query!(privacy, "login");
/// A signature is read in the same statement as its column, so that it cannot be of a later one.
pub(in crate::privacy) const COLUMN_FACTS: Query<ColumnFacts> = Query::new(
    "column_facts",
    |_, scope| {
        let more = format!(
            ", c.is_column_set, COLUMNPROPERTY(c.object_id, c.name, 'IsHidden') AS hidden, \
         COLUMNPROPERTY(c.object_id, c.name, 'UserDataAccess') AS reads_tables, {SIGNATURE} AS signature"
        );
        columns_sql(scope, &more)
    },
);
pub const TRIGGER_TEXTS: Query<TriggerText> = query!(privacy, "trigger_texts", in_scope);
pub const HISTORY: Query<Link> = query!(privacy, "history", in_scope).unless(before_2016);
pub const CHANGE_TABLES: Query<Link> =
    query!(privacy, "change_tables", in_scope).needing_change_capture();
/// It is sent to an older server too, where it fails. Left out, it would read as "nothing is classified".
pub const CLASSIFIED: Query<Classified> = query!(privacy, "classified", in_scope);
pub const UNREAD_FORMULAS: Query<TableName> = query!(privacy, "unread_formulas");

#[derive(Deserialize)]
pub struct Namesake {
    pub position: usize,
    pub meant_id: Option<i32>,
    pub id: Option<i32>,
    pub schema: Option<String>,
    pub name: Option<String>,
    pub(super) kind: Option<Kind>,
    pub is_ms_shipped: Option<bool>,
    pub stamp: Option<String>,
    pub database_id: Option<i32>,
}

#[derive(Default, Deserialize)]
pub struct Login {
    pub database: String,
    pub default_schema: Option<String>,
    pub sysadmin: Option<i32>,
    pub definitions: Option<i32>,
    pub classifications: Option<i32>,
    pub product: Option<String>,
}

#[derive(Deserialize)]
pub struct TriggerText {
    /// That of its table.
    pub object_id: i32,
    pub definition: Option<String>,
    pub is_disabled: Option<bool>,
}

/// A table's ties to the one that holds its history, or to the one whose history or changes it holds.
#[derive(Deserialize)]
pub struct Link {
    pub object_id: i32,
    /// 1 for a history table.
    pub kind: Option<i32>,
    pub history_schema: Option<String>,
    pub history_name: Option<String>,
    pub source_schema: Option<String>,
    pub source_name: Option<String>,
}

#[derive(Deserialize)]
pub struct Classified {
    pub object_id: i32,
    pub column_id: i32,
}

#[derive(Deserialize)]
pub struct TableName {
    pub schema: String,
    pub name: String,
}

impl_row!(Login, about nothing);
impl_row!(TriggerText, about object_id, censoring definition);
impl_row!(Link, about object_id);
impl_row!(Classified, about object_id);

impl Row for Namesake {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        self.id.map(About::Id)
    }
}

impl Row for ColumnFacts {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        self.column.objects()
    }
}

impl Row for TableName {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        let Self { schema, name } = self;
        [About::TableOrView { schema, name }]
    }
}

/// A request about these names. `NAMESAKES` takes each one without its schema too.
pub fn request_about<'a>(names: &'a [ObjectName], queries: &[Sql]) -> Request<'a> {
    let bare_name =
        |(at, name): (usize, &ObjectName)| Param::text(&format!("name{at}"), &name.name);
    Request::new(Scope::Named(names), queries).with_params(names.iter().enumerate().map(bare_name))
}

/// Each of these queries by itself, for a check of the server.
pub fn own_requests(names: &[ObjectName]) -> Vec<Request<'_>> {
    let queries = [
        NAMESAKES.sql,
        LOGIN.sql,
        COLUMN_FACTS.sql,
        TRIGGER_TEXTS.sql,
        HISTORY.sql,
        CHANGE_TABLES.sql,
        CLASSIFIED.unless(before_2019).sql,
        UNREAD_FORMULAS.sql,
    ];
    queries.map(|sql| request_about(names, &[sql])).into()
}
