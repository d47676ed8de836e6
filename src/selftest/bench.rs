//! What the checks work with: the pool, for what is only read, and sockets of their own for all else.

use std::sync::{Arc, Mutex};

use super::verdict::Flaw;
use crate::call::{Call, Service};
use crate::catalog::Grants;
use crate::db::Database;
use crate::db::rows::limits;
use crate::driver::{
    Collector, Credentials, Limits, Output, ReadRequest, Receipt, Server, Socket, Value,
};
use crate::error::{Error, Result};
use crate::guard::{Part, Read};
use crate::sync::locked;

const MOST_ROWS: usize = 1_000;

pub(super) struct Bench {
    pub call: Call,
    pub database: Database,
    pub server: Arc<Server>,
    pub grants: Grants,
    credentials: Credentials,
    spare: Mutex<Option<Socket>>,
}

impl Bench {
    pub async fn new(service: &Arc<Service>, database: Database) -> Result<Self> {
        Ok(Self {
            server: database.server().await?,
            grants: Grants::load(&database).await?,
            call: service.local_call(database.clone()),
            database,
            credentials: Credentials::default(),
            spare: Mutex::default(),
        })
    }

    /// Saves the next check a login. Nothing may be left on its session.
    pub fn keep(&self, socket: Socket) {
        *locked(&self.spare) = Some(socket);
    }

    /// A session for one check. Whatever the check makes on it ends when it is dropped.
    pub async fn socket(&self) -> Result<Socket, Flaw> {
        if let Some(socket) = locked(&self.spare).take() {
            return Ok(socket);
        }
        let settings = &self.database.connection.settings;
        let proof = self
            .credentials
            .prove(settings, self.database.caller())
            .await?;
        let name = self.database.key().database.as_deref();
        let round_trip = self.database.round_trip();
        Ok(Box::pin(Socket::open(settings, name, &proof, &round_trip)).await?)
    }

    pub fn limits(&self) -> Limits {
        limits(self.database.policy(), MOST_ROWS)
    }

    /// Sends a text as `mssql_query` would.
    pub async fn read(&self, socket: &mut Socket, sql: &str) -> Result<Output, Flaw> {
        self.send(socket, sql, |part, limits| {
            ReadRequest::rows(part, &[], limits)
        })
        .await
    }

    pub async fn send(
        &self,
        socket: &mut Socket,
        sql: &str,
        request: impl Fn(&Part, Limits) -> ReadRequest,
    ) -> Result<Output, Flaw> {
        let read = Read::check_own(sql).map_err(Error::from)?;
        let request = request(&read.parts()[0], self.limits());
        let mut collector = Collector::new(self.limits());
        let remarks = Box::pin(socket.read(&request, Receipt::NotWanted, &mut collector)).await?;
        Ok(collector.finish(remarks))
    }
}

/// The first row of the last result set, as text. A NULL is empty.
pub(super) fn texts(output: &Output) -> Vec<String> {
    let row = output.sets.last().and_then(|set| set.rows.first());
    let text = |value: &Value| value.to_text().unwrap_or_default().into_owned();
    row.into_iter().flatten().map(text).collect()
}
