//! One attempt to log in. It runs on a thread of its own, since loading the trust store and the TLS
//! handshake would hold up every other call.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::DropGuard;

use super::Tasks;
use super::pool::{Cooldown, PoolKey};
use crate::config::ConnectionSettings;
use crate::driver::{Credentials, Failure, Fetched, Recovery, RoundTrip, Socket};

/// A handshake that has stalled this long is given up for a new one.
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(15);
/// The round trips of a login that is redirected once.
const TRIPS: u32 = 12;

pub struct Login {
    pub settings: Arc<ConnectionSettings>,
    pub credentials: Arc<Credentials>,
    pub round_trip: RoundTrip,
    pub key: PoolKey,
    pub cooldown: Option<Cooldown>,
}

pub struct LoginOutcome {
    pub socket: Result<Box<Socket>, Failure>,
    /// The fingerprint of the password.
    pub password: Option<u64>,
}

impl Login {
    /// Dropping the guard stops the login, and then nothing is reported.
    pub fn start(
        self,
        tasks: &Tasks,
        report: impl FnOnce(LoginOutcome) + Send + 'static,
    ) -> DropGuard {
        let stop = tasks.stopping.child_token();
        let guard = stop.clone().drop_guard();
        let runtime = tokio::runtime::Handle::current();
        tasks.tracker.spawn_blocking(move || {
            let password = self.settings.login.password_fingerprint();
            let attempt = AssertUnwindSafe(self.run(password)).catch_unwind();
            if let Some(outcome) = runtime.block_on(stop.run_until_cancelled(Box::pin(attempt))) {
                let socket = outcome.unwrap_or(Err(Failure::Bug { what: "The login" }));
                report(LoginOutcome { socket, password });
            }
        });
        guard
    }

    async fn run(&self, password: Option<u64>) -> Result<Box<Socket>, Failure> {
        if let Some(cooldown) = self
            .cooldown
            .as_ref()
            .filter(|cooldown| cooldown.password == password)
        {
            return Err(Failure::CoolingDown {
                refusal: Box::new(cooldown.refusal.clone()),
                seconds: cooldown
                    .until
                    .saturating_duration_since(Instant::now())
                    .as_secs()
                    + 1,
            });
        }
        let opened = self.open().await.map(Box::new);
        opened.map_err(|failure| self.with_password_oddity(failure))
    }

    /// A vault may wait for its user, so it is read before the server's time starts.
    async fn open(&self) -> Result<Socket, Failure> {
        let login = &self.settings.login;
        let Some(fetched) = self.credentials.fetched_password(login).await? else {
            return self.open_in_time().await;
        };
        let outcome = self.open_with(&fetched).await;
        if fetched.is_reused
            && self.refuses_password(&outcome)
            && let Some(fresh) = self.credentials.fetched_password(login).await?
        {
            // Sending the same one again would only bring a lock-out nearer.
            if fresh.password != fetched.password {
                return self.open_with(&fresh).await;
            }
            self.credentials.forget_password(&fresh).await;
        }
        outcome
    }

    async fn open_with(&self, fetched: &Fetched) -> Result<Socket, Failure> {
        let outcome = self.open_in_time().await;
        if self.refuses_password(&outcome) {
            self.credentials.forget_password(fetched).await;
        }
        outcome
    }

    fn refuses_password(&self, outcome: &Result<Socket, Failure>) -> bool {
        let refuses = |failure: &Failure| failure.refuses_secret_of(&self.settings.login);
        outcome.as_ref().is_err_and(refuses)
    }

    async fn open_in_time(&self) -> Result<Socket, Failure> {
        tokio::select! {
            biased;
            opened = self.open_with_valid_token() => opened,
            () = self.time_runs_out() => Err(Failure::Silent {
                address: self.settings.address.to_string(),
            }),
        }
    }

    async fn time_runs_out(&self) {
        let started = Instant::now();
        let allowed = SHORTEST_ATTEMPT.max(self.settings.policy.connection_timeout / 2);
        sleep_until(started + allowed).await;
        // By now this login has measured the round trip, if the server answers at all.
        sleep_until(started + self.round_trip.stretch(allowed, TRIPS)).await;
    }

    /// A token from an earlier login that is now refused is replaced, once.
    async fn open_with_valid_token(&self) -> Result<Socket, Failure> {
        loop {
            let mut is_reused = false;
            let opening = async {
                let proof = self
                    .credentials
                    .prove(&self.settings, &self.key.caller)
                    .await?;
                is_reused = proof.is_reused;
                let database = self.key.database.as_deref();
                Socket::open(&self.settings, database, &proof, &self.round_trip).await
            };
            let outcome = opening.await;
            if outcome.as_ref().is_err_and(is_refusal) {
                self.credentials.forget_token(&self.key.caller);
                if is_reused {
                    continue;
                }
            }
            return outcome;
        }
    }

    fn with_password_oddity(&self, failure: Failure) -> Failure {
        match self.settings.login.password_hint() {
            Some(oddity) if is_refusal(&failure) => Failure::OddPassword {
                refusal: Box::new(failure),
                oddity,
            },
            _ => failure,
        }
    }
}

/// A jump host's refusal says nothing about the database login.
fn is_refusal(failure: &Failure) -> bool {
    failure.recovery() == Recovery::Cooldown && !matches!(failure, Failure::Ssh { .. })
}
