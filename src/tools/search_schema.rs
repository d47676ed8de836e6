//! `mssql_search_schema`

use std::collections::BTreeMap;

use serde::Serialize;

use crate::call::arguments::{Kind, arguments};
use crate::call::knowledge::Known;
use crate::call::{Call, Reply, Tool};
use crate::catalog::search::{Match, search};
use crate::catalog::{Gaps, Indexed, SchemaIndex, module};
use crate::db::Database;
use crate::db::names::{self, Schema};
use crate::error::Result;
use crate::text::abbreviate;
use crate::tsql::listed;

const DESCRIPTION: &str = "Find tables, views, columns, procedures and other objects by name or \
    description, best first. Forgives typos and abbreviations. With no pattern, lists and counts \
    the objects.";
const COLUMN: &str = "column";
const OBJECT_TYPES: [&str; 8] = [
    "table",
    "view",
    COLUMN,
    "procedure",
    "function",
    "trigger",
    "synonym",
    "sequence",
];
const DEFAULT_MATCHES: usize = 50;
const EXCERPT_BYTES: usize = 160;
/// Of one module.
const MOST_LINES: usize = 8;
const ABBREVIATED: &str =
    "Some of these only seem to abbreviate the words. Check them with mssql_describe_table.";
const NOTHING: &str = "No name or description has these words, or seems to abbreviate them. Try one word or another \
    word for it, set `in_definitions` to search the code, look for a value that you know with mssql_search_data, or read \
    the whole schema with mssql_list_tables.";

arguments! {
    /// Words, such as: customer id
    pattern: Option<String> = Kind::Text,
    object_type: Option<String> = Kind::Choice(&OBJECT_TYPES),
    schema: Schema = Kind::Text,
    /// Also search the SQL of views, procedures and the like
    in_definitions: bool = Kind::Flag,
    limit: Option<usize> = Kind::Count(1_000_000),
}

#[derive(Default, Serialize)]
struct Body<'a> {
    counts: Option<BTreeMap<&'static str, usize>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    schemas: Vec<SchemaCount<'a>>,
    #[serde(flatten)]
    known: Known<'a>,
    matches: Vec<Found>,
    #[serde(flatten)]
    gaps: Gaps,
}

#[derive(Serialize)]
struct SchemaCount<'a> {
    name: &'a str,
    objects: usize,
}

#[derive(Default, Serialize)]
struct Found {
    name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    table: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// How many lines match, if there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    line_count: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    more_lines: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    line: usize,
    text: String,
}

/// The best matches of a pattern.
struct Ranking {
    best: Vec<Found>,
    total: usize,
    is_certain: bool,
    has_abbreviations: bool,
}

pub fn tool() -> Tool {
    Tool::new("mssql_search_schema", DESCRIPTION, run).with_costly_flag("in_definitions")
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let has_words = |pattern: &&str| !pattern.trim_matches(['*', '%', ' ']).is_empty();
    match arguments.pattern.as_deref().filter(has_words) {
        Some(pattern) => find(&call, &arguments, pattern).await,
        None => {
            let database = call.database()?;
            let index = names::fresh_index(database).await?;
            list(database, &arguments, &index.value)
        }
    }
}

impl Arguments {
    /// Whether the object, or else each of its columns, is among those asked for.
    fn selects(&self, indexed: &Indexed, is_column: bool) -> bool {
        let kind = if is_column {
            COLUMN
        } else {
            indexed.object.kind.name()
        };
        self.object_type
            .as_ref()
            .is_none_or(|wanted| wanted == kind)
            && self.schema.holds(&indexed.object)
    }
}

async fn find(call: &Call, arguments: &Arguments, pattern: &str) -> Result<Reply> {
    let database = call.database()?;
    let mut index = if arguments.in_definitions {
        names::fresh_index(database).await?
    } else {
        names::index(database).await?
    };
    let mut ranking = rank(&index.value, arguments, pattern);
    // What is sought may be newer than the index.
    if !ranking.is_certain && index.loaded < database.started {
        index = names::fresh_index(database).await?;
        ranking = rank(&index.value, arguments, pattern);
    }
    let index = index.value;
    arguments.schema.require_among(index.schemas())?;

    let Ranking {
        mut best,
        mut total,
        has_abbreviations,
        ..
    } = ranking;
    let mut gaps = index.gaps.clone();
    if arguments.in_definitions {
        for text in module::containing(database, pattern, "definitions", &mut gaps).await? {
            if let Some(indexed) = index.by_id(text.object_id)
                && arguments.selects(indexed, false)
            {
                best.push(in_definition(
                    indexed,
                    &text.definition.unwrap_or_default(),
                    pattern,
                ));
                total += 1;
            }
        }
    }
    let shown = best.len();
    let body = Body {
        known: Known::matching(&call.snapshot.settings.knowledge, pattern, &index),
        matches: best,
        gaps,
        ..Body::default()
    };
    let notice =
        format!("These are the best {shown} of {total}. Add words, `object_type` or `limit`.");
    Ok(Reply::about(database, body)
        .notice_if(total > shown, notice)
        .notice_if(has_abbreviations, ABBREVIATED)
        .notice_if(total == 0, NOTHING))
}

fn rank(index: &SchemaIndex, arguments: &Arguments, pattern: &str) -> Ranking {
    let found = search(index, pattern, |indexed, is_column| {
        arguments.selects(indexed, is_column)
    });
    let limit = arguments.limit.unwrap_or(DEFAULT_MATCHES);
    Ranking {
        best: found.iter().take(limit).map(describe).collect(),
        total: found.len(),
        has_abbreviations: found.iter().take(limit).any(Match::is_abbreviation),
        is_certain: found.first().is_some_and(Match::is_certain),
    }
}

fn list(database: &Database, arguments: &Arguments, index: &SchemaIndex) -> Result<Reply> {
    arguments.schema.require_among(index.schemas())?;
    let lists_columns = arguments.object_type.as_deref() == Some(COLUMN);
    let mut listed = Vec::new();
    for indexed in index
        .objects
        .iter()
        .filter(|indexed| arguments.selects(indexed, lists_columns))
    {
        if lists_columns {
            listed.extend(
                indexed
                    .columns
                    .iter()
                    .map(|column| Match::listed(indexed, Some(column))),
            );
        } else {
            listed.push(Match::listed(indexed, None));
        }
    }
    let mut by_type = BTreeMap::new();
    let mut by_schema = BTreeMap::<&str, usize>::new();
    for found in &listed {
        let object = &found.object.object;
        let kind = if lists_columns {
            COLUMN
        } else {
            object.kind.name()
        };
        *by_type.entry(kind).or_default() += 1;
        *by_schema.entry(&object.schema).or_default() += 1;
    }

    let limit = arguments.limit.unwrap_or(usize::MAX);
    let body = Body {
        counts: Some(by_type),
        schemas: by_schema
            .into_iter()
            .map(|(name, objects)| SchemaCount { name, objects })
            .collect(),
        matches: listed.iter().take(limit).map(describe).collect(),
        gaps: index.gaps.clone(),
        known: Known::default(),
    };
    let total = listed.len();
    Ok(Reply::about(database, body).notice_if(
        total > limit,
        format!("These are the first {limit} of {total}."),
    ))
}

fn describe(found: &Match) -> Found {
    let shortened = |text: &str| abbreviate(text, 2 * EXCERPT_BYTES);
    let object = named(found.object);
    match found.column {
        Some(column) => Found {
            name: column.name().to_owned(),
            kind: COLUMN,
            table: Some(object.name),
            data_type: Some(column.sql_type.to_string()),
            description: column.description().map(shortened),
            ..Found::default()
        },
        None => Found {
            description: found.object.description().map(shortened),
            ..object
        },
    }
}

fn in_definition(indexed: &Indexed, definition: &str, pattern: &str) -> Found {
    let pattern = pattern.to_lowercase();
    let mut lines = Vec::new();
    for (line, number) in definition.lines().zip(1..) {
        if let Some(position) = line.to_lowercase().find(&pattern) {
            let start = line.floor_char_boundary(position.saturating_sub(EXCERPT_BYTES / 2));
            let text = abbreviate(line[start..].trim(), EXCERPT_BYTES);
            lines.push(Line { line: number, text });
        }
    }
    let count = lines.len();
    // Where not all fit, those that change rows are the likeliest to be sought.
    let changes_rows = |line: &Line| {
        let mut words = line.text.split(|c: char| !c.is_alphanumeric());
        words.any(|word| listed(word, "INSERT UPDATE DELETE MERGE TRUNCATE SET"))
    };
    lines.sort_by_cached_key(|line| !changes_rows(line));
    lines.truncate(MOST_LINES);
    lines.sort_by_key(|line| line.line);
    let mut lines = lines.into_iter();
    let (line, text) = lines.next().map(|first| (first.line, first.text)).unzip();
    Found {
        line,
        text,
        line_count: (count > 1).then_some(count),
        more_lines: lines.collect(),
        ..named(indexed)
    }
}

fn named(indexed: &Indexed) -> Found {
    Found {
        name: indexed.object.full_name().to_string(),
        kind: indexed.object.kind.name(),
        ..Found::default()
    }
}
