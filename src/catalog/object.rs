//! Tables, views, modules and the like, and which of them a typed name means.

use serde::{Deserialize, Serialize};

use super::query::{Query, sql_file};
use super::request::Request;
use super::row::{About, Row};
use super::scope::Scope;
use super::source::Source;
use crate::driver::Param;
use crate::error::{Error, Result};
use crate::text::same_name;
use crate::tsql::ObjectName;

/// All but the server's own.
pub const ALL_OBJECTS: Query<Object> =
    Query::new("objects", |_, _| objects_where("o.is_ms_shipped = 0"));
pub(super) const OBJECTS_IN_SCOPE: Query<Object> = Query::new("objects_in_scope", |_, scope| {
    objects_where(&format!("o.object_id {}", scope.condition()))
});
/// This seeks, so another session's open `CREATE TABLE` does not block it.
pub(super) const OBJECTS_NAMED: Query<Object> =
    Query::new("objects_named", |_, _| objects_where("o.name = @name"));
pub(super) const OBJECTS_NAMED_LOOSELY: Query<Object> =
    Query::new("objects_named_loosely", |_, _| {
        objects_where("LOWER(o.name) = LOWER(@name)")
    });

/// An object's kind. It is read from `sys.objects.type`, and written as its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    #[serde(rename = "U")]
    Table,
    #[serde(rename = "V")]
    View,
    #[serde(rename = "P", alias = "PC")]
    Procedure,
    #[serde(
        rename = "FN",
        alias = "IF",
        alias = "TF",
        alias = "FS",
        alias = "FT",
        alias = "AF"
    )]
    Function,
    #[serde(rename = "TR", alias = "TA")]
    Trigger,
    #[serde(rename = "SN")]
    Synonym,
    #[serde(rename = "SO")]
    Sequence,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Object {
    pub id: i32,
    pub schema: String,
    pub name: String,
    pub kind: Kind,
    pub created: Option<String>,
    pub modified: Option<String>,
}

/// The kinds of object that a name may mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    TableOrView,
    Procedure,
    Any,
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Serialize for Kind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Wanted {
    pub fn takes(self, kind: Kind) -> bool {
        match self {
            Wanted::TableOrView => matches!(kind, Kind::Table | Kind::View),
            Wanted::Procedure => kind == Kind::Procedure,
            Wanted::Any => true,
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Wanted::TableOrView => "table or view",
            Wanted::Procedure => "procedure",
            Wanted::Any => "object",
        }
    }
}

impl Row for Object {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        let Self { schema, name, .. } = self;
        let by_name = match self.kind {
            Kind::Table | Kind::View => About::TableOrView { schema, name },
            _ => About::Object { schema, name },
        };
        [About::Id(self.id), by_name]
    }
}

impl Object {
    /// Its schema and name, which display in a form that SQL accepts.
    pub fn full_name(&self) -> ObjectName {
        ObjectName::in_schema(&self.schema, &self.name)
    }

    pub fn answers_to(&self, typed: &ObjectName) -> bool {
        same_name(&self.name, &typed.name)
            && typed
                .schema
                .as_ref()
                .is_none_or(|schema| same_name(schema, &self.schema))
    }
}

fn objects_where(condition: &str) -> String {
    format!(sql_file!(catalog, "objects"), condition = condition)
}

pub async fn all_objects(source: &impl Source) -> Result<Vec<Object>> {
    ALL_OBJECTS.rows(source, Scope::All).await
}

/// Every object of that name, in any schema and letter case, as of now.
pub async fn objects_named(source: &impl Source, name: &str) -> Result<Vec<Object>> {
    find_by_name(source, &OBJECTS_NAMED, name).await
}

/// The same in any letter case, whatever the collation. It reads every object.
pub async fn objects_named_loosely(source: &impl Source, name: &str) -> Result<Vec<Object>> {
    find_by_name(source, &OBJECTS_NAMED_LOOSELY, name).await
}

async fn find_by_name(
    source: &impl Source,
    query: &Query<Object>,
    name: &str,
) -> Result<Vec<Object>> {
    let request = Request::new(Scope::All, &[query.sql]).with_params([Param::text("name", name)]);
    request.send(source).await?.rows(query)
}

/// The one candidate that `typed` means. Letter case only breaks a tie.
pub fn choose<'a>(
    typed: &ObjectName,
    wanted: Wanted,
    candidates: impl IntoIterator<Item = &'a Object>,
) -> Result<Option<&'a Object>> {
    let found: Vec<&Object> = candidates
        .into_iter()
        .filter(|object| wanted.takes(object.kind) && object.answers_to(typed))
        .collect();
    let [first, _, ..] = found[..] else {
        return Ok(found.first().copied());
    };

    let is_spelled_exactly = |object: &&Object| {
        object.name == typed.name
            && typed
                .schema
                .as_ref()
                .is_none_or(|schema| *schema == object.schema)
    };
    let exact: Vec<&Object> = found.iter().copied().filter(is_spelled_exactly).collect();
    let in_one_schema = found
        .iter()
        .all(|object| same_name(&object.schema, &first.schema));
    if in_one_schema && let [only] = exact[..] {
        return Ok(Some(only));
    }
    let names: Vec<_> = found
        .iter()
        .map(|object| object.full_name().to_string())
        .collect();
    Err(Error::invalid(
        format!("{typed} is ambiguous."),
        format!("Name one of: {}.", names.join(", ")),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_means_one_object_or_lists_its_matches() {
        let object = |schema: &str, name: &str, kind| Object {
            id: 0,
            schema: schema.into(),
            name: name.into(),
            kind,
            created: None,
            modified: None,
        };
        let all = [
            object("dbo", "Orders", Kind::Table),
            object("sales", "orders", Kind::View),
            object("dbo", "Tag", Kind::Table),
            object("dbo", "TAG", Kind::Table),
            object("dbo", "Run", Kind::Procedure),
        ];
        let check = |typed| match choose(&ObjectName::parse(typed), Wanted::TableOrView, &all) {
            Ok(found) => found
                .map(|object| object.full_name().to_string())
                .unwrap_or_default(),
            Err(error) => error.hint,
        };
        assert_eq!(check("SALES.ORDERS"), "sales.orders");
        assert_eq!(check("Orders"), "Name one of: dbo.Orders, sales.orders.");
        assert_eq!(check("TAG"), "dbo.TAG");
        assert_eq!(check("tag"), "Name one of: dbo.Tag, dbo.TAG.");
        assert_eq!(check("Run"), "");
    }
}
