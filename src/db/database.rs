//! One call's access to one database, under one deadline: waiting for a socket, running a request,
//! and trying a read again.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OnceCell, OwnedSemaphorePermit};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::error::DatabaseError;
use super::lookups::Lookups;
use super::query_list::QueryList;
use super::silence::{self, ANSWER_TIME, Watch};
use crate::actors::{
    Admission, Connection, CopyKey, Delays, Lease, NoSocket, Patience, PoolKey, Progress, Purpose,
    Route, RouteError, Subject, Wait,
};
use crate::config::{MAX_TIMEOUT_SECONDS, Policy};
use crate::driver::{
    Failure, ReadRequest, Receipt, Recovery, Remarks, RoundTrip, Server, Sink, Socket,
    WriteRequest, Written,
};
use crate::guard::Part;
use crate::identity::Caller;

/// A query that loses its link this often may itself be the cause.
const MAX_LOST_LINKS: usize = 3;

#[derive(Clone)]
pub struct Database {
    pub admission: Arc<Admission>,
    pub connection: Arc<Connection>,
    pub started: Instant,
    caller: Caller,
    key: PoolKey,
    deadline: Instant,
    has_own_timeout: bool,
    patience: Patience,
    progress: Progress,
    server: Arc<OnceCell<Arc<Server>>>,
    pub(super) list: Arc<QueryList>,
    /// Without these, no query may look up a masked value.
    pub(super) lookups: Option<Arc<Lookups>>,
}

impl Database {
    pub fn new(admission: Arc<Admission>, route: Route) -> Self {
        let Route {
            connection,
            caller,
            key,
        } = route;
        // Only a command's flag can ask for so long.
        let is_long = connection.settings.policy.request_timeout.as_secs() > MAX_TIMEOUT_SECONDS;
        Self {
            deadline: admission.deadline_under(&connection.settings.policy),
            started: admission.started,
            connection,
            caller,
            key,
            has_own_timeout: admission.timeout.is_some() || is_long,
            admission,
            patience: Patience::WaitsOutOutages,
            progress: Progress::default(),
            server: Arc::default(),
            list: Arc::default(),
            lookups: None,
        }
    }

    pub fn with_lookups(self, lookups: Option<Lookups>) -> Self {
        Self {
            lookups: lookups.map(Arc::new),
            ..self
        }
    }

    /// In place of the connection's own.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self {
            deadline: self.started + timeout,
            has_own_timeout: true,
            ..self
        }
    }

    pub fn with_progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// Reports the first sign of an outage, and does not wait it out.
    pub fn impatient(self) -> Self {
        Self {
            patience: Patience::StopsAtFirstFailure,
            ..self
        }
    }

    /// The same, with `time` for its work. A slow network adds to that, but leaves the call time to end.
    pub fn within(&self, time: Duration) -> Self {
        let left = self.time_left();
        let stretched = self.round_trip().stretch(time, 1).min(left.mul_f32(0.9));
        let now = Instant::now();
        self.between(now, now + stretched.max(time).min(left))
    }

    pub(super) fn between(&self, started: Instant, deadline: Instant) -> Self {
        Self {
            started,
            deadline,
            ..self.clone()
        }
    }

    /// The same, for a query that may be slow, and so should not share a request with others.
    pub fn apart(&self) -> Self {
        Self {
            list: Arc::default(),
            ..self.clone()
        }
    }

    /// Another database of the same connection, under the same deadline.
    pub fn sibling(&self, name: &str) -> Result<Self, RouteError> {
        Ok(Self {
            key: self.connection.route(self.caller(), Some(name))?.key,
            server: Arc::default(),
            list: Arc::default(),
            ..self.clone()
        })
    }

    /// The same, under the privacy rules of `other` too. Otherwise a comparison would show on one side what the other hides.
    pub fn also_under(&self, other: &Self) -> Self {
        let (own, added) = (&self.policy().privacy, &other.policy().privacy);
        if !added.has_rules() || own == added {
            return self.clone();
        }
        let mut settings = (*self.connection.settings).clone();
        settings.policy.privacy = own.under(added);
        Self {
            connection: self.connection.under(&settings),
            list: Arc::default(),
            lookups: None,
            ..self.clone()
        }
    }

    /// The database that a `USE` picks for a part of a script.
    pub fn for_part(&self, part: &Part) -> Result<Self, RouteError> {
        match part.database() {
            Some(name) => self.sibling(name),
            None => Ok(self.clone()),
        }
    }

    pub fn has_own_timeout(&self) -> bool {
        self.has_own_timeout
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    pub fn round_trip(&self) -> RoundTrip {
        self.connection.status().round_trip
    }

    pub fn policy(&self) -> &Policy {
        &self.connection.settings.policy
    }

    pub fn connection_name(&self) -> &str {
        &self.connection.settings.name
    }

    pub fn key(&self) -> &PoolKey {
        &self.key
    }

    /// Where the cache keeps a copy of `subject` for this caller and database.
    pub fn copy_key(&self, subject: Subject) -> CopyKey {
        self.connection.copy_key(&self.caller, &self.key, subject)
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// As asked for; or for the login's default, as the server reported it, if it has yet.
    pub fn name(&self) -> Option<Arc<str>> {
        self.key
            .database
            .clone()
            .or_else(|| self.connection.status().default_database)
    }

    pub fn timed_out(&self) -> Failure {
        Failure::TimedOut {
            seconds: (self.deadline - self.started).as_secs_f64().round() as u64,
        }
    }

    pub async fn server(&self) -> Result<Arc<Server>, DatabaseError> {
        let of_any_socket = async || {
            let mut lease = self.ask_pool(Instant::now()).await?;
            Ok(lease.socket().server.clone())
        };
        self.server.get_or_try_init(of_any_socket).await.cloned()
    }

    /// Runs a read, and again if the link breaks or the server asks for that.
    pub(super) async fn read_until_answered(
        &self,
        request: &ReadRequest,
        sink: &mut impl Sink,
    ) -> Result<Remarks, DatabaseError> {
        let mut delays = None;
        let mut lost_links = 0;
        loop {
            let (mut lease, receipt) = self.borrow(Some(request)).await?;
            let mut watch = self.watch(lease.socket());
            watch.receipt = receipt;
            // A network that drops the probes themselves would otherwise fail every slow query.
            watch.probes = lost_links == 0;
            let failure = match self.read_once(lease, watch, request, sink).await {
                Ok(remarks) => return Ok(remarks),
                Err(failure) => failure,
            };
            match failure.recovery() {
                Recovery::NewLink if lost_links < MAX_LOST_LINKS => {
                    lost_links += 1;
                    self.progress.report_retry(&failure);
                }
                Recovery::Wait => {
                    let delay = delays.get_or_insert_with(Delays::for_outage).advance();
                    if delay >= self.time_left() {
                        return Err(failure.into());
                    }
                    self.progress.report_retry(&failure);
                    sleep(delay).await;
                }
                _ => return Err(failure.into()),
            }
            sink.restart().await;
        }
    }

    /// A socket that has just answered, so that a write is not sent down a link that is dead. It holds
    /// the rows that the write reads.
    pub async fn lease_for(&self, write: &WriteRequest) -> Result<Lease, DatabaseError> {
        let permit = self.jobs_permit().await?;
        let mut lease = self.borrow(None).await?.0.holding(permit);
        let watch = self.watch(lease.socket());
        let staged = tokio::select! {
            biased;
            staged = Box::pin(lease.socket().stage(write)) => staged,
            failure = self.give_up(watch) => Err(failure),
        };
        match staged {
            Ok(()) => Ok(lease),
            Err(failure) => {
                end_lease(lease, Some(&failure));
                Err(failure.into())
            }
        }
    }

    /// Sends a write exactly once.
    pub async fn write(&self, mut lease: Lease, request: WriteRequest) -> Written {
        let started = Instant::now();
        let give_up = self.give_up(self.watch(lease.socket()));
        let written = Box::pin(lease.socket().write(request, give_up)).await;
        let outcome = match &written.failure {
            Some(failure) => Err(failure),
            None => Ok(&written.output.remarks),
        };
        self.end_request(lease, started, outcome);
        // Only the end of its reply says whether a write applied, so it is never stopped for memory.
        let mut charge = self.admission.memory.charge();
        charge.set(written.bytes());
        self.admission.memory.keep(charge);
        written
    }

    async fn read_once(
        &self,
        mut lease: Lease,
        watch: Watch<'_>,
        request: &ReadRequest,
        sink: &mut impl Sink,
    ) -> Result<Remarks, Failure> {
        let started = Instant::now();
        // The driver's future is large, and every caller's would otherwise hold it.
        let reading = Box::pin(lease.socket().read(request, watch.receipt, sink));
        let outcome = tokio::select! {
            biased;
            outcome = reading => outcome,
            failure = self.give_up(watch) => Err(failure),
        };
        self.end_request(lease, started, outcome.as_ref());
        outcome
    }

    fn watch(&self, socket: &Socket) -> Watch<'_> {
        Watch::new(&self.connection, &self.key, self.deadline, socket)
    }

    /// Ends when a request is no longer worth waiting for, with the reason.
    async fn give_up(&self, watch: Watch<'_>) -> Failure {
        // A reply that never pauses uses up each of the task's turns, and tokio would then never look at a timer.
        unconstrained(async {
            tokio::select! {
                () = sleep_until(self.deadline) => self.timed_out(),
                failure = watch.until_lost() => failure,
            }
        })
        .await
    }

    fn end_request(&self, lease: Lease, started: Instant, outcome: Result<&Remarks, &Failure>) {
        let failure = outcome.err();
        tracing::info!(
            connection = self.connection_name(),
            database = self.name().as_deref(),
            duration_ms = started.elapsed().as_micros() as f64 / 1e3,
            rows = outcome.ok().map(|remarks| remarks.rows),
            failure = failure.map(<&str>::from),
            number = failure
                .and_then(Failure::server_error)
                .map(|error| error.number),
            "query"
        );
        end_lease(lease, failure);
    }

    /// Waits for a socket that `read` can be sent on. With no read, its link is proven.
    async fn borrow(&self, read: Option<&ReadRequest>) -> Result<(Lease, Receipt), DatabaseError> {
        let since = Instant::now();
        loop {
            let mut lease = self.ask_pool(since).await?;
            let _ = self.server.set(lease.socket().server.clone());
            if let Some(receipt) = silence::without_ping(&mut lease, read, self.started) {
                return Ok((lease, receipt));
            }
            let ping_time = self.round_trip().stretch(ANSWER_TIME, 1);
            let time = ping_time.min(self.time_left());
            match timeout(time, Box::pin(lease.socket().ping())).await {
                Ok(true) => return Ok((lease, Receipt::NotWanted)),
                // The call's time ran out first, which says little about the link.
                Err(_) if time < ping_time => return Err(self.timed_out().into()),
                _ => lease.report_link_lost(),
            }
        }
    }

    /// Jobs together hold at most half of a pool for their callers' own SQL. A read of the catalog needs no permit,
    /// since it is short, and other calls may be waiting for its answer.
    pub(super) async fn jobs_permit(&self) -> Result<Option<OwnedSemaphorePermit>, DatabaseError> {
        if !self.admission.is_job {
            return Ok(None);
        }
        if self.policy().pool_max < 2 {
            let connection = self.connection_name().to_owned();
            return Err(DatabaseError::NoSocketForJobs { connection });
        }
        let share = self.connection.jobs_sockets.clone();
        if let Ok(permit) = share.clone().try_acquire_owned() {
            return Ok(Some(permit));
        }
        self.progress
            .report("It waits for another job's socket.".to_owned());
        let _wait = self.admission.memory.waiting_for_another();
        let permit = timeout_at(self.deadline, share.acquire_owned()).await;
        self.progress.report("It has a socket.".to_owned());
        Ok(permit.map_err(|_| self.timed_out())?.ok())
    }

    async fn ask_pool(&self, since: Instant) -> Result<Lease, DatabaseError> {
        if self.time_left().is_zero() {
            return Err(self.timed_out().into());
        }
        let wait = Wait {
            since,
            deadline: self.deadline,
            patience: self.patience,
            purpose: Purpose::Work,
            progress: self.progress.clone(),
        };
        let answer = self.connection.borrow(&self.key, wait).await;
        answer.map_err(|cause| {
            let connection = self.connection_name().to_owned();
            let most = self.policy().pool_max;
            match cause {
                NoSocket::Overload => DatabaseError::Overload { connection, most },
                NoSocket::LoggingIn(latest_failure) => DatabaseError::LoggingIn {
                    connection,
                    latest_failure,
                },
                NoSocket::Outage(cause) => DatabaseError::Outage { connection, cause },
                NoSocket::Failed(failure) => failure.into(),
            }
        })
    }
}

fn end_lease(lease: Lease, failure: Option<&Failure>) {
    if failure.is_some_and(|failure| failure.recovery() == Recovery::NewLink) {
        lease.report_link_lost();
    }
}
