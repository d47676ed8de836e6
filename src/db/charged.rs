//! Reads within the call's memory.
//!
//! Most replies are small, so a read reserves nothing, and is charged as its rows arrive. One that
//! finds no room cannot wait for any while it holds its socket. So it gives up the socket and its
//! rows, waits for room for the largest result, and runs once more.

use std::sync::Arc;

use super::database::Database;
use super::error::DatabaseError;
use crate::driver::{Column, Failure, ReadRequest, Remarks, Sink, Tab, Value};
use crate::memory::{Charge, Shortage};

/// A result is held as it arrives, as rows, as one text and as pages.
const COPIES_OF_RESULT: usize = 6;

struct Charged<'a, S> {
    sink: &'a mut S,
    tab: Arc<Tab>,
    /// What the sink kept of earlier requests, which have been charged already.
    kept_before: usize,
}

impl Database {
    /// Runs a read, and again if the link breaks, the server asks for that, or memory was short.
    pub async fn read(
        &self,
        request: &ReadRequest,
        sink: &mut impl Sink,
    ) -> Result<Remarks, DatabaseError> {
        let memory = &self.admission.memory;
        let first = self.read_on(memory.charge(), request, sink).await;
        let Err(DatabaseError::Failed(Failure::OutOfMemory(Shortage::Busy))) = first else {
            return first;
        };
        sink.restart().await;
        let mut charge = memory.charge();
        let reserving = charge.reserve(COPIES_OF_RESULT * self.policy().max_result_bytes);
        let reserved = tokio::time::timeout_at(self.deadline(), reserving).await;
        let reserved = reserved.unwrap_or(Err(Shortage::Busy));
        reserved.map_err(Failure::OutOfMemory)?;
        Box::pin(self.read_on(charge, request, sink)).await
    }

    async fn read_on(
        &self,
        charge: Charge,
        request: &ReadRequest,
        sink: &mut impl Sink,
    ) -> Result<Remarks, DatabaseError> {
        let mut charged = Charged {
            kept_before: sink.kept_bytes(),
            tab: Arc::new(Tab::new(charge)),
            sink,
        };
        let remarks = self.read_until_answered(request, &mut charged).await?;
        self.admission.memory.keep(charged.tab.close());
        Ok(remarks)
    }
}

impl<S: Sink> Sink for Charged<'_, S> {
    async fn restart(&mut self) {
        self.kept_before = 0;
        self.sink.restart().await;
    }

    fn start_set(&mut self, columns: Vec<Column>) -> impl Future<Output = ()> + Send {
        self.sink.start_set(columns)
    }

    fn add_row(&mut self, row: Vec<Value>) -> impl Future<Output = ()> + Send {
        self.sink.add_row(row)
    }

    fn wants_more(&self) -> bool {
        self.sink.wants_more()
    }

    fn kept_bytes(&self) -> usize {
        self.sink.kept_bytes() - self.kept_before
    }

    fn tab(&self) -> Option<&Arc<Tab>> {
        Some(&self.tab)
    }
}
