//! Requests that take several exchanges: a script, an estimated plan, and a check of syntax.

use super::{Prelude, Socket};
use crate::driver::failure::Failure;
use crate::driver::numbers::Meaning;
use crate::driver::output::{Remarks, Sink};
use crate::driver::request::{Request, Script};

impl Socket {
    pub(super) async fn script(
        &mut self,
        prelude: &str,
        script: &Script,
        sink: &mut impl Sink,
    ) -> Result<Remarks, Failure> {
        self.batch(&format!("{prelude}{}", script.opening)).await?;
        let remarks = self.in_order(&script.steps, sink).await?;
        if !self.awaits_reply {
            self.batch(&script.ending).await?;
        }
        Ok(remarks)
    }

    /// Stops at the first error, which may have ended the transaction.
    async fn in_order(
        &mut self,
        requests: &[Request],
        sink: &mut impl Sink,
    ) -> Result<Remarks, Failure> {
        let mut remarks = Remarks::default();
        for request in requests {
            remarks.extend(self.exchange(Prelude::NONE, request, sink).await?);
            if remarks.plans.iter().map(String::len).sum::<usize>() > request.limits.max_bytes {
                return Err(Failure::TooManyPlans);
            }
            if self.awaits_reply {
                break;
            }
        }
        Ok(remarks)
    }

    pub(super) async fn showplan(
        &mut self,
        batches: &[Request],
        sink: &mut impl Sink,
    ) -> Result<Remarks, Failure> {
        self.batch("SET TEXTSIZE 2147483647").await?;
        match self.batch("SET SHOWPLAN_XML ON").await {
            Err(Failure::Statement(error)) if error.meaning() == Meaning::Other => {
                return Err(Failure::NoPlans {
                    cause: format!(" {error}"),
                });
            }
            other => other?,
        };
        // Some engines accept the SET and then run what follows.
        if !self.obeys_showplan && self.batch("SELECT 1").await?.remarks.plans.is_empty() {
            return Err(Failure::NoPlans {
                cause: String::new(),
            });
        }
        self.obeys_showplan = true;
        self.in_order(batches, sink).await
    }

    pub(super) async fn parse_only(
        &mut self,
        batches: &[Request],
        sink: &mut impl Sink,
    ) -> Result<Remarks, Failure> {
        self.batch("SET PARSEONLY ON").await?;
        // An engine might accept the SET, and then run what follows.
        if !self.obeys_parse_only && !self.batch("SELECT 1").await?.sets.is_empty() {
            return Err(Failure::NoSyntaxCheck);
        }
        self.obeys_parse_only = true;
        self.in_order(batches, sink).await
    }
}
