//! What the server says of a name: the object that it stands for, and all that the rules need of it.

mod load;
mod queries;
mod stamps;

use serde::Deserialize;

pub use self::load::tables_with_unread_formulas;
pub(super) use self::queries::own_requests;
pub use self::stamps::STALE;
pub(super) use self::stamps::{SIGNATURE, STAMP};
use crate::catalog::{Column, SqlType};
use crate::tsql::ObjectName;

pub struct Facts {
    pub(super) meaning: Meaning,
    /// Of every object with this name, in any schema. They change whenever one of those does.
    pub(super) stamps: Vec<String>,
    /// As the server spells it.
    pub(super) database: String,
    pub(super) default_schema: Option<String>,
    /// Whether the login may see every object in the database. A DENY can still hide one.
    pub(super) sees_all: bool,
    pub(super) sees_classifications: bool,
    /// No DENY holds for such a login.
    pub(super) is_sysadmin: bool,
    pub(super) exposes_postgres: bool,
    /// Whether a database has this name too.
    pub(super) is_database: bool,
}

pub(super) enum Meaning {
    Nothing,
    /// One of the server's own, which no database lists.
    System,
    Object(Box<Object>),
}

pub(super) struct Object {
    pub id: i32,
    /// With its database and its schema.
    pub name: ObjectName,
    pub kind: Kind,
    pub is_shipped: bool,
    pub columns: Vec<ColumnFacts>,
    /// A module's text, or a synonym's target.
    pub definition: Option<String>,
    /// Here and below, a text that the login cannot read is `None`.
    pub triggers: Vec<Option<String>>,
    pub disabled_triggers: Vec<Option<String>>,
    pub checks: Vec<Option<String>>,
    /// Each with the name of its column.
    pub defaults: Vec<(String, Option<String>)>,
    /// Its unique keys and checks.
    pub constraints: Vec<Constraint>,
    /// Of the foreign keys that leave it or reach it.
    pub key_columns: Vec<KeyColumn>,
    /// The tables whose rows can change with its own. One that the login cannot see has no name.
    pub cascades: Vec<Option<ObjectName>>,
    pub alias_parameters: Vec<AliasParameter>,
    /// Whether it holds the history or the changes of another table.
    pub is_copy: bool,
    /// That other table, if the login can see it.
    pub original: Option<ObjectName>,
    pub history: Option<ObjectName>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub(super) enum Kind {
    #[serde(rename = "U", alias = "ET")]
    Table,
    #[serde(rename = "V")]
    View,
    #[serde(
        rename = "FN",
        alias = "IF",
        alias = "TF",
        alias = "FS",
        alias = "FT",
        alias = "AF"
    )]
    Function,
    #[serde(rename = "P", alias = "PC", alias = "X", alias = "RF")]
    Procedure,
    #[serde(rename = "SN")]
    Synonym,
    /// The server's own tables.
    #[serde(rename = "S", alias = "IT", alias = "SQ")]
    Internal,
    /// A constraint, a trigger or a sequence, which cannot be read.
    #[serde(other)]
    Other,
}

#[derive(Clone, Deserialize)]
pub(super) struct ColumnFacts {
    #[serde(flatten)]
    pub column: Column,
    pub is_column_set: bool,
    pub hidden: Option<i32>,
    /// Whether it is computed by a function that reads tables.
    pub reads_tables: Option<i32>,
    pub signature: i64,
    #[serde(skip)]
    pub formula: Option<String>,
    #[serde(skip)]
    pub is_classified: bool,
}

/// A parameter of an alias type, with the type that it stands for.
#[derive(Clone, Deserialize)]
pub(super) struct AliasParameter {
    pub name: Option<String>,
    #[serde(flatten)]
    pub sql_type: SqlType,
}

/// One of a table's columns in a foreign key, and the column that it is matched with.
pub(super) struct KeyColumn {
    pub key: String,
    /// Whether this table refers to the other.
    pub is_outgoing: bool,
    pub column: String,
    /// `None` if the login cannot see it.
    pub other_table: Option<ObjectName>,
    pub other_column: String,
    pub is_other_classified: bool,
}

pub(super) struct Constraint {
    pub name: String,
    /// The ids of the columns that the catalog lists for it.
    pub columns: Vec<i32>,
    pub expression: Option<String>,
    /// False for a check.
    pub is_unique: bool,
}

impl Object {
    /// The texts that a change to its rows can run.
    pub fn texts_run_by_changes(&self) -> impl Iterator<Item = &String> {
        let triggers = self.triggers.iter().chain(&self.disabled_triggers);
        let defaults = self.defaults.iter().map(|(_, text)| text);
        triggers.chain(&self.checks).chain(defaults).flatten()
    }

    pub fn column(&self, name: &str) -> Option<&ColumnFacts> {
        self.columns.iter().find(|it| it.column.name == name)
    }
}

impl ColumnFacts {
    /// Whether its value is made from those of other columns.
    pub fn is_derived(&self) -> bool {
        self.column.is_computed || self.is_column_set
    }
}

impl Facts {
    pub(super) fn object(&self) -> Option<&Object> {
        match &self.meaning {
            Meaning::Object(object) => Some(object),
            Meaning::Nothing | Meaning::System => None,
        }
    }

    /// How much SQL there is to read in it.
    pub fn text_bytes(&self) -> usize {
        let objects = self.object().into_iter();
        let texts = objects.flat_map(|it| it.texts_run_by_changes().chain(&it.definition));
        texts.map(String::len).sum()
    }

    /// Roughly what it holds in memory.
    pub fn bytes(&self) -> usize {
        self.text_bytes() + self.object().map_or(0, |object| 400 * object.columns.len())
    }
}
