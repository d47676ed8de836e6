//! `schema dump`, `schema script`, `schema docs` and `schema diff`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_encode_byte;
use serde_json::{Map, Value, json};

use super::dictionary;
use super::output::print;
use crate::actors::Target;
use crate::call::{Client, Service};
use crate::catalog::Scope;
use crate::db::schemas;
use crate::error::{Code, Error, Result};
use crate::identity::Caller;
use crate::schema::{self, Owner};

/// The first line of each file. Only a file that has it is ever removed.
const MARK: &str = "-- Written by mssql-mcp schema dump.\n";
const KINDS: [&str; 9] = [
    "schema",
    "type",
    "sequence",
    "synonym",
    "table",
    "view",
    "procedure",
    "function",
    "trigger",
];

#[derive(clap::Subcommand)]
pub enum Schema {
    /// Write one .sql file for each object, and remove those of objects that are gone
    Dump {
        folder: PathBuf,
        #[command(flatten)]
        place: Place,
    },
    /// Print one script that makes every object, in an order that runs
    Script {
        #[command(flatten)]
        place: Place,
    },
    /// Write a data dictionary, with descriptions, notes and diagrams, as one .html page
    Docs {
        file: PathBuf,
        #[command(flatten)]
        place: Place,
    },
    /// Print how a database differs from a source, and the migration; exit 1 if it differs
    Diff(Diff),
}

#[derive(clap::Args, serde::Serialize)]
pub struct Place {
    #[arg(long)]
    connection: Option<String>,
    #[arg(long)]
    database: Option<String>,
}

#[derive(clap::Args, serde::Serialize)]
pub struct Diff {
    #[command(flatten)]
    #[serde(flatten)]
    place: Place,
    #[arg(long)]
    source_connection: Option<String>,
    #[arg(long)]
    source_database: Option<String>,
    /// Only the objects in this schema
    #[arg(long)]
    schema: Option<String>,
    /// Only this object
    #[arg(long)]
    name: Option<String>,
    /// Also script drops of tables and columns
    #[arg(long)]
    include_drops: bool,
}

impl Schema {
    pub async fn run(self, service: &Arc<Service>) -> Result<bool> {
        match self {
            Self::Dump { folder, place } => {
                let schema = place.load(service).await?;
                let files = dump(&schema, &folder).map_err(|error| {
                    let message = format!("{} cannot be written: {error}.", folder.display());
                    Error::new(
                        Code::Unavailable,
                        message,
                        "Check the folder's rights, and that the disk has room.",
                    )
                })?;
                print(&format!("{files} objects are in {}.", folder.display()));
            }
            Self::Script { place } => print(place.load(service).await?.script().trim_end()),
            Self::Docs { file, place } => {
                dictionary::write(service, &place.target(), file).await?;
            }
            Self::Diff(diff) => return diff.run(service).await,
        }
        Ok(true)
    }
}

impl Place {
    pub(super) fn target(self) -> Target {
        Target {
            connection: self.connection,
            database: self.database,
        }
    }

    /// Says on stderr what the scripts leave out.
    async fn load(self, service: &Service) -> Result<schema::Schema> {
        let database = service.local_database(&self.target())?;
        let schema = schemas::load(&database, Scope::All).await?;
        for gap in &schema.gaps.0 {
            eprintln!("Not covered: {}: {}", gap.section, gap.reason);
        }
        for item in &schema.uncovered {
            eprintln!("Not covered: {}: {}", item.object.name, item.what);
        }
        Ok(schema)
    }
}

impl Diff {
    /// All but the migration is in comments, so that the output can be saved and run.
    async fn run(self, service: &Arc<Service>) -> Result<bool> {
        let Value::Object(arguments) = json!(self) else {
            unreachable!("a struct is an object");
        };
        let client = Client {
            wants_all_pages: true,
            ..Client::of(Caller::local())
        };
        let pages = service
            .call("mssql_compare", arguments, client)
            .await?
            .into_page()?;
        let reply = joined(&pages);
        let items = |key: &str| {
            reply
                .get(key)
                .and_then(Value::as_array)
                .into_iter()
                .flatten()
        };
        let text = |item: &Value, key: &str| item[key].as_str().unwrap_or_default().to_owned();
        let mut lines = Vec::new();
        for item in items("differences") {
            lines.push(format!(
                "{} {} {}",
                text(item, "change"),
                text(item, "type"),
                text(item, "object")
            ));
            let details = item["details"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str);
            lines.extend(
                details
                    .chain(text(item, "diff").lines())
                    .map(|line| format!("    {line}")),
            );
        }
        let is_same = lines.is_empty();
        if is_same {
            lines.push("No differences.".to_owned());
        }
        for (key, heading) in [("data_loss", "Data loss"), ("not_scripted", "Not scripted")] {
            lines.extend(items(key).map(|it| {
                format!(
                    "{heading}: {}: {}. {}",
                    text(it, "object"),
                    text(it, "step"),
                    text(it, "reason")
                )
            }));
        }
        lines.extend(
            items("not_compared")
                .map(|it| format!("Not compared: {}: {}", text(it, "object"), text(it, "what"))),
        );
        lines.extend(items("unavailable").map(|it| {
            format!(
                "Not compared: {}: {}",
                text(it, "section"),
                text(it, "reason")
            )
        }));
        // A name may hold a line break, and what follows it must not run.
        let comments: Vec<String> = lines
            .iter()
            .map(|line| format!("-- {}", line.replace(char::is_control, " ")))
            .collect();
        print(&comments.join("\n"));
        if let Some(script) = reply.get("script").and_then(Value::as_str) {
            print(script.trim_end());
        }
        Ok(is_same)
    }
}

/// A reply's pages as one. Lists and long texts continue under the same keys.
fn joined(pages: &str) -> Map<String, Value> {
    let mut whole = Map::new();
    for page in pages
        .lines()
        .filter_map(|page| serde_json::from_str::<Map<String, Value>>(page).ok())
    {
        for (key, value) in page {
            match (whole.get_mut(&key), value) {
                (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
                (Some(Value::String(text)), Value::String(more)) => *text += &more,
                (_, value) => _ = whole.insert(key, value),
            }
        }
    }
    whole
}

/// Gives the number of objects. A file that has not changed is not touched.
fn dump(schema: &schema::Schema, folder: &Path) -> std::io::Result<usize> {
    // An object that cannot be read now keeps the file that it has.
    let mut kept: HashSet<PathBuf> = schema
        .uncovered
        .iter()
        .map(|item| path_of(&item.object, folder))
        .collect();
    let scripts = schema.scripts();
    for (owner, script) in &scripts {
        let path = path_of(owner, folder);
        let text = format!("{MARK}GO\n{script}");
        if !std::fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
            std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
            std::fs::write(&path, text)?;
        }
        kept.insert(path);
    }
    // On Windows, a file keeps its old letter case when an object is renamed.
    let lowered = |path: &Path| path.to_string_lossy().to_lowercase();
    let kept: HashSet<String> = kept.iter().map(|path| lowered(path)).collect();
    for kind in KINDS {
        for entry in std::fs::read_dir(folder.join(format!("{kind}s")))
            .into_iter()
            .flatten()
        {
            let path = entry?.path();
            let is_ours = || {
                crate::text::read_file(&path).is_ok_and(|text| text.starts_with(MARK.trim_end()))
            };
            if !kept.contains(&lowered(&path)) && is_ours() {
                std::fs::remove_file(&path)?;
            }
        }
    }
    Ok(scripts.len())
}

fn path_of(owner: &Owner, folder: &Path) -> PathBuf {
    let escaped = |name: &String| -> String {
        let is_plain =
            |c: char| !c.is_ascii() || c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | ' ');
        name.chars()
            .map(|c| {
                if is_plain(c) {
                    c.to_string()
                } else {
                    percent_encode_byte(c as u8).to_owned()
                }
            })
            .collect()
    };
    let parts: Vec<String> = owner
        .name
        .schema
        .iter()
        .chain([&owner.name.name])
        .map(escaped)
        .collect();
    let mut name = parts.join(".") + ".sql";
    if crate::files::folder::is_device(&name) {
        name = percent_encode_byte(name.as_bytes()[0]).to_owned() + &name[1..];
    }
    folder.join(format!("{}s", owner.kind)).join(name)
}
