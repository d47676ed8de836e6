//! `mssql_search_data`

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use serde::Serialize;

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Reply, Rows, Tool, masked_notice};
use crate::catalog::{
    self, Column, Gaps, Keyword, Object, Scope, Wanted, columns_of, find_column, select_list,
};
use crate::catalog::{Measures, all_objects};
use crate::db::names::{self, Schema};
use crate::db::privacy::{self, Age};
use crate::db::{Database, rows};
use crate::driver::{Output, ResultSet, Value};
use crate::error::{Code, Error, Result};
use crate::privacy::is_token;
use crate::text::did_you_mean;
use crate::tsql::{quote, quote_if_needed};

const DESCRIPTION: &str = "Find text (plain, in any letter case), a number, a date or a GUID in a table \
    or view, up to 100 rows. With no table, find which tables and columns hold it, within a time budget.";
const NOT_SEARCHED: &str = "The columns in `not_searched` are masked, so they may hold it. Only a token, or a lookup \
    that the user allows in mssql_query, finds a value there.";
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
    columns: Vec<String> = Kind::Texts,
}

/// The query for one table.
struct Search<'a> {
    table: &'a Object,
    /// Those that may hold the keyword, each with its condition.
    columns: Vec<(Column, String)>,
    /// Those that a mask keeps from being searched.
    masked: Vec<String>,
}

/// A table with the columns whose types can hold the keyword. Their masks are not known yet.
type Candidate<'a> = (&'a Object, &'a [&'a Column]);

#[derive(Serialize)]
struct InTable<'a> {
    table: String,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    not_searched: &'a [String],
    #[serde(flatten)]
    rows: Rows<'a>,
}

#[derive(Default, Serialize)]
struct InDatabase {
    matches: Vec<Occurrence>,
    tables_searched: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    not_reached: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    not_searched: Vec<String>,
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
    let keyword = Keyword::new(&arguments.keyword, is_token(&arguments.keyword));
    match &arguments.table_name {
        Some(table) => in_table(call.database()?, &arguments, table, &keyword).await,
        None => in_database(call.database()?, &arguments, &keyword).await,
    }
}

async fn in_table(
    database: &Database,
    arguments: &Arguments,
    typed: &str,
    keyword: &Keyword,
) -> Result<Reply> {
    let table = names::resolve(database, typed, &arguments.schema, Wanted::TableOrView).await?;
    let columns = privacy::marked_columns(database, &table).await?;
    let suited = suited_columns(&table, &columns, &arguments.columns, keyword)?;
    let search = Search::new(&table, suited, keyword);
    let sql = |hint: &str| search.sql(&select_list(&columns), hint);
    let output = matching_rows(database, sql, keyword, MAX_ROWS).await?;
    let body = InTable {
        table: table.full_name().to_string(),
        not_searched: &search.masked,
        rows: Rows::of(&output),
    };
    Ok(Reply::about(database, body)
        .giving_rows(Rows::count(&output))
        .notices(Rows::notices(&output))
        .notice_if(
            Rows::count(&output) == 0 && arguments.columns.is_empty(),
            searched(keyword),
        )
        .notice_if(!search.masked.is_empty(), NOT_SEARCHED))
}

fn searched(keyword: &Keyword) -> String {
    format!(
        "Only {} columns were searched. A number, a date such as 2024-01-31 or a GUID is also sought in columns of its type.",
        keyword.kinds()
    )
}

/// The named columns, or else all whose types can hold the keyword.
fn suited_columns(
    table: &Object,
    columns: &[Column],
    named: &[String],
    keyword: &Keyword,
) -> Result<Vec<Column>> {
    let kinds = keyword.kinds();
    let unsuited = |message: String| {
        Error::invalid(
            message,
            "Write a number plainly, and a date as 2024-01-31. Compare other types with mssql_query.",
        )
    };
    let mut suited = Vec::new();
    for typed in named {
        let column = find_column(table, columns, typed)?;
        if !keyword.suits(column) {
            return Err(unsuited(format!(
                "{} is not a {kinds} column.",
                column.name
            )));
        }
        suited.push(column.clone());
    }
    if named.is_empty() {
        suited.extend(
            columns
                .iter()
                .filter(|column| keyword.suits(column))
                .cloned(),
        );
    }
    if suited.is_empty() {
        return Err(unsuited(format!(
            "{} has no {kinds} columns.",
            table.full_name()
        )));
    }
    Ok(suited)
}

/// `sql` takes the table hint.
async fn matching_rows(
    database: &Database,
    sql: impl Fn(&str) -> String,
    keyword: &Keyword,
    max_rows: usize,
) -> Result<Output> {
    let params = &keyword.params();
    catalog::or_with_snapshot(|hint| {
        let sql = sql(hint);
        async move { rows::read_own(database, &sql, params, max_rows).await }
    })
    .await
}

impl<'a> Search<'a> {
    /// The columns must be marked with their masks.
    fn new(table: &'a Object, columns: Vec<Column>, keyword: &Keyword) -> Self {
        let mut search = Self {
            table,
            columns: Vec::new(),
            masked: Vec::new(),
        };
        for column in columns {
            match keyword.condition(&column) {
                Some(condition) => search.columns.push((column, condition)),
                None if column.mask.is_some() => {
                    let name = quote_if_needed(&column.name);
                    search.masked.push(format!("{}.{name}", table.full_name()));
                }
                None => {}
            }
        }
        search
    }

    /// It gives up to one row more than is shown.
    fn sql(&self, select_list: &str, hint: &str) -> String {
        let conditions: Vec<&str> = self.columns.iter().map(|(_, it)| it.as_str()).collect();
        let filter = match conditions[..] {
            [] => "1 = 0".to_owned(),
            _ => conditions.join(" OR "),
        };
        let table = self.table.full_name();
        format!(
            "SELECT TOP ({}) {select_list} FROM {table}{hint} WHERE {filter};",
            MAX_ROWS + 1
        )
    }

    /// Each column's value where it holds the keyword.
    fn excerpts(&self) -> String {
        let excerpts = self
            .columns
            .iter()
            .map(|(column, condition)| excerpt(column, condition));
        excerpts.collect::<Vec<_>>().join(", ")
    }

    /// For each column that holds the keyword: in how many of the first matching rows, and one value.
    fn occurrences(&self, set: &ResultSet) -> Vec<Occurrence> {
        let count = if set.truncated || set.rows.len() > MAX_ROWS {
            Count::RowsAtLeast
        } else {
            Count::Rows
        };
        let mut found = Vec::new();
        for (position, (column, _)) in self.columns.iter().enumerate() {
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

async fn in_database(
    database: &Database,
    arguments: &Arguments,
    keyword: &Keyword,
) -> Result<Reply> {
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
    let columns = suited_columns_by_table(&all_columns, &arguments.columns, keyword)?;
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
    let candidates = tables.iter().map(|table| (table, &columns[&table.id][..]));
    let candidates: Vec<Candidate> = candidates.collect();
    let groups = grouped(&candidates, known_rows);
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
    let has_none = body.matches.is_empty() && body.tables_searched > 0;
    let has_skipped = !body.not_searched.is_empty();
    Ok(Reply::about(database, body)
        .notice_if(ran_out, notice)
        .notice_if(has_none, searched(keyword))
        .notice_if(has_skipped, NOT_SEARCHED)
        .notices(masked))
}

fn suited_columns_by_table<'a>(
    columns: &'a [Column],
    named: &[String],
    keyword: &Keyword,
) -> Result<HashMap<i32, Vec<&'a Column>>> {
    let suited = || {
        columns
            .iter()
            .filter(|column| keyword.suits(column) && !column.is_internal())
    };
    for typed in named {
        if !suited().any(|column| column.answers_to(typed)) {
            let names: BTreeSet<_> = suited().map(|column| column.name.as_str()).collect();
            return Err(Error::new(
                Code::NotFound,
                format!("No table has a {} column {typed}.", keyword.kinds()),
                did_you_mean(typed, names) + "Give each name alone, in a list.",
            ));
        }
    }
    let mut by_table = HashMap::<i32, Vec<&Column>>::new();
    for column in suited() {
        if named.is_empty() || named.iter().any(|typed| column.answers_to(typed)) {
            by_table.entry(column.object_id).or_default().push(column);
        }
    }
    Ok(by_table)
}

/// Tables of unknown size are most often empty, and are kept apart from the others in case they are not.
fn grouped<'a, 'b>(
    mut candidates: &'a [Candidate<'b>],
    rows_of: impl Fn(&Object) -> Option<i64>,
) -> Vec<&'a [Candidate<'b>]> {
    let mut groups = Vec::new();
    while let Some((first, _)) = candidates.first() {
        let is_size_known = rows_of(first).is_some();
        let mut total = 0;
        let fitting = candidates
            .iter()
            .take(GROUP_TABLES)
            .take_while(|(table, _)| {
                let rows = rows_of(table);
                total += rows.unwrap_or(0);
                total <= GROUP_ROWS && rows.is_some() == is_size_known
            });
        let group;
        (group, candidates) = candidates.split_at(fitting.count().max(1));
        groups.push(group);
    }
    groups
}

/// If the group fails, each table is searched alone, so that one that is locked or denied costs only itself.
async fn search_group(
    database: &Database,
    group: &[Candidate<'_>],
    keyword: &Keyword,
) -> InDatabase {
    if group.len() > 1
        && let Ok(searches) = searches_of(database, group, keyword).await
        && let Ok(found) = search_together(&database.within(GROUP_TIME), searches, keyword).await
    {
        return found;
    }
    let mut all = InDatabase::default();
    for candidate in group {
        let name = candidate.0.full_name().to_string();
        let searching = async {
            let searches = searches_of(database, std::slice::from_ref(candidate), keyword).await?;
            search_together(database, searches, keyword).await
        };
        match searching.await {
            Ok(found) => all.extend(found),
            Err(error) if error.is_deadline() => all.not_reached.push(name),
            Err(error) => all.gaps.add(&name, error.message, None),
        }
    }
    all
}

async fn searches_of<'a>(
    database: &Database,
    group: &[Candidate<'a>],
    keyword: &Keyword,
) -> Result<Vec<Search<'a>>> {
    let tables: Vec<&Object> = group.iter().map(|(table, _)| *table).collect();
    let masks = privacy::masks_on(database, &tables, Age::Cached).await?;
    let mut searches = Vec::new();
    for (&(table, columns), masks) in group.iter().zip(masks) {
        let mut marked: Vec<Column> = columns.iter().copied().cloned().collect();
        privacy::put_masks(&mut marked, &masks.unwrap_or_default());
        searches.push(Search::new(table, marked, keyword));
    }
    Ok(searches)
}

async fn search_together(
    database: &Database,
    mut searches: Vec<Search<'_>>,
    keyword: &Keyword,
) -> Result<InDatabase> {
    let mut found = InDatabase {
        not_searched: searches.iter().flat_map(|it| it.masked.clone()).collect(),
        ..InDatabase::default()
    };
    searches.retain(|search| !search.columns.is_empty());
    if searches.is_empty() {
        return Ok(found);
    }
    let sql = |hint: &str| {
        searches
            .iter()
            .map(|it| it.sql(&it.excerpts(), hint))
            .collect()
    };
    let output = matching_rows(database, sql, keyword, MAX_ROWS + 1).await?;
    let is_cut_short = searches.len() > 1 && output.sets.iter().any(|set| set.truncated);
    if output.sets.len() != searches.len() || is_cut_short {
        return Err(Error::internal("The server left out a result."));
    }
    for (search, set) in searches.iter().zip(&output.sets) {
        found.matches.extend(search.occurrences(set));
    }
    found.tables_searched = searches.len();
    // Another table's column of the same name gets a mask too, and is not used.
    found.masked = output.remarks.masked;
    found
        .masked
        .retain(|column| !found.not_searched.contains(column));
    Ok(found)
}

impl InDatabase {
    fn extend(&mut self, more: Self) {
        self.matches.extend(more.matches);
        self.tables_searched += more.tables_searched;
        self.not_reached.extend(more.not_reached);
        self.not_searched.extend(more.not_searched);
        self.masked.extend(more.masked);
        self.gaps.0.extend(more.gaps.0);
    }
}

/// A text gives more than is shown, even if every character takes two units, so that a cut can be marked.
fn excerpt(column: &Column, condition: &str) -> String {
    let name = quote(&column.name);
    if column.mask.is_some() || !column.sql_type.is_searchable() {
        return format!("CASE WHEN {condition} THEN {} END", column.exact(&name));
    }
    format!(
        "CAST(CASE WHEN {condition} THEN LEFT(CAST({name} AS nvarchar(max)), {}) END AS nvarchar(max))",
        2 * EXAMPLE_CHARACTERS + 2
    )
}
