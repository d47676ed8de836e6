//! `mssql://` resources. Most are a tool's reply under another name, so they obey the same allowlists and limits.

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rmcp::model::{Resource, ResourceContents, ResourceTemplate};
use serde_json::{Map, Value};

use super::{app, prompts};
use crate::call::{Answer, Client, Service, overview, quote_name};
use crate::call::{completion, plans};
use crate::config::Settings;
use crate::error::{Code, Error, Result};
use crate::identity::Caller;
use crate::tools::sample;

const SCHEME: &str = "mssql://";
const JSON: &str = "application/json";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

struct Route {
    path: &'static str,
    name: &'static str,
    description: &'static str,
    source: Source,
}

enum Source {
    /// Its name, and the flags to set.
    Tool(&'static str, &'static [&'static str]),
    Sample,
    Plan,
    Settings,
    Prompts,
}

const fn route(
    path: &'static str,
    name: &'static str,
    description: &'static str,
    source: Source,
) -> Route {
    Route {
        path,
        name,
        description,
        source,
    }
}

static ROUTES: [Route; 13] = [
    route(
        "schema/{database}/{schema}",
        "schema",
        "A schema's tables and views, with columns and keys",
        Source::Tool("mssql_list_tables", &["include_columns", "include_views"]),
    ),
    route(
        "sample/{database}/{schema}/{table}",
        "sample",
        "Ten rows of a table",
        Source::Sample,
    ),
    route(
        "table/{database}/{schema}/{table}",
        "table",
        "A table's columns, keys and indexes",
        Source::Tool("mssql_describe_table", &[]),
    ),
    route(
        "object/{database}/{schema}/{name}",
        "object",
        "An object's definition",
        Source::Tool("mssql_describe_object", &[]),
    ),
    route(
        "database/{database}/object/{schema}/{name}/dependencies",
        "dependencies",
        "What an object uses, and what uses it",
        Source::Tool("mssql_describe_object", &[]),
    ),
    route(
        "database/{database}/tables",
        "tables",
        "The tables, with row counts",
        Source::Tool("mssql_list_tables", &[]),
    ),
    route(
        "database/{database}/objects",
        "objects",
        "Every object, with counts by type",
        Source::Tool("mssql_search_schema", &[]),
    ),
    route(
        "database/{database}/schema-summary",
        "schema-summary",
        "Every table, with columns and keys",
        Source::Tool("mssql_list_tables", &["include_columns"]),
    ),
    route(
        "database/{database}/foreign-keys",
        "foreign-keys",
        "Every foreign key",
        Source::Tool("mssql_relationships", &[]),
    ),
    route(
        "query-plan/{id}",
        "query-plan",
        "The XML of a plan that was explained",
        Source::Plan,
    ),
    route(
        "query-result/{id}",
        "query-result",
        "A page of a long reply, by its cursor",
        Source::Tool("mssql_next_page", &[]),
    ),
    route(
        "config/server",
        "server",
        "This server's connections and limits",
        Source::Settings,
    ),
    route(
        "config/prompts",
        "prompts",
        "This server's prompts",
        Source::Prompts,
    ),
];

impl Route {
    /// A resource exists only where the tool that gives the same is offered.
    fn is_offered(&self, settings: &Settings) -> bool {
        settings.tools.has(match self.source {
            Source::Tool(name, _) => name,
            Source::Sample => "mssql_query",
            Source::Plan => "mssql_explain_query",
            Source::Settings => "mssql_list_databases",
            Source::Prompts => prompts::NEEDED_TOOL,
        })
    }

    fn mime_type(&self) -> &'static str {
        if matches!(self.source, Source::Plan) {
            "application/xml"
        } else {
            JSON
        }
    }

    /// The tool arguments that `path` gives, if it is this route's.
    fn arguments(&self, path: &str) -> Option<Map<String, Value>> {
        if path.split('/').count() != self.path.split('/').count() {
            return None;
        }
        let mut arguments = Map::new();
        for (own, given) in self.path.split('/').zip(path.split('/')) {
            let text = percent_decode_str(given)
                .decode_utf8()
                .ok()
                .filter(|text| !text.trim().is_empty())?
                .into_owned();
            let (name, value) = match own {
                "{database}" => ("database", text),
                "{schema}" => ("schema", text),
                "{table}" => ("table_name", quote_name(&text)),
                "{name}" => ("name", quote_name(&text)),
                "{id}" => ("cursor", text),
                _ if own == given => continue,
                _ => return None,
            };
            arguments.insert(name.to_owned(), value.into());
        }
        Some(arguments)
    }
}

fn offered(settings: &Settings) -> impl Iterator<Item = &'static Route> {
    ROUTES.iter().filter(|route| route.is_offered(settings))
}

pub fn templates(settings: &Settings) -> Vec<ResourceTemplate> {
    let template = |route: &Route| {
        ResourceTemplate::new(format!("{SCHEME}{}", route.path), route.name)
            .with_description(route.description)
            .with_mime_type(route.mime_type())
    };
    offered(settings)
        .filter(|route| route.path.contains('{'))
        .map(template)
        .collect()
}

/// Those that can be named without asking any server.
pub fn listed(settings: &Settings) -> Vec<Resource> {
    let resource = |route: &Route, path: &str, name: String| {
        Resource::new(format!("{SCHEME}{path}"), name)
            .with_description(route.description)
            .with_mime_type(JSON)
    };
    let mut resources: Vec<_> = offered(settings)
        .filter(|route| !route.path.contains('{'))
        .map(|route| resource(route, route.path, route.name.into()))
        .collect();
    for database in completion::configured_databases(settings) {
        for route in offered(settings).filter(|route| route.path.contains("{database}")) {
            let path = route.path.replace(
                "{database}",
                &utf8_percent_encode(&database, ESCAPED).to_string(),
            );
            if !path.contains('{') {
                resources.push(resource(route, &path, format!("{database} {}", route.name)));
            }
        }
    }
    resources.extend(app::listed(settings));
    resources
}

pub async fn read(service: &Arc<Service>, caller: Caller, uri: &str) -> Result<ResourceContents> {
    let not_found = |hint| Error::new(Code::NotFound, format!("There is no resource {uri}."), hint);
    let settings = service.seen_by(&caller).settings.clone();
    if let Some(page) = app::read(&settings, uri) {
        return Ok(page);
    }
    let matched = uri.strip_prefix(SCHEME).and_then(|path| {
        offered(&settings).find_map(|route| Some((route, route.arguments(path)?)))
    });
    let (route, mut arguments) =
        matched.ok_or_else(|| not_found("resources/templates/list gives the forms."))?;
    let answer = match route.source {
        Source::Tool(name, flags) => {
            arguments.extend(flags.iter().map(|&flag| (flag.to_owned(), true.into())));
            service.call(name, arguments, Client::of(caller)).await?
        }
        Source::Sample => {
            service
                .run(&sample::tool(), arguments, Client::of(caller))
                .await?
        }
        Source::Plan => {
            let id = arguments["cursor"].as_str().unwrap_or_default();
            let plan = plans::read(service, &caller, id).await?;
            Answer::Page(
                plan.ok_or_else(|| not_found("The plan has expired. Explain the query again."))?,
            )
        }
        Source::Settings => Answer::Page(overview::settings(service, &caller)),
        Source::Prompts => {
            Answer::Page(serde_json::json!({"prompts": prompts::listed()}).to_string())
        }
    };
    Ok(ResourceContents::text(answer.into_page()?, uri).with_mime_type(route.mime_type()))
}
