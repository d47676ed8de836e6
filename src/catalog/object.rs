//! Tables, views, modules and the like, and which of them a typed name means.

use serde::{Deserialize, Serialize};

use super::Source;
use super::sections::fetch_rows;
use crate::driver::Param;
use crate::error::{Error, Result};
use crate::text::same_name;
use crate::tsql::ObjectName;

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

/// Every object of that name, in any schema and letter case, as of now.
pub async fn objects_named(source: &impl Source, name: &str) -> Result<Vec<Object>> {
    fetch_rows(source, sql!("objects_named"), &[Param::text("name", name)]).await
}

/// The same in any letter case, whatever the collation. It reads every object.
pub async fn objects_named_loosely(source: &impl Source, name: &str) -> Result<Vec<Object>> {
    let sql = sql!("objects_named").replace("o.name = @name", "LOWER(o.name) = LOWER(@name)");
    fetch_rows(source, &sql, &[Param::text("name", name)]).await
}

/// The object that the server itself would take this name for, in a statement.
pub async fn object_in_statement(
    source: &impl Source,
    name: &ObjectName,
) -> Result<Option<Object>> {
    let params = [Param::text("name", &name.to_string())];
    let mut found = fetch_rows(source, sql!("object_in_statement"), &params).await?;
    Ok(found.pop())
}

/// What a name means in a statement, with its text if it is a module.
#[derive(Clone, Deserialize)]
pub struct Named {
    position: usize,
    #[serde(flatten)]
    pub object: Object,
    pub definition: Option<String>,
    uses_ansi_nulls: Option<bool>,
    uses_quoted_identifier: Option<bool>,
}

impl Named {
    /// Whether it was made with ANSI_NULLS or QUOTED_IDENTIFIER off, in a way that altering it would change.
    pub fn has_old_options(&self) -> bool {
        let text = self.definition.as_deref();
        self.uses_ansi_nulls == Some(false)
            || (self.uses_quoted_identifier == Some(false)
                && text.is_none_or(crate::tsql::depends_on_quoted_identifier))
    }
}

/// The same for many names at once, in their order.
pub async fn objects_in_statements(
    source: &impl Source,
    names: &[ObjectName],
) -> Result<Vec<Option<Named>>> {
    const NAMES_PER_REQUEST: usize = 1_000;
    let mut all = Vec::new();
    for names in names.chunks(NAMES_PER_REQUEST) {
        let param =
            |(at, name): (usize, &ObjectName)| Param::text(&format!("name{at}"), &name.to_string());
        let params: Vec<Param> = names.iter().enumerate().map(param).collect();
        let list: Vec<String> = (0..names.len())
            .map(|at| format!("({at}, OBJECT_ID(@name{at}))"))
            .collect();
        let sql = sql!("named_objects").replace("(0, NULL)", &list.join(", "));
        let mut found = vec![None; names.len()];
        for named in fetch_rows::<Named>(source, &sql, &params).await? {
            let position = named.position;
            found[position] = Some(named);
        }
        all.append(&mut found);
    }
    Ok(all)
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
