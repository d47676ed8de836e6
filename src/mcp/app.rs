//! The page of `mssql_show`, as the MCP Apps extension names and serves it.

use rmcp::model::{ExtensionCapabilities, JsonObject, MetaObject, Resource, ResourceContents};
use serde_json::{Value, json};

use crate::config::Settings;
use crate::tools::show;
use crate::view::page::{self, APP_ADDRESS};

const EXTENSION: &str = "io.modelcontextprotocol/ui";
const MIME_TYPE: &str = "text/html;profile=mcp-app";
/// A chat that is opened again asks for the address that an earlier version gave it.
const ANY_VERSION: &str = "ui://mssql/view-";

pub fn extensions() -> ExtensionCapabilities {
    ExtensionCapabilities::from([(EXTENSION.to_owned(), JsonObject::new())])
}

/// Some hosts draw a view without declaring the extension, so every client is given this.
pub fn of_tool() -> MetaObject {
    meta(json!({"resourceUri": *APP_ADDRESS}))
}

pub fn listed(settings: &Settings) -> Option<Resource> {
    let resource = || Resource::new(APP_ADDRESS.as_str(), "view").with_mime_type(MIME_TYPE);
    settings.tools.has(show::NAME).then(resource)
}

pub fn read(settings: &Settings, uri: &str) -> Option<ResourceContents> {
    if !uri.starts_with(ANY_VERSION) || !settings.tools.has(show::NAME) {
        return None;
    }
    let contents = ResourceContents::text(page::app(), uri).with_mime_type(MIME_TYPE);
    Some(contents.with_meta(meta(json!({"prefersBorder": true}))))
}

fn meta(ui: Value) -> MetaObject {
    MetaObject(JsonObject::from_iter([("ui".to_owned(), ui)]))
}
