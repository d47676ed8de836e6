//! Takes off a session what a request has left on it.

use tiberius::Command;

use super::{Condition, Socket};
use crate::driver::failure::Failure;
use crate::driver::reader::{Reading, SLACK_BYTES};
use crate::driver::request::Leftover;
use crate::driver::tap;
use crate::driver::value::Value;

const ROLLBACK: &str = "IF @@TRANCOUNT > 0 ROLLBACK";
/// Zero only if a statement can have fired no trigger. An owner sees every one in its database, and a
/// synonym could lead to another database.
const COUNT_POSSIBLE_TRIGGERS: &str = "SELECT (SELECT COUNT(*) FROM sys.triggers) \
    + (SELECT COUNT(*) FROM sys.synonyms) + @@TRANCOUNT \
    + CASE WHEN USER_NAME() = 'dbo' OR IS_MEMBER('db_owner') = 1 THEN 0 ELSE 1 END";

impl Socket {
    /// Removes what the last request may have left. Afterwards the socket is clean or unusable.
    pub async fn reset(&mut self) {
        let Condition::Holds(leftover) = self.condition else {
            return;
        };
        self.condition = Condition::Unusable;
        if self.remove(leftover).await == Ok(true) {
            self.condition = Condition::Clean;
        }
    }

    /// Whether the session is known to be clean again.
    async fn remove(&mut self, leftover: Leftover) -> Result<bool, Failure> {
        self.roll_back().await?;
        let tables = std::mem::take(&mut self.staged_tables);
        if leftover != Leftover::Anything && !tables.is_empty() {
            self.batch(&format!("DROP TABLE {};", tables.join(", ")))
                .await?;
        }
        match leftover {
            Leftover::Nothing | Leftover::Transaction | Leftover::StagedRows => Ok(true),
            Leftover::ParseOnly => {
                self.batch("SET PARSEONLY OFF").await?;
                self.restore().await
            }
            Leftover::Showplan => {
                self.batch("SET SHOWPLAN_XML OFF").await?;
                self.restore().await
            }
            _ if self.reset_session().await? => self.restore().await,
            Leftover::OfTriggers => {
                let has_none = self.scalar(COUNT_POSSIBLE_TRIGGERS).await? == Value::Integer(0);
                Ok(has_none && self.restore().await?)
            }
            Leftover::Anything => Ok(false),
        }
    }

    pub(super) async fn roll_back(&mut self) -> Result<(), Failure> {
        if self.needs_rollback {
            self.needs_rollback = false;
            self.batch(ROLLBACK).await?;
        }
        Ok(())
    }

    /// What Microsoft's drivers ask for by a bit in the packet header, which tiberius cannot set.
    async fn reset_session(&mut self) -> Result<bool, Failure> {
        if self.reset_refusal.is_some() || !self.session.can_be_checked() {
            return Ok(false);
        }
        self.meter.allow(SLACK_BYTES);
        let resetting = async {
            let reply = Command::new("sp_reset_connection")
                .exec(&mut self.client)
                .await?;
            reply.into_command_result().await
        };
        match tap::during(resetting).await.0 {
            Ok(_) => {}
            Err(tiberius::error::Error::Server(error)) => {
                self.reset_refusal = Some(Failure::Statement(error.into()))
            }
            Err(error) => return Reading::failed(error).outcome.map(|_| false),
        }
        Ok(self.reset_refusal.is_none())
    }
}
