//! Why a text cannot be read as a plan.

use super::limits::{MAX_ATTRIBUTES, MAX_BYTES, MAX_DEPTH, MAX_NAMESPACES};
use crate::error::Error;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("The plan cannot be read: {0}.")]
    Unreadable(#[from] XmlError),
    #[error("This XML holds no execution plan.")]
    NoStatements,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum XmlError {
    #[error("it is larger than {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("it is nested deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("an element has more than {MAX_ATTRIBUTES} attributes")]
    TooManyAttributes,
    #[error("an element has more than {MAX_NAMESPACES} namespaces in scope")]
    TooManyNamespaces,
    #[error("it has a DOCTYPE")]
    Doctype,
    #[error("it is not XML")]
    NotXml,
    #[error("it ends before its elements are closed")]
    Unclosed,
    #[error("{cause}, at byte {offset}")]
    BadMarkup { cause: String, offset: u64 },
    #[error(transparent)]
    Malformed(#[from] roxmltree::Error),
}

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Self {
        let hint = match error {
            PlanError::Unreadable(_) => {
                "Pass the whole text of a .sqlplan file, from <ShowPlanXML to </ShowPlanXML>."
            }
            PlanError::NoStatements => {
                "Pass the text of a .sqlplan file, which starts with <ShowPlanXML."
            }
        };
        Error::invalid(error.to_string(), hint)
    }
}
