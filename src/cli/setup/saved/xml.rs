//! Connections in XML: those of SSMS, DataGrip and .NET Framework.

use roxmltree::{Document, Node};

use super::connection::Saved;
use crate::config::is_sql_server_url;

/// SSMS also lists Analysis, Reporting and Integration Services, by other ids.
const DATABASE_ENGINE: &str = "8c91a03d-f9b4-46c0-a305-b5dcc79ff907";

/// `users` is DataGrip's dataSources.local.xml, where it keeps what is not shared with a team.
pub fn read(text: &str, users: &str) -> Result<Vec<Saved>, String> {
    let document = Document::parse(text);
    let document =
        document.map_err(|error| format!("it is not XML, at line {}", error.pos().row))?;
    let users = Document::parse(users).ok();
    let saved = |node: Node| match node.tag_name().name() {
        "RegisteredServer" => of_registered_server(node),
        "ServerConnectionSettings" => of_recent_server(node),
        "data-source" => of_datagrip(node, users.as_ref()),
        "add" => of_dotnet(node),
        _ => None,
    };
    Ok(document.descendants().filter_map(saved).collect())
}

fn of_registered_server(node: Node) -> Option<Saved> {
    if !["", "DatabaseEngine"].contains(&text_in(node, "ServerType")) {
        return None;
    }
    let mut saved = Saved::named(text_in(node, "Name"));
    saved.set("host", text_in(node, "ServerName"));
    saved.set_from_string(text_in(node, "ConnectionStringWithEncryptedPassword"));
    Some(saved)
}

fn of_recent_server(node: Node) -> Option<Saved> {
    if !["", DATABASE_ENGINE].contains(&text_in(node, "ServerType")) {
        return None;
    }
    let mut saved = Saved::default();
    saved.set("host", text_in(node, "Instance"));
    saved.set("database", text_in(node, "Database"));
    saved.set("user", text_in(node, "UserName"));
    let method = match text_in(node, "AuthenticationMethod") {
        "0" => "windows",
        "1" => "sql",
        "" => "",
        _ => "interactive",
    };
    saved.set("auth", method);
    Some(saved)
}

fn of_datagrip(node: Node, users: Option<&Document>) -> Option<Saved> {
    let url = text_in(node, "jdbc-url");
    // JetBrains's own driver takes an ADO.NET string there.
    if !is_sql_server_url(url) && !text_in(node, "driver-ref").starts_with("sqlserver") {
        return None;
    }
    let mut saved = Saved::named(node.attribute("name").unwrap_or_default());
    saved.set_from_string(url);
    let properties = child(node, "driver-properties").into_iter();
    for property in properties.flat_map(|all| all.children()) {
        let [key, value] = ["name", "value"].map(|it| property.attribute(it).unwrap_or_default());
        saved.set_by_key(key, value);
    }
    let mut locals = users.into_iter().flat_map(Document::descendants);
    let local = locals
        .find(|it| it.has_attribute("uuid") && it.attribute("uuid") == node.attribute("uuid"));
    for node in [node].into_iter().chain(local) {
        saved.set("user", text_in(node, "user-name"));
        if text_in(node, "auth-provider") == "ms-sso" {
            saved.set("auth", "windows");
        }
    }
    Some(saved)
}

fn of_dotnet(node: Node) -> Option<Saved> {
    let string = node.attribute("connectionString")?;
    let provider = node
        .attribute("providerName")
        .unwrap_or("System.Data.SqlClient");
    let is_ours = [".data.sqlclient", ".data.entityclient"];
    if !is_ours
        .iter()
        .any(|end| provider.to_lowercase().ends_with(end))
    {
        return None;
    }
    let mut saved = Saved::named(node.attribute("name").unwrap_or_default());
    saved.set_from_string(string);
    Some(saved)
}

/// In any namespace.
fn child<'a>(node: Node<'a, 'a>, name: &str) -> Option<Node<'a, 'a>> {
    node.children().find(|it| it.tag_name().name() == name)
}

fn text_in<'a>(node: Node<'a, 'a>, name: &str) -> &'a str {
    child(node, name)
        .and_then(|it| it.text())
        .unwrap_or_default()
        .trim()
}
