//! Reads some rows with their parents and children, in one request.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde::Serialize;

use super::links::{self, Basis, Link};
use super::paths::{MOST_PATHS, Path, Step, Wanted, paths};
use crate::call::Rows;
use crate::catalog::{Column, Gaps, Lock, Writable, select_list};
use crate::db::rows::{self, limits};
use crate::driver::{self, Limits, Output, ResultSet};
use crate::error::{Error, Result};
use crate::guard::Read;
use crate::rows::Tables;
use crate::rows::filter::Filter;
use crate::rows::values::Row;
use crate::tsql::quote;

const NAMED_TABLES: usize = 20;
/// A picture or a document in one table would otherwise push the others off the page.
const VALUE_BYTES: usize = 500;
const CUT_VALUES: &str =
    "A value with \"cut\":true is only its start. mssql_query gives all of it.";

#[derive(Serialize)]
pub struct Related {
    #[serde(flatten)]
    gaps: Gaps,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub masked: Vec<String>,
    pub tables: Vec<RelatedTable>,
    /// What a reader must know of the values.
    #[serde(skip)]
    pub notices: Vec<String>,
}

#[derive(Serialize)]
pub struct RelatedTable {
    table: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    relation: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    via: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub learned: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
    row_count: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    columns: Vec<driver::Column>,
    pub rows: Vec<Row>,
}

/// The paths that end in one table, all going to parents or all to children. A row that several reach is given once.
struct Group<'a> {
    table: Arc<Writable>,
    paths: Vec<Path<'a>>,
}

/// Writes the conditions that pick related rows. The table that a query reads is `t0`, the one before it `t1`, and so on.
struct Conditions<'a> {
    tables: &'a Tables,
    root: &'a Arc<Writable>,
    filter: &'a Filter,
}

pub async fn related(
    tables: &Tables,
    root: Arc<Writable>,
    filter: &Filter,
    links: &[Link],
    wanted: &Wanted<'_>,
    max_rows: usize,
) -> Result<Related> {
    let mut gaps = Gaps::default();
    let mut paths = paths(&root.object, links, wanted)?;
    leave_out_the_excess(&mut paths, &mut gaps);
    let ends = paths
        .iter()
        .filter_map(|path| Some(path.last()?.end().table.clone()));
    tables.load(ends.collect()).await?;

    let conditions = Conditions {
        tables,
        root: &root,
        filter,
    };
    let groups = conditions.groups(paths, &mut gaps);
    // The counts come first, since a reply that grows too large loses its last result sets.
    let (mut counts, mut selects) = (String::new(), String::new());
    for group in &groups {
        let source = conditions.source_of(group);
        counts += &format!("SELECT COUNT_BIG(*) FROM {source};\n");
        let (columns, order) = (select_list(&group.table.columns), order_of(&group.table));
        selects += &format!("SELECT TOP ({max_rows}) {columns} FROM {source}{order};\n");
    }
    let read = Read::check_own(&(counts + &selects))?;
    let limits = Limits {
        max_value_bytes: Some(VALUE_BYTES),
        ..limits(tables.database.policy(), max_rows)
    };
    let mut output: Output = rows::read(&tables.database, &read, &filter.params.0, limits).await?;

    let mut sets = std::mem::take(&mut output.sets).into_iter();
    let mut counts = Vec::new();
    for _ in &groups {
        let count = sets
            .next()
            .and_then(|set| set.rows.first()?.first()?.as_u64());
        counts.push(count.ok_or_else(|| Error::internal("The server did not count the rows."))?);
    }
    let listed =
        |(group, count): (&Group, u64)| group.listed(count, sets.next().unwrap_or_default());
    let has_cut_values = std::mem::take(&mut output.remarks.has_cut_values);
    output.remarks.stopped_early = false;
    let mut notices = Rows::notices(&output);
    if has_cut_values {
        notices.push(CUT_VALUES.to_owned());
    }
    Ok(Related {
        tables: groups.iter().zip(counts).map(listed).collect(),
        masked: output.remarks.masked,
        gaps,
        notices,
    })
}

fn leave_out_the_excess(paths: &mut Vec<Path>, gaps: &mut Gaps) {
    if paths.len() <= MOST_PATHS {
        return;
    }
    let excess = paths.split_off(MOST_PATHS);
    let names: BTreeSet<&str> = excess
        .iter()
        .flat_map(|path| path.last())
        .map(|it| it.end().table.name.as_str())
        .collect();
    let names: Vec<&str> = names.into_iter().take(NAMED_TABLES).collect();
    let reason = format!(
        "Only the nearest {MOST_PATHS} paths were followed. Pick others with `include`, such as those to {}.",
        names.join(", ")
    );
    gaps.add("links", reason, None);
}

/// The table's key, if it can be read.
fn plain_key(table: &Writable) -> Vec<&Column> {
    let mut key = table.columns_at(&table.key);
    if !table.is_key_unique || !key.iter().all(|column| table.is_plain(column)) {
        key.clear();
    }
    key
}

fn order_of(table: &Writable) -> String {
    let key: Vec<String> = plain_key(table)
        .iter()
        .map(|it| format!("t0.{}", quote(&it.name)))
        .collect();
    match key.is_empty() {
        true => String::new(),
        false => format!(" ORDER BY {}", key.join(", ")),
    }
}

impl Conditions<'_> {
    /// The first is that of the rows which the filters pick.
    fn groups<'p>(&self, paths: Vec<Path<'p>>, gaps: &mut Gaps) -> Vec<Group<'p>> {
        let mut groups = vec![Group {
            table: self.root.clone(),
            paths: vec![Path::new()],
        }];
        for path in paths {
            let blocked = path
                .iter()
                .find_map(|step| Some((step, self.obstacle(step)?)));
            if let Some((step, reason)) = blocked {
                gaps.add(
                    &step.link.to_string(),
                    format!("It was not followed, since {reason}."),
                    None,
                );
                continue;
            }
            let end_of = |path: &Path| {
                path.last()
                    .map(|step| (step.end().object_id, step.is_to_parent))
            };
            match groups
                .iter_mut()
                .find(|group| end_of(&group.paths[0]) == end_of(&path))
            {
                Some(group) => group.paths.push(path),
                None => groups.push(Group {
                    table: self.table_after(&path),
                    paths: vec![path],
                }),
            }
        }
        groups
    }

    fn obstacle(&self, step: &Step) -> Option<String> {
        [step.start(), step.end()]
            .into_iter()
            .find_map(|end| match self.tables.get(&end.table) {
                Some(table) => links::obstacle(&table, end),
                None => Some(format!("{} cannot be read", end.table)),
            })
    }

    fn table_after(&self, path: &[Step]) -> Arc<Writable> {
        let last = path
            .last()
            .and_then(|step| self.tables.get(&step.end().table));
        last.unwrap_or_else(|| self.root.clone())
    }

    /// What follows `FROM`.
    fn source_of(&self, group: &Group) -> String {
        let (table, key) = (&group.table, plain_key(&group.table));
        let condition = match &group.paths[..] {
            [only] => self.condition(only, 0),
            several if key.is_empty() => {
                Vec::from_iter(several.iter().map(|path| self.condition(path, 0))).join(" OR ")
            }
            // With OR, the server would read the whole table.
            several => {
                let names: Vec<String> = key.iter().map(|column| quote(&column.name)).collect();
                let keys_by = |path: &Path| {
                    format!(
                        "SELECT {} FROM {} WHERE {}",
                        names.join(", "),
                        aliased(table, 1),
                        self.condition(path, 1)
                    )
                };
                let reached: Vec<String> = several.iter().map(keys_by).collect();
                let same: Vec<String> = names
                    .iter()
                    .map(|name| format!("reached.{name} = t0.{name}"))
                    .collect();
                format!(
                    "EXISTS (SELECT 1 FROM ({}) AS reached WHERE {})",
                    reached.join(" UNION ALL "),
                    same.join(" AND ")
                )
            }
        };
        format!("{} WHERE {condition}", aliased(table, 0))
    }

    /// It holds for the rows at the end of the path, in the table with that alias.
    fn condition(&self, path: &[Step], alias: usize) -> String {
        let Some((step, before)) = path.split_last() else {
            return self.filter.condition.clone();
        };
        let (own, earlier) = (self.table_after(path), self.table_after(before));
        let column = |table: &Writable, name: &str| {
            let at = table
                .position_of(name)
                .expect("a link that is followed has its columns");
            table.columns[at].clone()
        };
        let mut parts = Vec::new();
        for (start, end) in step.start().columns.iter().zip(&step.end().columns) {
            let (start, end) = (column(&earlier, start), column(&own, end));
            // Only a declared key is sure to join columns of one collation.
            let has_conflict = start.collation.is_some() && start.collation != end.collation;
            let collate = if has_conflict {
                end.collate_clause()
            } else {
                String::new()
            };
            parts.push(format!(
                "t{alias}.{} = t{}.{}{collate}",
                quote(&end.name),
                alias + 1,
                quote(&start.name)
            ));
        }
        parts.push(self.condition(before, alias + 1));
        format!(
            "EXISTS (SELECT 1 FROM {} WHERE {})",
            aliased(&earlier, alias + 1),
            parts.join(" AND ")
        )
    }
}

fn aliased(table: &Writable, alias: usize) -> String {
    format!(
        "{} AS t{alias}{}",
        table.object.full_name(),
        table.hint(Lock::Nothing)
    )
}

impl Group<'_> {
    fn listed(&self, row_count: u64, set: ResultSet) -> RelatedTable {
        let last_steps: Vec<&Step> = self.paths.iter().flat_map(|path| path.last()).collect();
        let mut via: Vec<String> = last_steps
            .iter()
            .map(|step| step.link.to_string())
            .collect();
        let mut seen = HashSet::new();
        via.retain(|link| seen.insert(link.clone()));
        let uses = |basis| {
            self.paths
                .iter()
                .flatten()
                .any(|step| step.link.basis == basis)
        };
        RelatedTable {
            table: self.table.object.full_name().to_string(),
            relation: last_steps.first().map(|step| {
                if step.is_to_parent {
                    "parents"
                } else {
                    "children"
                }
            }),
            via: (!via.is_empty()).then(|| via.join("; ")),
            learned: uses(Basis::Learned),
            inferred: uses(Basis::Inferred),
            row_count,
            truncated: (set.rows.len() as u64) < row_count,
            columns: if set.rows.is_empty() {
                Vec::new()
            } else {
                set.columns
            },
            rows: set.rows,
        }
    }
}
