//! Connections in JSON: those of VS Code, Azure Data Studio, DBeaver and .NET.

use jsonc_parser::cst::CstRootNode;
use serde_json::Value;

use super::connection::Saved;
use crate::config::is_sql_server_url;
use crate::text::squash;

pub fn read(text: &str) -> Result<Vec<Saved>, String> {
    let parsed = CstRootNode::parse(text, &Default::default());
    let parsed =
        parsed.map_err(|error| format!("it is not JSON, at line {}", error.line_display()))?;
    let json = parsed.to_serde_value().unwrap_or_default();
    // A workspace's file has the settings one level down.
    let settings = json.get("settings").unwrap_or(&json);

    let mut found: Vec<Saved> = items(&settings["mssql.connections"])
        .map(of_editor)
        .collect();
    for connection in items(&settings["datasource.connections"]) {
        if connection["providerName"]
            .as_str()
            .is_none_or(|name| name == "MSSQL")
        {
            found.push(of_editor(&connection["options"]));
        }
    }
    found.extend(fields(&json["connections"]).filter_map(|(_, it)| of_dbeaver(it)));
    found.extend(of_dotnet(&json));
    Ok(found)
}

/// VS Code and Azure Data Studio name most options as ADO.NET does.
fn of_editor(options: &Value) -> Saved {
    let name = options["profileName"]
        .as_str()
        .or(options["connectionName"].as_str());
    let mut saved = Saved::named(name.unwrap_or_default());
    set_each(&mut saved, options);
    match squash(&text_of(&options["authenticationType"])).as_str() {
        "integrated" => saved.set("auth", "windows"),
        "sqllogin" => saved.set("auth", "sql"),
        "azuremfa" | "azuremfaanduser" | "activedirectoryinteractive" => {
            saved.set("auth", "interactive");
            // The user is a display name there.
            saved.remove("user");
            saved.set("user", &text_of(&options["email"]));
            saved.set("tenant_id", &text_of(&options["azureTenantId"]));
        }
        "activedirectorydefault" => saved.set("auth", "azure-default"),
        _ => {}
    }
    saved.set_from_string(&text_of(&options["connectionString"]));
    saved
}

fn of_dbeaver(connection: &Value) -> Option<Saved> {
    let configuration = &connection["configuration"];
    let url = text_of(&configuration["url"]);
    let is_sybase = text_of(&connection["driver"]).contains("sybase");
    let has_our_provider =
        connection["provider"] == "sqlserver" || connection["provider"] == "mssql";
    if is_sybase || !(has_our_provider || is_sql_server_url(&url)) {
        return None;
    }
    let mut saved = Saved::named(&text_of(&connection["name"]));
    saved.set_from_string(&url);
    if configuration["configurationType"] != "URL" {
        for setting in ["host", "port", "database"] {
            saved.set(setting, &text_of(&configuration[setting]));
        }
    }
    saved.set("user", &text_of(&configuration["user"]));
    set_each(&mut saved, &configuration["properties"]);
    match text_of(&configuration["auth-model"]).as_str() {
        "sqlserver_database" | "native" => saved.set("auth", "sql"),
        "sqlserver_windows" => saved.set("auth", "windows"),
        model if model.starts_with("sqlserver_ad_") || model.ends_with("mfa") => {
            saved.set("auth", "interactive");
        }
        _ => {}
    }
    let tunnel = &configuration["handlers"]["ssh_tunnel"];
    if tunnel["enabled"] == true {
        let host = text_of(&tunnel["properties"]["host"]);
        // It may be saved as 22.0.
        let port = text_of(&tunnel["properties"]["port"])
            .parse()
            .unwrap_or(22.0_f64);
        saved.set("proxy", &format!("ssh://{host}:{port}"));
    }
    Some(saved)
}

/// .NET reads keys in any letter case, and a colon as a level.
fn of_dotnet(json: &Value) -> Vec<Saved> {
    const SECTION: &str = "ConnectionStrings";
    let mut strings = Vec::new();
    for (key, value) in fields(json) {
        match key.split_once(':') {
            Some((section, name)) if section.eq_ignore_ascii_case(SECTION) => {
                strings.push((name, value))
            }
            None if key.eq_ignore_ascii_case(SECTION) => strings.extend(fields(value)),
            _ => {}
        }
    }
    let saved = |(name, string)| {
        let mut saved = Saved::named(name);
        saved.set_from_string(&text_of(string));
        saved
    };
    strings.into_iter().map(saved).collect()
}

fn set_each(saved: &mut Saved, options: &Value) {
    for (key, value) in fields(options) {
        saved.set_by_key(key, &text_of(value));
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn fields(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let fields = object.as_object().into_iter().flatten();
    fields.map(|(key, value)| (key.as_str(), value))
}

fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => String::new(),
    }
}
