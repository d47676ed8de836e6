//! Fills the temporary tables that a write reads. This changes nothing that lasts.

use super::{Condition, Socket};
use crate::driver::failure::Failure;
use crate::driver::reader::SLACK_BYTES;
use crate::driver::request::Leftover;
use crate::driver::staging::{Staged, fits_bulk_load};
use crate::driver::tap;
use crate::driver::write_request::WriteRequest;

/// Which rows a bulk load has sent.
#[derive(PartialEq)]
enum Loaded {
    All,
    /// The others have a value that the driver cannot send so.
    ThoseThatFit,
    Nothing,
}

impl Socket {
    pub async fn stage(&mut self, write: &WriteRequest) -> Result<(), Failure> {
        for staged in write.staged.iter() {
            self.condition = Condition::Unusable;
            self.batch(&staged.definition()).await?;
            self.staged_tables.push(staged.table.clone());
            let loaded = self.bulk_load(staged).await?;
            if loaded != Loaded::All {
                self.insert_the_rest(staged, loaded).await?;
            }
            self.condition = Condition::Holds(Leftover::StagedRows);
        }
        Ok(())
    }

    /// If the server refuses, it keeps none of the rows.
    async fn bulk_load(&mut self, staged: &Staged) -> Result<Loaded, Failure> {
        if self.bulk_refusal.is_some() {
            return Ok(Loaded::Nothing);
        }
        self.meter.allow(SLACK_BYTES);
        match tap::during(Box::pin(staged.bulk_load(&mut self.client)))
            .await
            .0
        {
            Ok(true) => Ok(Loaded::All),
            Ok(false) => Ok(Loaded::ThoseThatFit),
            Err(failure) if failure.is_refusal() => {
                self.bulk_refusal = Some(failure);
                Ok(Loaded::Nothing)
            }
            Err(failure) => Err(failure),
        }
    }

    async fn insert_the_rest(&mut self, staged: &Staged, loaded: Loaded) -> Result<(), Failure> {
        for position in 0..staged.rows.chunk_count() {
            let mut rows = staged.chunk(position).await?;
            rows.retain(|(_, row)| loaded == Loaded::Nothing || !fits_bulk_load(row));
            for insert in staged.inserts(&rows) {
                self.own_request(insert).await?;
            }
        }
        Ok(())
    }
}
