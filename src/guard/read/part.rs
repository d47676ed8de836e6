//! The batches of a read that run on one session, and the only way to change their text.

use std::sync::Arc;

use crate::guard::refusal::{Refusal, Result};
use crate::tsql::{Edits, Outline, starters_in};

/// Batches that run one after another on one session.
#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Part {
    pub(super) database: Option<String>,
    pub(super) batches: Vec<Batch>,
    pub(super) changes_session: bool,
    conditions: Conditions,
}

#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct Batch {
    pub sql: String,
    /// How many lines of the script come before its first.
    pub lines_before: u32,
    /// Whether it holds queries and no other statement, so that nothing in it needs a scope to end with.
    pub has_only_queries: bool,
    /// Of the text as the guard passed it.
    #[serde(skip)]
    pub outline: Arc<Outline>,
}

/// Our own statements, which must succeed before any of a part runs, and after it has.
#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Conditions {
    pub before: String,
    pub after: String,
}

/// What the privacy rules change in one batch.
pub struct Rewrite {
    /// Our own declarations, on one line.
    pub declarations: String,
    /// They put queries in place of tables.
    pub edits: Edits,
}

impl Part {
    /// As a `USE` named it. `None` is the call's own database.
    pub fn database(&self) -> Option<&str> {
        self.database.as_deref()
    }

    /// Never empty.
    pub fn batches(&self) -> &[Batch] {
        &self.batches
    }

    pub fn precondition(&self) -> &str {
        &self.conditions.before
    }

    pub fn postcondition(&self) -> &str {
        &self.conditions.after
    }

    /// Whether it may leave something on its session that outlasts its scope and a rollback.
    pub fn changes_session(&self) -> bool {
        self.changes_session
    }

    /// Takes one rewrite for each batch.
    pub fn rewritten(&self, rewrites: Vec<Rewrite>, conditions: Conditions) -> Result<Self> {
        let batches = self.batches.iter().zip(rewrites);
        Ok(Self {
            database: self.database.clone(),
            batches: batches
                .map(|(batch, rewrite)| batch.rewritten(rewrite))
                .collect::<Result<_>>()?,
            changes_session: self.changes_session,
            conditions,
        })
    }
}

impl Batch {
    /// The proof still holds as long as the edits bring no token that could start a statement.
    fn rewritten(
        &self,
        Rewrite {
            declarations,
            edits,
        }: Rewrite,
    ) -> Result<Self> {
        let outline = &self.outline;
        let sql = outline.whole_sql(&edits);
        if !edits.is_empty() {
            let before = outline
                .starters(outline.all())
                .map(|starter| outline.text(starter.span()));
            if !before.eq(starters_in(&sql)?) {
                return Err(Refusal::Ambiguous);
            }
        }
        Ok(Self {
            sql: declarations + &sql,
            outline: outline.clone(),
            ..*self
        })
    }
}
