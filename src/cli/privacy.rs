//! `privacy suggest`, and the part of `--validate` that shows what each privacy rule matches.

use super::output::print;
use crate::actors::Target;
use crate::call::Service;
use crate::catalog::{Grant, Grants, Kind, SchemaIndex};
use crate::config::Rule;
use crate::db::sources::unfiltered;
use crate::db::{Database, names};
use crate::error::{Error, Result};
use crate::privacy::suggest;
use crate::tsql::quote_if_needed;

#[derive(clap::Subcommand)]
pub enum Privacy {
    /// Propose masks from the columns' names, types and classifications. It reads no rows
    Suggest {
        #[arg(long)]
        connection: Option<String>,
        #[arg(long)]
        database: Option<String>,
    },
}

/// One rule, and the names that it matches.
pub struct Matched {
    /// With its setting.
    pub rule: String,
    pub names: Vec<String>,
}

impl Privacy {
    pub async fn run(self, service: &Service) -> Result<()> {
        let Self::Suggest {
            connection,
            database,
        } = self;
        let target = Target {
            connection,
            database,
        };
        let database = service.local_database(&target)?;
        let Suggestions {
            found: suggestions,
            has_classifications,
        } = suggestions(&database).await?;
        if !has_classifications {
            print("# This server shows no classifications, so only names and types were used.");
        }
        if suggestions.is_empty() {
            print("# No column looks sensitive by its name. Free text may still hold anything.");
            return Ok(());
        }
        let width = suggestions
            .iter()
            .map(|it| it.rule.chars().count())
            .max()
            .unwrap_or(0);
        for suggestion in &suggestions {
            let suggest::Suggestion {
                rule,
                sql_type,
                reason,
            } = suggestion;
            print(&format!("# {rule:<width$}  {reason}, {sql_type}"));
        }
        print("# Check these, add any free text such as notes, and then run --validate.");
        let rules: Vec<&str> = suggestions.iter().map(|it| it.rule.as_str()).collect();
        print(&format!("MSSQL_MASK_COLUMNS=\"{}\"", rules.join(",")));
        Ok(())
    }
}

pub struct Suggestions {
    pub found: Vec<suggest::Suggestion>,
    has_classifications: bool,
}

pub async fn suggestions(database: &Database) -> Result<Suggestions> {
    let index = names::index(database).await?.value;
    let classified = suggest::classified(database).await;
    Ok(Suggestions {
        has_classifications: classified.is_some(),
        found: suggest::rules(&index, &classified.unwrap_or_default()),
    })
}

/// What each rule matches in the connection's own database, and in the others that it lists.
pub async fn matches(database: &Database) -> Result<Vec<Matched>> {
    let mut matched = matches_in(database, "").await?;
    let own = database.name();
    for other in database.policy().databases.iter().flatten() {
        if own.as_deref() != Some(other) {
            let there = matches_in(&database.sibling(other)?, &format!("{other}.")).await?;
            for (all, more) in matched.iter_mut().zip(there) {
                all.names.extend(more.names);
            }
        }
    }
    Ok(matched)
}

async fn matches_in(database: &Database, prefix: &str) -> Result<Vec<Matched>> {
    let rules = &database.policy().privacy;
    let index = SchemaIndex::load(&unfiltered(database)).await?;
    let objects = |rule: &Rule, only_tables: bool| {
        let objects = index.objects.iter().map(|indexed| &indexed.object);
        let objects =
            objects.filter(|it| !only_tables || matches!(it.kind, Kind::Table | Kind::View));
        let objects = objects.filter(|it| rule.matches(&[&it.schema, &it.name]));
        objects
            .map(|it| format!("{prefix}{}", it.full_name()))
            .collect()
    };
    let columns = |is_wanted: &dyn Fn(i32, [&str; 3]) -> bool| {
        let mut names = Vec::new();
        for indexed in &index.objects {
            let table = &indexed.object;
            let columns = indexed.columns.iter().map(|column| column.name());
            for column in
                columns.filter(|column| is_wanted(table.id, [&table.schema, &table.name, column]))
            {
                names.push(format!(
                    "{prefix}{}.{}",
                    table.full_name(),
                    quote_if_needed(column)
                ));
            }
        }
        names
    };

    let mut matched = Vec::new();
    let mut add = |rule, names| matched.push(Matched { rule, names });
    for rule in &rules.denied {
        add(format!("MSSQL_DENY_TABLES {rule}"), objects(rule, false));
    }
    for rule in rules.allowed.iter().flatten() {
        add(format!("MSSQL_ALLOWED_TABLES {rule}"), objects(rule, true));
    }
    for (rule, mask) in &rules.masks {
        add(
            format!("MSSQL_MASK_COLUMNS {rule}:{mask}"),
            columns(&|_, name| rule.matches(&name)),
        );
    }
    for rule in &rules.lookups.listed {
        add(
            format!("MSSQL_MASK_LOOKUP {rule}"),
            columns(&|_, name| rule.matches(&name)),
        );
    }
    if rules.masks_classified {
        let classified = suggest::classified(database).await.ok_or_else(|| {
            Error::invalid(
                "MSSQL_MASK_CLASSIFIED is set, and this server has no classifications to read.",
                "They need SQL Server 2019 or Azure SQL. List the columns in MSSQL_MASK_COLUMNS.",
            )
        })?;
        let is_classified =
            |id, [_, _, column]: [&str; 3]| classified.contains(&(id, column.to_owned()));
        add("MSSQL_MASK_CLASSIFIED".to_owned(), columns(&is_classified));
    }
    Ok(matched)
}

/// The grant without which the rules must refuse every view and function.
pub async fn missing_grant(database: &Database) -> Result<Option<String>> {
    let server = database.server().await?;
    let has_it = Grants::load(database)
        .await?
        .has(Grant::Definitions, &server);
    Ok((!has_it).then(|| Grant::Definitions.statement(&server)))
}
