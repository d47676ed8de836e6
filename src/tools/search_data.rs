//! `mssql_search_data`

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use serde::Serialize;

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Reply, Tool, masked_notice};
use crate::catalog::{
    self, Column, Gaps, Object, Scope, Wanted, columns_of, find_column, select_list,
};
use crate::catalog::{Measures, all_objects};
use crate::db::names::{self, Schema};
use crate::db::{Database, privacy, rows};
use crate::driver::{Output, Param, ResultSet, Value};
use crate::error::{Code, Error, Result};
use crate::text::did_you_mean;
use crate::tsql::{contains_pattern, quote};

const DESCRIPTION: &str = "Find text in a table's or view's text columns (up to 100 rows). With no \
    table, find which tables and columns hold it, within a time budget. The keyword is plain text, \
    in any letter case.";
const MAX_ROWS: usize = 100;
/// Escaped, a longer keyword could pass the 4,000 characters that LIKE takes.
const MAX_KEYWORD_CHARACTERS: usize = 900;
/// Few enough to leave sockets for other calls, and the server's disks for its users.
const GROUPS_AT_ONCE: usize = 3;
/// Small tables are searched many to a request, up to these limits. Past the time, each is tried alone.
const GROUP_TABLES: usize = 25;
const GROUP_ROWS: i64 = 50_000;
const GROUP_TIME: Duration = Duration::from_secs(2);
const DEFAULT_BUDGET: Duration = Duration::from_secs(15);
const EXAMPLE_CHARACTERS: usize = 100;

arguments! {
    keyword: String = Kind::Text,
    table_name: Option<String> = Kind::Text,
    schema: Schema = Kind::Text,
    /// Search only these
    columns: Vec<String> = Kind::Texts,
}

/// The query for one table.
struct Search<'a> {
    table: &'a Object,
    /// Those that must hold the keyword.
    columns: &'a [&'a Column],
    select_list: String,
}

#[derive(Default, Serialize)]
struct InDatabase {
    matches: Vec<Occurrence>,
    tables_searched: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    not_reached: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    masked: Vec<String>,
    #[serde(flatten)]
    gaps: Gaps,
}

#[derive(Serialize)]
struct Occurrence {
    table: String,
    column: String,
    #[serde(flatten)]
    count: Count,
    example: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Count {
    Rows(usize),
    RowsAtLeast(usize),
}

pub fn tool() -> Tool {
    Tool::new("mssql_search_data", DESCRIPTION, run).with_timeout()
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    if arguments.keyword.chars().count() > MAX_KEYWORD_CHARACTERS {
        return Err(Error::invalid(
            format!("`keyword` is longer than {MAX_KEYWORD_CHARACTERS} characters."),
            "Search for a part of it.",
        ));
    }
    match &arguments.table_name {
        Some(table) => in_table(&call, &arguments, table).await,
        None => in_database(call.database()?, &arguments).await,
    }
}

async fn in_table(call: &Call, arguments: &Arguments, typed: &str) -> Result<Reply> {
    let database = call.database()?;
    let table = names::resolve(
        call.database()?,
        typed,
        &arguments.schema,
        Wanted::TableOrView,
    )
    .await?;
    let columns = privacy::marked_columns(database, &table).await?;
    let searched = searched_columns(&table, &columns, &arguments.columns)?;
    let search = Search {
        table: &table,
        columns: &searched,
        select_list: select_list(&columns),
    };
    let output = matching_rows(database, &[search], &arguments.keyword, MAX_ROWS).await?;
    Ok(Reply::rows_of_table(database, &table, &output))
}

/// The named columns, or else all that hold text.
fn searched_columns<'a>(
    table: &Object,
    columns: &'a [Column],
    named: &[String],
) -> Result<Vec<&'a Column>> {
    let not_text =
        |message: String| Error::invalid(message, "Compare other types with mssql_query.");
    let mut searched = Vec::new();
    for typed in named {
        let column = find_column(table, columns, typed)?;
        if !column.sql_type.is_searchable() {
            return Err(not_text(format!("{} is not a text column.", column.name)));
        }
        searched.push(column);
    }
    if named.is_empty() {
        searched.extend(
            columns
                .iter()
                .filter(|column| column.sql_type.is_searchable()),
        );
    }
    if searched.is_empty() {
        return Err(not_text(format!(
            "{} has no text columns.",
            table.full_name()
        )));
    }
    Ok(searched)
}

/// One result set for each search, of up to one row more than is shown.
async fn matching_rows(
    database: &Database,
    searches: &[Search<'_>],
    keyword: &str,
    max_rows: usize,
) -> Result<Output> {
    let pattern = &[Param::text("pattern", &contains_pattern(keyword))];
    catalog::or_with_snapshot(|hint| async move {
        let queries = searches.iter().map(|search| search.sql(keyword, hint));
        rows::read_own(database, &queries.collect::<String>(), pattern, max_rows).await
    })
    .await
}

impl Search<'_> {
    fn sql(&self, keyword: &str, hint: &str) -> String {
        let conditions: Vec<String> = self.columns.iter().map(|it| it.matches(keyword)).collect();
        format!(
            "SELECT TOP ({}) {} FROM {}{hint} WHERE {};",
            MAX_ROWS + 1,
            self.select_list,
            self.table.full_name(),
            conditions.join(" OR "),
        )
    }

    /// For each column that holds the keyword: in how many of the first matching rows, and one value.
    fn occurrences(&self, set: &ResultSet) -> Vec<Occurrence> {
        let count = if set.truncated || set.rows.len() > MAX_ROWS {
            Count::RowsAtLeast
        } else {
            Count::Rows
        };
        let mut found = Vec::new();
        for (position, column) in self.columns.iter().enumerate() {
            let cells = set.rows.iter().take(MAX_ROWS).map(|row| &row[position]);
            let values: Vec<&Value> = cells.filter(|value| **value != Value::Null).collect();
            let Some(&example) = values.first() else {
                continue;
            };
            found.push(Occurrence {
                table: self.table.full_name().to_string(),
                column: column.name.clone(),
                count: count(values.len()),
                example: example.clone().shortened(EXAMPLE_CHARACTERS),
            });
        }
        found
    }
}

async fn in_database(database: &Database, arguments: &Arguments) -> Result<Reply> {
    let mut ignored = Gaps::default();
    let (mut tables, all_columns, Measures { rows, .. }) = together!(
        database,
        all_objects(database),
        columns_of(database, Scope::All),
        Measures::load(database, false, &mut ignored),
    )?;
    arguments
        .schema
        .require_among(tables.iter().map(|table| table.schema.as_str()))?;
    let columns = text_columns_by_table(&all_columns, &arguments.columns)?;
    tables.retain(|table| {
        table.kind == catalog::Kind::Table
            && arguments.schema.holds(table)
            && columns.contains_key(&table.id)
    });
    // Smallest first, so that one huge table cannot use up the time of all the others. Those that
    // metadata shows no rows for come last, since they are either empty or of any size.
    let known_rows = |table: &Object| rows.get(&table.id).copied().filter(|&rows| rows > 0);
    tables.sort_by_key(|table| (known_rows(table).unwrap_or(i64::MAX), table.id));

    let mut time = database.time_left().mul_f32(0.9);
    if !database.has_own_timeout() {
        time = time.min(DEFAULT_BUDGET);
    }
    let budget = database.within(time);
    let keyword = &arguments.keyword;
    let searches: Vec<Search> = tables
        .iter()
        .map(|table| {
            let columns = &columns[&table.id];
            let excerpts: Vec<String> = columns.iter().map(|it| excerpt(it, keyword)).collect();
            Search {
                table,
                columns,
                select_list: excerpts.join(", "),
            }
        })
        .collect();
    let groups = grouped(&searches, known_rows);
    let running = groups
        .into_iter()
        .map(|group| search_group(&budget, group, keyword));
    let mut body = InDatabase::default();
    for part in catalog::few_at_a_time(GROUPS_AT_ONCE, running.collect()).await {
        body.extend(part);
    }
    let ran_out = !body.not_reached.is_empty();
    let notice =
        "Time ran out. Search the tables in `not_reached` by `table_name`, or raise `timeout`.";
    let masked = masked_notice(&body.masked);
    Ok(Reply::about(database, body)
        .notice_if(ran_out, notice)
        .notices(masked))
}

fn text_columns_by_table<'a>(
    columns: &'a [Column],
    named: &[String],
) -> Result<HashMap<i32, Vec<&'a Column>>> {
    let texts = || {
        columns
            .iter()
            .filter(|column| column.sql_type.is_searchable())
    };
    for typed in named {
        if !texts().any(|column| column.answers_to(typed)) {
            let names: BTreeSet<_> = texts().map(|column| column.name.as_str()).collect();
            return Err(Error::new(
                Code::NotFound,
                format!("No table has a text column {typed}."),
                did_you_mean(typed, names) + "Give each name alone, in a list.",
            ));
        }
    }
    let mut by_table = HashMap::<i32, Vec<&Column>>::new();
    for column in texts() {
        if named.is_empty() || named.iter().any(|typed| column.answers_to(typed)) {
            by_table.entry(column.object_id).or_default().push(column);
        }
    }
    Ok(by_table)
}

/// Tables of unknown size are most often empty, and are kept apart from the others in case they are not.
fn grouped<'a, 'b>(
    mut searches: &'a [Search<'b>],
    rows_of: impl Fn(&Object) -> Option<i64>,
) -> Vec<&'a [Search<'b>]> {
    let mut groups = Vec::new();
    while let Some(first) = searches.first() {
        let is_size_known = rows_of(first.table).is_some();
        let mut total = 0;
        let fitting = searches.iter().take(GROUP_TABLES).take_while(|search| {
            let rows = rows_of(search.table);
            total += rows.unwrap_or(0);
            total <= GROUP_ROWS && rows.is_some() == is_size_known
        });
        let group;
        (group, searches) = searches.split_at(fitting.count().max(1));
        groups.push(group);
    }
    groups
}

/// If the group fails, each table is searched alone, so that one that is locked or denied costs only itself.
async fn search_group(database: &Database, group: &[Search<'_>], keyword: &str) -> InDatabase {
    if group.len() > 1
        && let Ok(found) = search_together(&database.within(GROUP_TIME), group, keyword).await
    {
        return found;
    }
    let mut all = InDatabase::default();
    for search in group {
        let name = search.table.full_name().to_string();
        match search_together(database, std::slice::from_ref(search), keyword).await {
            Ok(found) => all.extend(found),
            Err(error) if error.is_deadline() => all.not_reached.push(name),
            Err(error) => all.gaps.add(&name, error.message, None),
        }
    }
    all
}

async fn search_together(
    database: &Database,
    searches: &[Search<'_>],
    keyword: &str,
) -> Result<InDatabase> {
    let output = matching_rows(database, searches, keyword, MAX_ROWS + 1).await?;
    let is_cut_short = searches.len() > 1 && output.sets.iter().any(|set| set.truncated);
    if output.sets.len() != searches.len() || is_cut_short {
        return Err(Error::internal("The server left out a result."));
    }
    let sets = searches.iter().zip(&output.sets);
    Ok(InDatabase {
        matches: sets
            .flat_map(|(search, set)| search.occurrences(set))
            .collect(),
        tables_searched: searches.len(),
        masked: output.remarks.masked,
        ..InDatabase::default()
    })
}

impl InDatabase {
    fn extend(&mut self, more: Self) {
        self.matches.extend(more.matches);
        self.tables_searched += more.tables_searched;
        self.not_reached.extend(more.not_reached);
        self.masked.extend(more.masked);
        self.gaps.0.extend(more.gaps.0);
    }
}

/// More than is shown, even if every character takes two units, so that a cut can be marked.
fn excerpt(column: &Column, keyword: &str) -> String {
    format!(
        "CAST(CASE WHEN {} THEN LEFT(CAST({} AS nvarchar(max)), {}) END AS nvarchar(max))",
        column.matches(keyword),
        quote(&column.name),
        2 * EXAMPLE_CHARACTERS + 2
    )
}
