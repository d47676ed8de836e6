//! How a file was read, as a reply gives it.

use serde::Serialize;

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct ReadAs {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    /// With its header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub separator: Option<String>,
    pub header: bool,
    /// Sentences on what was made of the values of some columns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
}
