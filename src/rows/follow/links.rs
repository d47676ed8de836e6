//! The links between tables: declared, given by the caller, learned from the database's own SQL, or inferred from names.

use std::fmt;

use crate::catalog::{self, ForeignKey, KeyEnd, Permission, SchemaIndex, Wanted, Writable, joins};
use crate::db::privacy::Age;
use crate::db::{Database, habits, names};
use crate::error::{Code, Error, Result};
use crate::text::{did_you_mean, position_among};
use crate::tsql::{ObjectName, quote_if_needed};

const MOST_GIVEN: usize = 100;

/// The columns of a child table, and those of the parent that they refer to.
#[derive(Clone)]
pub struct Link {
    pub from: KeyEnd,
    pub to: KeyEnd,
    pub basis: Basis,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    Declared,
    Given,
    Learned,
    Inferred,
}

impl Link {
    pub fn declared(key: &ForeignKey) -> Self {
        Self {
            from: key.from.clone(),
            to: key.to.clone(),
            basis: Basis::Declared,
        }
    }

    pub fn is_self_reference(&self) -> bool {
        self.from.object_id == self.to.object_id
    }

    /// Whether it joins the same columns, in any order.
    pub fn is_same(&self, other: &Self) -> bool {
        let pairs = |link: &Self| {
            let mut pairs: Vec<_> = link
                .from
                .columns
                .iter()
                .cloned()
                .zip(link.to.columns.clone())
                .collect();
            pairs.sort();
            (link.from.object_id, link.to.object_id, pairs)
        };
        self.from.object_id == other.from.object_id && pairs(self) == pairs(other)
    }

    fn of_index(index: &SchemaIndex, link: &catalog::Link) -> Self {
        let (from, to): (Vec<usize>, Vec<usize>) = link.columns.iter().copied().unzip();
        Self {
            from: end_at(index, link.from, &from),
            to: end_at(index, link.to, &to),
            basis: match link.basis {
                catalog::Basis::Declared(_) => Basis::Declared,
                catalog::Basis::Learned(_) => Basis::Learned,
                catalog::Basis::Inferred => Basis::Inferred,
            },
        }
    }
}

/// As `links` takes it.
impl fmt::Display for Link {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let end = |end: &KeyEnd| {
            let names: Vec<String> = end
                .columns
                .iter()
                .map(|name| quote_if_needed(name))
                .collect();
            match &names[..] {
                [only] => format!("{}.{only}", end.table),
                _ => format!("{}.({})", end.table, names.join(", ")),
            }
        };
        write!(out, "{} -> {}", end(&self.from), end(&self.to))
    }
}

/// Why the rows of this table cannot be matched by that end of a link. It goes after "since".
pub fn obstacle(table: &Writable, end: &KeyEnd) -> Option<String> {
    if !table.rights.has(Permission::Select) {
        return Some(format!("this login may not read {}", end.table));
    }
    end.columns
        .iter()
        .find_map(|name| match table.position_of(name) {
            None => Some(format!("{} has no column {name}", end.table)),
            Some(at) if !table.is_plain(&table.columns[at]) => {
                Some(format!("{}.{name} is masked or encrypted", end.table))
            }
            Some(_) => None,
        })
}

/// Every link that is known or likely, up to half a minute old. A view or a backup copy has inferred ones only if it is `table`.
pub async fn known(database: &Database, table: &Writable) -> Result<Vec<Link>> {
    let habits = habits(database).await;
    let mut index = names::index(database).await?;
    if index.value.position_of(table.object.id).is_none() {
        index = names::fresh_index(database).await?;
    }
    let index = &index.value;
    let asked = Vec::from_iter(index.position_of(table.object.id));
    let undeclared = joins::with_inferred(index, habits.links(index), &asked);
    let all = index.links.iter().chain(&undeclared);
    Ok(all.map(|link| Link::of_index(index, link)).collect())
}

/// The argument `links`.
pub async fn given(database: &Database, texts: &[String], age: Age) -> Result<Vec<Link>> {
    if texts.is_empty() {
        return Ok(Vec::new());
    }
    if texts.len() > MOST_GIVEN {
        let message = format!("`links` takes at most {MOST_GIVEN}.");
        return Err(Error::invalid(
            message,
            "Declared foreign keys need not be given.",
        ));
    }
    let parse_all = |index: &SchemaIndex| texts.iter().map(|text| parse(index, text)).collect();
    let index = match age {
        Age::Cached => names::index(database).await?,
        Age::Fresh => names::fresh_index(database).await?,
    };
    match parse_all(&index.value) {
        // A table or a column may be newer than the index.
        Err(_) if index.loaded < database.started => {
            parse_all(&names::fresh_index(database).await?.value)
        }
        links => links,
    }
}

/// Adds those that it does not have yet.
pub fn add_new(links: &mut Vec<Link>, others: impl IntoIterator<Item = Link>) {
    let known = links.len();
    for other in others {
        if !links[..known].iter().any(|link| link.is_same(&other)) {
            links.push(other);
        }
    }
}

fn parse(index: &SchemaIndex, text: &str) -> Result<Link> {
    let malformed = || {
        Error::invalid(
            format!("{text} is not a link."),
            "Write the child's columns first, as in Orders.CustomerID -> Customers.ID, or Notes.(OrderID, Line) -> Lines.(OrderID, Line).",
        )
    };
    let (from, to) = text.split_once("->").ok_or_else(malformed)?;
    let [from, to] = [from, to].map(split_end);
    let (from, to) = from
        .zip(to)
        .filter(|(from, to)| from.1.len() == to.1.len())
        .ok_or_else(malformed)?;
    Ok(Link {
        from: find_end(index, from)?,
        to: find_end(index, to)?,
        basis: Basis::Given,
    })
}

/// Reads `table.column`, `table.(a, b)`, or `table(a, b)` as `mssql_relationships` writes it.
fn split_end(text: &str) -> Option<(ObjectName, Vec<&str>)> {
    let text = text.trim();
    let (table, columns) = match text.strip_suffix(')') {
        Some(rest) => rest.rsplit_once('(')?,
        None if text.ends_with(']') => text.rsplit_once(".[")?,
        None => text.rsplit_once('.')?,
    };
    let columns = columns
        .split(',')
        .map(|name| name.trim().trim_matches(['[', ']']));
    Some((
        ObjectName::parse(table.trim().trim_end_matches('.')),
        columns.collect(),
    ))
}

fn find_end(index: &SchemaIndex, (name, columns): (ObjectName, Vec<&str>)) -> Result<KeyEnd> {
    let found = index.find(&name, Wanted::TableOrView)?;
    let table = found.ok_or_else(|| names::not_found(index, &name, Wanted::TableOrView))?;
    let names = index.objects[table]
        .columns
        .iter()
        .map(|column| column.name());
    let position = |typed: &&str| {
        position_among(names.clone(), typed).ok_or_else(|| {
            Error::new(
                Code::NotFound,
                format!("{name} has no column {typed}."),
                did_you_mean(typed, names.clone()) + "mssql_describe_table lists its columns.",
            )
        })
    };
    let positions: Vec<usize> = columns.iter().map(position).collect::<Result<_>>()?;
    Ok(end_at(index, table, &positions))
}

fn end_at(index: &SchemaIndex, table: usize, columns: &[usize]) -> KeyEnd {
    let table = &index.objects[table];
    KeyEnd {
        object_id: table.object.id,
        table: table.object.full_name(),
        columns: columns
            .iter()
            .map(|&at| table.columns[at].name().to_owned())
            .collect(),
    }
}
