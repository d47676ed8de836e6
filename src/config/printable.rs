//! The settings in the environment, in a form that may go into a client's file.

use super::connection_string;
use super::settings::Settings;
use super::sources::Sources;
use super::variables::{Variables, variable_for};
use crate::text::squash;

const SECRETS: [&str; 2] = ["password", "mask_key"];
const NOT_SECRET: [&str; 2] = ["AZURE_TENANT_ID", "AZURE_CLIENT_ID"];
const PASSWORD: &str = "MSSQL_PASSWORD";

/// Variables with no secret that give the same one connection, once a password is added if `needs_password`. `None`
/// if there are none: leaving a setting out could lift a restriction.
pub fn printable_variables(environment: &Variables) -> Option<(Variables, bool)> {
    let load = |environment: Variables| {
        let sources = Sources {
            environment,
            ..Sources::default()
        };
        Settings::load(&sources).ok()
    };
    let mut given = load(environment.clone())?;
    let mut variables = Variables::new();
    if let Some(text) = environment.get("MSSQL_CONNECTION_STRING") {
        let values = connection_string::parse(text, "").ok()?;
        for setting in &given.known_names {
            if let Some(value) = values.get(&squash(setting)) {
                variables.insert(variable_for(setting), value.to_string());
            }
        }
    }
    // Another program's variable may have our prefix and hold a secret.
    let ours = given
        .known_names
        .iter()
        .map(|setting| variable_for(setting));
    let ours = ours.filter(|name| name.starts_with("MSSQL_") && name != "MSSQL_CONNECTION_STRING");
    let aliases = [
        ("MSSQL_SERVER", "MSSQL_HOST"),
        ("MSSQL_USERNAME", "MSSQL_USER"),
    ];
    let aliases = aliases.map(|(alias, name)| (alias.to_owned(), name.to_owned()));
    let names = ours.chain(NOT_SECRET.map(str::to_owned));
    for (found, name) in names.map(|name| (name.clone(), name)).chain(aliases) {
        if let Some(value) = environment.get(&found).filter(|it| !it.trim().is_empty()) {
            variables.insert(name, value.clone());
        }
    }

    let password = variables.get(PASSWORD).cloned();
    for secret in SECRETS {
        variables.remove(&variable_for(secret));
    }
    let has_password =
        |value: &String| url::Url::parse(value).is_ok_and(|url| url.password().is_some());
    variables.retain(|_, value| !has_password(value));

    let mut with_password = variables.clone();
    with_password.extend(password.clone().map(|it| (PASSWORD.to_owned(), it)));
    let printed = load(with_password)?;
    given.warnings.clone_from(&printed.warnings);
    // A client starts the server on stdio.
    given.http = None;
    (given.connections.len() == 1 && given == printed).then_some((variables, password.is_some()))
}
