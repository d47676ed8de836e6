//! What a definition's text names.

use std::collections::HashSet;

use crate::tsql::{ObjectName, Outline, Role, UnnamedRead};

/// The names in a text.
#[derive(Default)]
pub struct Mentions {
    /// Those that stand where a table, a function or a sequence does.
    pub objects: Vec<ObjectName>,
    /// All of them, in lower case.
    pub words: HashSet<String>,
    pub has_star: bool,
}

impl Mentions {
    pub fn of(text: &str) -> Self {
        let Ok(outline) = Outline::of(text) else {
            return Self::default();
        };
        let objects = outline
            .mentions()
            .iter()
            .filter(|it| !it.role.may_be_no_object());
        let methods = outline
            .mentions()
            .iter()
            .filter(|it| it.role == Role::PossibleFunction && it.name.schema().is_some());
        Self {
            objects: objects.chain(methods).map(|it| it.name.object()).collect(),
            words: outline
                .names()
                .iter()
                .map(|name| name.to_lowercase())
                .collect(),
            has_star: outline
                .unnamed_reads()
                .iter()
                .any(|read| !matches!(read, UnnamedRead::Other)),
        }
    }
}
