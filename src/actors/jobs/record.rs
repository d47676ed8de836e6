//! How a job stands.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::actors::cache::{Handle, HandleKey};
use crate::memory::Memory;

/// How long a job can be asked about after it has ended.
pub const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);

/// It holds no value from a database, so a change of rights need not hide it. Replicas share it as JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobRecord {
    pub job: String,
    pub state: JobState,
    pub seconds: u64,
    pub tool: String,
    pub connection: Option<String>,
    pub database: Option<String>,
    pub is_commit: bool,
    /// Whether its commit has left for the server. Another replica may learn of this late.
    pub is_sent: bool,
    /// In milliseconds since 1970, to put jobs in order.
    pub started: i64,
    /// While it runs, its latest progress. Afterwards, why it was cancelled or has no reply.
    pub remark: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum JobState {
    Running,
    Done,
    Failed,
    Cancelled,
    Lost,
}

/// How a job's work ended.
pub struct Ending {
    pub state: JobState,
    pub remark: String,
    pub reply: Option<JobReply>,
}

pub struct JobReply {
    pub key: HandleKey,
    pub handle: Handle,
    /// What its tool was charged is held until the reply is stored.
    pub memory: Memory,
}

impl Ending {
    pub fn cancelled(why: &str) -> Self {
        Self {
            state: JobState::Cancelled,
            remark: why.to_owned(),
            reply: None,
        }
    }
}

impl JobRecord {
    pub fn is_running(&self) -> bool {
        self.state == JobState::Running
    }

    /// Whether it has stopped without learning if its write was applied.
    pub fn is_in_doubt(&self) -> bool {
        match self.state {
            JobState::Cancelled => self.is_sent,
            JobState::Lost => self.is_commit,
            _ => false,
        }
    }
}
