//! `mssql_job`

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use crate::actors::KEPT_FOR;
use crate::call::arguments::{Kind, arguments};
use crate::call::background::{Listed, reply_of};
use crate::call::{Call, Needs, Queueing, Reply, Tool};
use crate::error::{Code, Error, Result};

const DESCRIPTION: &str = "The state of a job that `background` began, and its reply once it has ended. \
    With no `job`, lists them.";
/// Another replica hears of a cancel within a second.
const CANCEL_TIME: Duration = Duration::from_secs(3);

arguments! {
    job: Option<String> = Kind::Text,
    /// Seconds to wait for its end
    wait: Option<u64> = Kind::Wait,
    /// Stop it
    cancel: bool = Kind::Flag,
}

pub fn tool() -> Tool {
    Tool::new("mssql_job", DESCRIPTION, run)
        .needing(Needs::Jobs)
        .queueing(Queueing::Never)
        .with_timeout()
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let (jobs, owner) = (&call.runtime.jobs, &call.client.caller);
    let Some(id) = arguments.job.as_deref().map(str::trim) else {
        if arguments.cancel {
            return Err(Error::invalid(
                "`cancel` needs a `job`.",
                "Leave both out to list the jobs.",
            ));
        }
        let records = jobs.list(owner).await?;
        let listed: Vec<Listed> = records.iter().map(Listed::of).collect();
        return Ok(Reply::new(json!({"jobs": listed})));
    };
    let mut wait = Duration::from_secs(arguments.wait.unwrap_or(0));
    if arguments.cancel {
        jobs.cancel(owner, id).await?;
        wait = wait.max(CANCEL_TIME);
    }
    let until = call.deadline().min(Instant::now() + wait);
    let Some(record) = jobs.wait(owner, id, until).await? else {
        let hours = KEPT_FOR.as_secs() / 3_600;
        return Err(Error::new(
            Code::NotFound,
            "You have no such job.",
            format!(
                "A job is known for {hours} hours after its end, and ends with its server. If it was a write, \
                 read the rows to see whether it applied. Leave out `job` to list them."
            ),
        ));
    };
    reply_of(&call, &record).await
}
