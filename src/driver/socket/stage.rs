//! Fills the temporary tables that a write reads. This changes nothing that lasts.

use super::{Condition, Socket};
use crate::driver::failure::Failure;
use crate::driver::reader::{Reading, SLACK_BYTES};
use crate::driver::request::Leftover;
use crate::driver::staging::{Staged, fits_bulk_load};
use crate::driver::tap;
use crate::driver::write_request::WriteRequest;

impl Socket {
    pub async fn stage(&mut self, write: &WriteRequest) -> Result<(), Failure> {
        for staged in write.staged.iter() {
            self.condition = Condition::Unusable;
            self.batch(&staged.definition()).await?;
            let is_loaded = self.bulk_load(staged).await?;
            let left = staged
                .numbered()
                .filter(|(_, row)| !is_loaded || !fits_bulk_load(row));
            for insert in staged.inserts(left.collect()) {
                self.own_request(insert).await?;
            }
            self.condition = Condition::Holds(Leftover::Anything);
        }
        Ok(())
    }

    /// Loads the rows that the driver can send so. It is false if the server refuses, and then keeps none.
    async fn bulk_load(&mut self, staged: &Staged) -> Result<bool, Failure> {
        if self.bulk_refusal.is_some() {
            return Ok(false);
        }
        self.meter.allow(SLACK_BYTES);
        let (loaded, _) = tap::during(Box::pin(staged.bulk_load(&mut self.client))).await;
        let outcome = loaded.or_else(|error| Reading::failed(error).outcome.map(drop));
        match outcome {
            Err(failure) if failure.is_refusal() => self.bulk_refusal = Some(failure),
            outcome => outcome?,
        }
        Ok(self.bulk_refusal.is_none())
    }
}
