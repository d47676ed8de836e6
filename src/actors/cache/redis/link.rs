//! The connection to Redis. Once that has failed, commands fail at once until a ping is answered, so
//! only the calls that meet the outage first wait for it.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, Pipeline, RedisError, RedisResult, pipe,
};
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};

use crate::actors::cache::handle::{Result, StoreError};
use crate::config::Secret;

/// Of every key. The number is the version of the format.
pub const PREFIX: &str = "mssql-mcp:1";
/// For marks and indexes: longer than any copy or handle lives.
pub const LONGEST_SECONDS: u64 = 8 * 86_400;
pub const IS_CLUSTER: &str = "Redis is a cluster, and a single primary is needed";

const CONNECT_TIME: Duration = Duration::from_secs(1);
const REPLY_TIME: Duration = Duration::from_secs(2);
/// The slowest link that a large handle is given time for.
const BYTES_PER_SECOND: usize = 4 << 20;
const PING_EVERY: Duration = Duration::from_millis(250);

pub struct Link {
    client: Client,
    connection: Mutex<Option<MultiplexedConnection>>,
    /// Why Redis is out of reach, while it is.
    outage: watch::Sender<Option<StoreError>>,
}

/// The errors of Redis that have a remedy of their own.
#[derive(PartialEq)]
enum Refusal {
    ReadOnly,
    Full,
    Cluster,
}

impl Link {
    pub fn new(url: &Secret) -> Self {
        Self {
            client: Client::open(url.reveal()).expect("the settings have checked the URL"),
            connection: Mutex::default(),
            outage: watch::Sender::new(None),
        }
    }

    /// `bytes` is how much may cross the network.
    pub async fn run<T: FromRedisValue>(&self, commands: &Pipeline, bytes: usize) -> Result<T> {
        let outage = self.outage.borrow().clone();
        if let Some(error) = outage {
            return Err(error);
        }
        match self.send_in_time(commands, bytes).await {
            Ok(answer) => answer.map_err(refused),
            Err(cause) => {
                tracing::warn!(cause, "the shared store failed");
                let error = StoreError::Unavailable { cause };
                self.outage.send_replace(Some(error.clone()));
                Err(error)
            }
        }
    }

    pub async fn until_reachable(&self) {
        let _ = self.outage.subscribe().wait_for(Option::is_none).await;
    }

    /// Runs for as long as the store lives.
    pub async fn end_outages(self: Arc<Self>) {
        loop {
            let _ = self.outage.subscribe().wait_for(Option::is_some).await;
            while self
                .send_in_time::<()>(pipe().cmd("PING"), 0)
                .await
                .is_err()
            {
                sleep(PING_EVERY).await;
            }
            self.outage.send_replace(None);
        }
    }

    /// Gives Redis's answer, which may be a refusal, or else why there was none.
    async fn send_in_time<T: FromRedisValue>(
        &self,
        commands: &Pipeline,
        bytes: usize,
    ) -> std::result::Result<RedisResult<T>, String> {
        let time = REPLY_TIME + Duration::from_secs((bytes / BYTES_PER_SECOND) as u64);
        match timeout(time, Box::pin(self.send(commands))).await {
            Ok(Err(error)) if error.is_io_error() => Err(error.to_string()),
            Ok(answer) => Ok(answer),
            Err(_) => {
                if let Ok(mut connection) = self.connection.try_lock() {
                    *connection = None;
                }
                Err("Redis did not answer".to_owned())
            }
        }
    }

    /// A connection may have died while it was idle, or lead to a primary that has been replaced, so a
    /// new one gets a second try. That is safe even for a `take`, which then finds nothing.
    async fn send<T: FromRedisValue>(&self, commands: &Pipeline) -> RedisResult<T> {
        let needs_new_connection = |error: &RedisError| {
            error.is_unrecoverable_error()
                || error.is_io_error()
                || Refusal::of(error) == Some(Refusal::ReadOnly)
        };
        match commands.query_async(&mut self.connected().await?).await {
            Err(error) if needs_new_connection(&error) => {
                *self.connection.lock().await = None;
                commands.query_async(&mut self.connected().await?).await
            }
            outcome => outcome,
        }
    }

    async fn connected(&self) -> RedisResult<MultiplexedConnection> {
        let mut connection = self.connection.lock().await;
        if let Some(connection) = &*connection {
            return Ok(connection.clone());
        }
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIME))
            .set_response_timeout(None);
        let connecting = self
            .client
            .get_multiplexed_async_connection_with_config(&config);
        Ok(connection.insert(connecting.await?).clone())
    }
}

impl Refusal {
    /// A transaction fails with `EXECABORT`. The cause is in the error of one of its commands.
    fn of(error: &RedisError) -> Option<Self> {
        let errors = error.clone().into_server_errors()?;
        errors.iter().find_map(|(_, error)| match error.code() {
            "READONLY" => Some(Self::ReadOnly),
            "OOM" => Some(Self::Full),
            "MOVED" | "ASK" | "CROSSSLOT" | "CLUSTERDOWN" => Some(Self::Cluster),
            _ => None,
        })
    }
}

fn refused(error: RedisError) -> StoreError {
    tracing::warn!(%error, "the shared store refused a command");
    let cause = match Refusal::of(&error) {
        Some(Refusal::Full) => return StoreError::Full,
        Some(Refusal::ReadOnly) => "Redis is a read-only replica, and its primary is needed",
        Some(Refusal::Cluster) => IS_CLUSTER,
        None => "Redis refused, and the log says why",
    };
    StoreError::Unavailable {
        cause: cause.to_owned(),
    }
}
