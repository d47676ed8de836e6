//! The statements that fail if the facts that a text was checked with have changed. They go before
//! it, and after a read too, since it may have waited for a change that was not yet committed. They
//! travel in the same request, so they cost no wait.

use std::collections::{BTreeMap, BTreeSet};

use super::facts::{Facts, Kind, SIGNATURE, STALE, STAMP};
use super::known::Known;
use crate::config::Privacy;
use crate::halt::Halt;
use crate::tsql::{ObjectName, literal, quote};

/// The rest of a `SELECT` that gives one number, and the number that it should give.
type Measure = (String, i64);

/// What is expected of one database.
#[derive(Default)]
struct Expected<'a> {
    names: BTreeSet<&'a str>,
    stamps: BTreeSet<&'a str>,
    /// The sum of the signatures of each table's columns, by the table's id.
    signatures: BTreeMap<i32, i64>,
    /// The object id and the column id of each.
    classified: BTreeSet<(i32, i32)>,
    default_schema: Option<&'a str>,
}

/// On one line, so that errors keep their line numbers.
pub(super) fn check(known: &Known, rules: &Privacy) -> String {
    statements(&measures(known, rules), "@mcp_found")
}

/// The check before a read and the one after it, which can share a scope.
pub(super) fn checks_around(known: &Known, rules: &Privacy) -> [String; 2] {
    let measures = measures(known, rules);
    ["@mcp_found", "@mcp_found_after"].map(|variable| statements(&measures, variable))
}

fn measures(known: &Known, rules: &Privacy) -> Vec<Measure> {
    let mut databases = BTreeMap::<&str, Expected>::new();
    for (name, facts) in known.all() {
        let database = name.database.as_deref().unwrap_or_default();
        databases.entry(database).or_default().add(name, facts);
    }
    // Babelfish stays in the last database that a statement named, so the caller's own comes last, by name.
    let is_only_one = databases.len() == 1;
    let mut databases = Vec::from_iter(databases);
    databases.sort_by_key(|(database, _)| *database == known.database());
    let mut measures = Vec::new();
    for (database, expected) in databases {
        let is_own = database == known.database();
        let views = if is_own && is_only_one {
            "sys".to_owned()
        } else {
            quote(database) + ".sys"
        };
        measures.push(expected.objects(&views));
        if let Some(schema) = expected.default_schema.filter(|_| is_own) {
            measures.push((
                format!(
                    "CASE WHEN SCHEMA_NAME() = {} THEN 1 ELSE 0 END",
                    literal(schema)
                ),
                1,
            ));
        }
        if rules.masks_columns() && !expected.signatures.is_empty() {
            measures.push(expected.columns(&views));
            if rules.masks_classified {
                measures.push(expected.new_classifications(&views));
            }
        }
    }
    measures
}

/// The check for a name that no object has.
pub(super) fn sample(name: &str, with_classifications: bool) -> String {
    let expected = Expected {
        names: [name].into(),
        signatures: [(0, 0)].into(),
        ..Expected::default()
    };
    let mut measures = vec![expected.objects("sys"), expected.columns("sys")];
    if with_classifications {
        measures.push(expected.new_classifications("sys"));
    }
    statements(&measures, "@mcp_found")
}

/// Babelfish reads another database's catalog in a `SELECT`, and not in the condition of an `IF`.
fn statements(measures: &[Measure], variable: &str) -> String {
    let mut statements = String::new();
    if !measures.is_empty() {
        statements += &format!("DECLARE {variable} bigint; ");
    }
    let stop = Halt::SchemaChanged.statement(STALE);
    for (measure, expected) in measures {
        statements +=
            &format!("SELECT {variable} = {measure}; IF {variable} <> {expected} {stop} ");
    }
    statements
}

impl<'a> Expected<'a> {
    fn add(&mut self, name: &'a ObjectName, facts: &'a Facts) {
        self.names.insert(&name.name);
        self.stamps.extend(facts.stamps.iter().map(String::as_str));
        if name.schema.is_none() {
            self.default_schema = facts.default_schema.as_deref();
        }
        if let Some(table) = facts.object().filter(|object| object.kind == Kind::Table) {
            let signatures = table.columns.iter().map(|facts| facts.signature);
            self.signatures.insert(table.id, signatures.sum());
            let classified = table.columns.iter().filter(|facts| facts.is_classified);
            self.classified
                .extend(classified.map(|facts| (table.id, facts.column.id)));
        }
    }

    /// A stamp that is not known outweighs all that are. The names cannot be parameters, since a script's opening
    /// batch takes none. One with a line break, which a literal could lose, is refused before it gets here.
    fn objects(&self, views: &str) -> Measure {
        let count = self.stamps.len() as i64;
        let stamps = listing(self.stamps.iter().chain(&[""]).map(|stamp| literal(stamp)));
        let names = listing(self.names.iter().map(|name| literal(name)));
        let measure = format!(
            "ISNULL(SUM(CASE WHEN {STAMP} IN ({stamps}) THEN 1 ELSE {} END), 0) \
             FROM {views}.objects AS o WHERE o.name IN ({names})",
            count + 1
        );
        (measure, count)
    }

    fn columns(&self, views: &str) -> Measure {
        let ids = self.table_ids();
        let measure = format!(
            "ISNULL(SUM({SIGNATURE}), 0) FROM {views}.columns AS c WHERE c.object_id IN ({ids})"
        );
        (measure, self.signatures.values().sum())
    }

    fn new_classifications(&self, views: &str) -> Measure {
        let known = self
            .classified
            .iter()
            .map(|(table, column)| format!("'{table}/{column}'"));
        let measure = format!(
            "COUNT(*) FROM {views}.sensitivity_classifications WHERE class = 1 AND major_id IN ({}) \
             AND CONCAT(major_id, '/', minor_id) NOT IN ({})",
            self.table_ids(),
            listing(known.chain(["''".to_owned()]))
        );
        (measure, 0)
    }

    fn table_ids(&self) -> String {
        listing(self.signatures.keys().map(i32::to_string))
    }
}

fn listing(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
