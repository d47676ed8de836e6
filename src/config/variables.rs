//! Environment variables, and the settings that their names stand for.

use std::collections::BTreeMap;

pub type Variables = BTreeMap<String, String>;

/// The setting that an upper-case variable of ours stands for, whether or not there is such a
/// setting.
pub fn setting_for(variable: &str) -> Option<&str> {
    match variable {
        "DB_CONNECTIONS" => Some("connections"),
        "LOG_LEVEL" => Some(variable),
        "MCP_TRANSPORT" | "MCP_BASE_URL" => variable.strip_prefix("MCP_"),
        _ if variable.starts_with("MCP_HTTP_") || variable.starts_with("MCP_OAUTH_") => {
            variable.strip_prefix("MCP_")
        }
        _ if variable.starts_with("MSSQL_TEST_") => None,
        _ => variable.strip_prefix("MSSQL_"),
    }
}

/// The variable that the manual gives for a setting.
pub fn variable_for(setting: &str) -> String {
    let prefix = match setting {
        "connections" => "DB",
        "transport" | "base_url" => "MCP",
        _ if setting.starts_with("http_") || setting.starts_with("oauth_") => "MCP",
        _ => "MSSQL",
    };
    format!("{prefix}_{}", setting.to_ascii_uppercase())
}
