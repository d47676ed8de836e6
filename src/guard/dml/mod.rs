//! Proof that a statement is exactly one INSERT, UPDATE, DELETE or MERGE, and what it targets.

mod shape;

use self::shape::{Shape, cte_body, keeps_column_names, own_from};
use super::references::{self, Allowlist, TableReference};
use super::refusal::{Reason, Result};
use super::second_opinion::{self, RowChange};
use crate::guard::refusal::Refuse;
use crate::text::same_name;
use crate::tsql::ObjectName;
use crate::tsql::Tokens;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Insert,
    Update,
    Delete,
    Merge,
}

/// The statement's own `OUTPUT` clause.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OwnOutput {
    Returned,
    /// With `INTO`, of which a statement can have only one.
    Stored,
}

/// One statement that changes rows, accepted by the guard. Nothing else can build one.
#[derive(Debug, Clone)]
pub struct Dml {
    pub action: Action,
    /// What it can do to a row. Only a MERGE has several.
    pub events: Vec<Action>,
    /// The table behind any alias or CTE.
    pub target: ObjectName,
    /// False where a CTE or a derived table could give the table's columns other names.
    pub is_direct: bool,
    pub has_top: bool,
    /// Whether it has `NEXT VALUE FOR`, or is an `INSERT … VALUES`, whose defaults may. SQL Server
    /// allows no `TOP` beside that.
    pub may_use_sequence: bool,
    pub has_ctes: bool,
    /// Whether an UPDATE or a DELETE has a `FROM` of its own.
    pub is_joined: bool,
    /// Whether that `FROM` gives its table an alias.
    pub is_aliased: bool,
    pub output: Option<OwnOutput>,
    /// The columns that an insert lists, if it lists any.
    pub inserted: Option<Vec<String>>,
    /// Every name that may be a column which an update sets.
    pub updated: Vec<String>,
    pub selection: Option<Selection>,
    /// Its text: to its verb, from there to where an `OUTPUT` clause goes, and the rest.
    parts: [String; 3],
}

/// The parts of a query that would find the rows which a statement changes.
#[derive(Debug, Clone)]
pub struct Selection {
    pub ctes: String,
    /// What follows `FROM`.
    pub source: String,
    /// The target's name in that query, where a join may give one of its rows several times.
    pub joined_as: Option<String>,
}

impl Dml {
    /// `sent` is the same statement as it will be sent. Also gives the tables that it names.
    pub(super) fn check(
        tokens: &Tokens,
        sent: &Tokens,
        allowlist: Allowlist,
    ) -> Result<(Self, Vec<TableReference>)> {
        let shape = Shape::read(tokens, allowlist)?;
        shape.refuse_other_statements(tokens)?;
        let mut tables = references::scan(tokens, allowlist)?.tables;

        let written = shape.behind_alias(tokens, &tables);
        let cte = cte_body(tokens, 0..shape.verb, &written);
        let needs_filter = matches!(shape.action, Action::Update | Action::Delete);
        if needs_filter && !shape.is_filtered(tokens, cte.clone()) {
            return Err(tokens.refuse(shape.verb, Reason::UnfilteredWrite));
        }
        let change = RowChange {
            action: shape.action,
            has_where: needs_filter && tokens.find_outermost(shape.body, "WHERE").is_some(),
        };
        second_opinion::confirm_write(sent.excerpt(0..sent.len()), tokens, change)?;

        let in_cte =
            |table: &&TableReference| cte.as_ref().is_some_and(|body| body.contains(&table.index));
        let behind_cte: Vec<&TableReference> = tables.iter().filter(in_cte).collect();
        let is_direct = match &cte {
            Some(body) => behind_cte.len() == 1 && keeps_column_names(tokens, body),
            None => !shape.is_derived_table(tokens),
        };
        // A subquery in the CTE's list of columns comes before its own FROM.
        let target = behind_cte
            .iter()
            .min_by_key(|table| tokens.depth(table.index))
            .map_or(written, |table| table.name.clone());
        let is_aliased = tables.iter().any(|table| {
            table.alias.is_some()
                && same_name(&table.name.name, &target.name)
                && shape.is_own_source(tokens, table.index)
        });
        let selection = shape.selection(tokens, sent, &tables);
        if tables.iter().all(|table| table.name != target) {
            tables.push(TableReference {
                name: target.clone(),
                alias: None,
                index: shape.verb,
            });
        }
        let output_at = shape.output_place(tokens);
        let parts = [
            0..shape.verb + 1,
            shape.verb + 1..output_at,
            output_at..tokens.len(),
        ];
        let dml = Self {
            action: shape.action,
            events: shape.events(tokens),
            target,
            is_direct,
            has_top: shape.has_top,
            may_use_sequence: shape.may_use_sequence(tokens),
            has_ctes: shape.verb > 0,
            is_joined: needs_filter && own_from(tokens, shape.body).is_some(),
            is_aliased: needs_filter && is_aliased,
            output: shape.own_output(tokens),
            inserted: shape.inserted_columns(tokens),
            updated: shape.updated_columns(tokens, output_at),
            selection,
            parts: parts.map(|part| sent.excerpt(part).to_owned()),
        };
        Ok((dml, tables))
    }

    pub fn inserts(&self) -> bool {
        self.events.contains(&Action::Insert)
    }

    /// The same statement, with the table's name before each of its `columns` in the values of a `SET`.
    pub fn with_qualified(&self, columns: &[&str]) -> Self {
        let mut dml = self.clone();
        if self.action == Action::Update && !self.is_joined {
            dml.parts[1] = crate::tsql::qualified(&self.parts[1], &self.target.name, columns);
        }
        dml
    }

    /// Its text, with a `TOP` and an `OUTPUT … INTO` clause of ours. Either may be empty.
    pub fn with(&self, top: &str, output: &str) -> String {
        let [head, middle, tail] = &self.parts;
        let spaced = |clause: &str| match clause {
            "" => String::new(),
            _ => format!(" {clause} "),
        };
        format!("{head}{}{middle}{}{tail}", spaced(top), spaced(output))
    }
}
