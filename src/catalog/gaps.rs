//! Parts of a reply that stand alone: one that cannot be read is reported as such, never as empty.

use serde::Serialize;

use crate::error::Result;
use crate::text::abbreviate;

const REASON_BYTES: usize = 300;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Unavailable {
    pub section: String,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<String>,
}

/// The sections of a reply that are missing or incomplete, each with the reason.
#[derive(Debug, Clone, Default)]
pub struct Gaps(pub Vec<Unavailable>);

impl Gaps {
    pub fn add(&mut self, section: &str, reason: impl Into<String>, grant: Option<String>) {
        self.extend([Unavailable {
            section: section.to_owned(),
            reason: abbreviate(&reason.into(), REASON_BYTES),
            grant,
        }]);
    }

    /// Adds those that it does not have yet.
    pub fn extend(&mut self, gaps: impl IntoIterator<Item = Unavailable>) {
        for gap in gaps {
            if !self.0.contains(&gap) {
                self.0.push(gap);
            }
        }
    }

    pub fn has(&self, section: &str) -> bool {
        self.0.iter().any(|gap| gap.section == section)
    }

    /// A section's content. If that could not be read, it is empty, and the reason is recorded.
    pub(super) fn or_note<T: Default>(&mut self, section: &str, read: Result<T>) -> T {
        read.unwrap_or_else(|error| {
            self.add(section, error.message, None);
            T::default()
        })
    }
}
