//! An index that the optimizer suggests, from a plan or from the server's running tally.

use super::names::unquoted;
use super::xml::Element;
use crate::identity::Digest;
use crate::tsql::{ObjectName, quote_if_needed};

const MAX_NAME_CHARACTERS: usize = 60;

#[derive(Debug, Clone, PartialEq)]
pub struct MissingIndex {
    pub table: ObjectName,
    pub equality: Vec<String>,
    pub inequality: Vec<String>,
    pub included: Vec<String>,
}

impl MissingIndex {
    pub(super) fn of(element: Element) -> Self {
        let name = |attribute| unquoted(element.attribute(attribute).unwrap_or_default());
        let columns = |usage| {
            let groups = element
                .children()
                .filter(|group| group.attribute("Usage") == Some(usage));
            groups
                .flat_map(Element::children)
                .filter_map(|column| column.attribute("Name"))
                .map(unquoted)
                .collect()
        };
        let table = ObjectName {
            database: Some(name("Database")),
            ..ObjectName::in_schema(&name("Schema"), &name("Table"))
        };
        Self {
            table,
            equality: columns("EQUALITY"),
            inequality: columns("INEQUALITY"),
            included: columns("INCLUDE"),
        }
    }

    /// The key columns. Equality columns come first, since a seek stops at the first inequality.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.equality.iter().chain(&self.inequality)
    }

    /// The key columns, and then the included ones.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.keys().chain(&self.included)
    }

    /// The CREATE INDEX statement.
    pub fn statement(&self) -> String {
        let name = quote_if_needed(&self.name());
        let keys = column_list(self.keys());
        let mut statement = format!("CREATE INDEX {name} ON {} ({keys})", self.table);
        if !self.included.is_empty() {
            statement += &format!(" INCLUDE ({})", column_list(self.included.iter()));
        }
        statement + ";"
    }

    /// A name made of the table's and the keys', such as `IX_Orders_CustomerID_1a2b`. Entity
    /// Framework's names lack only the digest, which also tells apart two with other includes.
    fn name(&self) -> String {
        let mut name = "IX".to_owned();
        for word in std::iter::once(&self.table.name).chain(self.keys()) {
            name.push('_');
            name.extend(word.chars().filter(|c| c.is_alphanumeric()));
        }
        let start: String = name.chars().take(MAX_NAME_CHARACTERS).collect();
        let digest = Digest::of(&(self.keys().collect::<Vec<_>>(), &self.included));
        format!("{start}_{}", &digest.hex()[..4])
    }
}

fn column_list<'a>(columns: impl Iterator<Item = &'a String>) -> String {
    let quoted: Vec<_> = columns.map(|name| quote_if_needed(name)).collect();
    quoted.join(", ")
}
