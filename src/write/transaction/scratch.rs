//! Real write requests, sent to a temporary table on a socket of the self-test's own.
//!
//! The guard takes a change to a temporary table for no change at all. So each request is built for a table that does
//! not exist, and gets the temporary table's name last. Nothing here can reach a table of the user's, which is why it
//! needs no approval.

use std::sync::Arc;

use super::failure::{counts_in, require_as_previewed};
use super::forms::Top;
use super::plan::CapturePlan;
use super::{Binding, Transaction};
use crate::call::Call;
use crate::catalog::{Column, Kind, Object, Writable};
use crate::db::rows::limits;
use crate::driver::{Output, Param, ParamValue, Socket, WriteRequest, Written};
use crate::error::{Error, Result};
use crate::guard::{Reach, Script};
use crate::privacy::Purpose;
use crate::rows::supply::Supply;
use crate::tsql::ObjectName;
use crate::write::capture::Depth;
use crate::write::outcome::Tally;
use crate::write::procedure::ProcedureCall;
use crate::write::target::Target;
use crate::write::undo::Reversal;
use crate::write::wrapper::Rehearsal;
use crate::write::{aftermath, reports};

pub struct Scratch<'a> {
    pub socket: Socket,
    /// Whether its scripts are taken as migrations. Even so they may only change rows.
    pub reach: Reach,
    target: Target<'a>,
    table: Writable,
    /// What would take back the latest commit.
    reversal: Option<Reversal>,
}

impl<'a> Scratch<'a> {
    /// What a script calls the table.
    pub const STAND_IN: &'static str = "mcp_selftest.selftest_rows";
    pub const TABLE: &'static str = "#selftest_rows";
    pub const PROCEDURE: &'static str = "#selftest_procedure";

    /// The socket's session must have made the table, with these columns. The first is its key.
    pub async fn new(call: &'a Call, socket: Socket, columns: Vec<Column>) -> Result<Self> {
        let name = ObjectName::parse(Self::STAND_IN);
        let object = Object {
            id: 0,
            schema: name.schema.unwrap_or_default(),
            name: name.name,
            kind: Kind::Table,
            created: None,
            modified: None,
        };
        Ok(Self {
            target: Target::of(call, &[], Purpose::Change).await?,
            table: Writable::plain(object, columns, socket.server.engine),
            socket,
            reach: Reach::Rows,
            reversal: None,
        })
    }

    pub async fn preview(&mut self, sql: &str, params: &[Param], row_limit: u64) -> Result<Tally> {
        let transaction = self.transaction(sql, params)?;
        let plan = CapturePlan::new(&transaction, &self.target, Depth::Whole);
        let rehearsal = plan.rehearsal(&self.target, row_limit, Top::Added);
        let written = self.send(rehearsal.0).await?;
        Ok(Tally {
            key_sum: reports::key_sum(&written),
            ..Tally::of(counts_in(&written)?)
        })
    }

    pub async fn commit(&mut self, sql: &str, params: &[Param], previewed: &Tally) -> Result<()> {
        let transaction = self.transaction(sql, params)?;
        self.commit_transaction(&transaction, previewed).await
    }

    /// The condition by which an upsert finds that a value would change the column of this name.
    pub fn would_change(&self, column: &str, value: &str) -> Option<String> {
        let column = &self.table.columns[self.table.position_of(column)?];
        Some(self.table.would_change(column, value))
    }

    /// Takes back the latest commit.
    pub async fn undo(&mut self) -> Result<()> {
        let reversal = self.reversal.take();
        let reversal = reversal.ok_or_else(|| Error::internal("The commit captured no rows."))?;
        let expected = Tally::of(reversal.counts.clone());
        self.commit_transaction(&reversal.into(), &expected).await
    }

    /// Supplies rows as an import does, and gives what `select_list` makes of them.
    pub async fn supply(
        &mut self,
        columns: &[&Column],
        rows: Vec<Vec<ParamValue>>,
        select_list: &str,
    ) -> Result<Output> {
        let mut supply = Supply::for_values(rows.len() * columns.len());
        let sql = format!("SELECT {select_list} FROM {}", supply.add(columns, rows));
        let staged: Arc<[_]> = supply.staged.into();
        let limits = limits(self.target.database.policy(), 1);
        let query = Rehearsal::of_query(&sql, &supply.params, &staged, limits);
        Ok(self.send(query.0).await?.output)
    }

    /// Runs the temporary procedure, which the socket's session must have made.
    pub async fn execute(&mut self, confirmed: bool, then_query: Option<&str>) -> Result<Written> {
        let procedure = ProcedureCall {
            name: ObjectName::parse(Self::PROCEDURE),
            arguments: Vec::new(),
            sets_snapshot: false,
            then_query: then_query.map(str::to_owned),
        };
        let limits = limits(self.target.database.policy(), 1);
        let request = if confirmed {
            procedure.commit(limits).request
        } else {
            procedure.rehearsal(limits).0
        };
        self.send(request).await
    }

    fn transaction(&self, sql: &str, params: &[Param]) -> Result<Transaction> {
        let script = Script::check(sql, self.reach, None)?;
        let mut transaction =
            Transaction::own(vec![self.table.clone()], script.into(), params.to_vec());
        let own_schema = Some(&self.table.object.schema);
        let script = &transaction.script;
        let changes_others = script
            .row_changes()
            .any(|(_, dml)| dml.target.schema.as_ref() != own_schema);
        if script.changes_schema() || changes_others {
            return Err(Error::internal(
                "The self-test may change only its own table.",
            ));
        }
        transaction.binding = Binding::ByCapture;
        Ok(transaction)
    }

    async fn commit_transaction(
        &mut self,
        transaction: &Transaction,
        previewed: &Tally,
    ) -> Result<()> {
        let plan = CapturePlan::new(transaction, &self.target, Depth::Whole);
        let request = plan.commit_request(&self.target, previewed);
        let mut written = self.send(request).await?;
        let counts = counts_in(&written)?;
        require_as_previewed(&transaction.script, &counts, &written, previewed)?;
        let captured = plan.take_all_rows(&mut written);
        self.reversal = None;
        if !captured.is_empty() {
            self.reversal = Some(Reversal::of_captured(captured)?);
        }
        Ok(())
    }

    async fn send(&mut self, request: WriteRequest) -> Result<Written> {
        let request = request.replacing(Self::STAND_IN, Self::TABLE);
        self.socket.stage(&request).await?;
        let mut written = self.socket.write(request, std::future::pending()).await;
        match written.failure.take() {
            Some(failure) => Err(aftermath::of_commit(failure, &written)),
            None => Ok(written),
        }
    }
}
