//! Fetches the rows of one topic's checks in few waits, and so that a slow check costs only itself.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OnceCell, Semaphore};

use super::check::{Check, Options};
use crate::catalog::{Answers, Request, Source, Sql};
use crate::error::{Code, Result};

pub const CHECK_TIME: Duration = Duration::from_secs(10);
const CHECKS_AT_ONCE: usize = 2;
/// How long the checks that share a request get, before each is given one of its own.
const SHARED_TIME: Duration = Duration::from_secs(3);

pub(super) struct Fetcher<'a, S> {
    source: S,
    options: Options<'a>,
    shared: Option<Shared<S>>,
    /// For the checks that have a request of their own.
    slots: Semaphore,
    time_each: Duration,
}

/// The request in which the quick checks are tried first. A query that several need is in it once.
struct Shared<S> {
    source: S,
    request: Request<'static>,
    answers: OnceCell<Result<Arc<Answers>>>,
}

impl<'a, S: Source> Fetcher<'a, S> {
    /// `time` is for all of the topic's checks together, of which only some may be `runnable`.
    pub fn new(
        source: &S,
        options: Options<'a>,
        checks: usize,
        runnable: &[&Check],
        time: Duration,
    ) -> Self {
        let shared = (checks > 1).then(|| Shared {
            source: source.within(SHARED_TIME.min(time / 3)),
            request: options.request(&quick_queries(runnable)),
            answers: OnceCell::new(),
        });
        Self {
            source: source.within(time),
            options,
            shared,
            slots: Semaphore::new(CHECKS_AT_ONCE),
            time_each: CHECK_TIME.max(time / checks.min(3) as u32),
        }
    }

    pub async fn fetch(&self, check: &Check) -> Result<Arc<Answers>> {
        if let Some(shared) = &self.shared
            && !check.is_costly()
        {
            match shared.answers_for(check).await {
                // Its time may also have run out while it waited for a socket.
                Err(error)
                    if error.is_deadline()
                        || matches!(error.code, Code::Busy | Code::Unavailable) => {}
                outcome => return outcome,
            }
        }
        let _slot = self.slots.acquire().await;
        let alone = self.source.apart().within(self.time_each);
        let request = self.options.request(check.queries);
        Ok(Arc::new(request.send_as_batch(&alone).await?))
    }
}

impl<S: Source> Shared<S> {
    async fn answers_for(&self, check: &Check) -> Result<Arc<Answers>> {
        let send = || async {
            Ok(Arc::new(
                self.request.send_keeping_errors(&self.source).await?,
            ))
        };
        let answers = self.answers.get_or_init(send).await.clone()?;
        match check.queries.iter().find_map(|sql| answers.error_of(sql)) {
            Some(error) => Err(error.clone()),
            None => Ok(answers),
        }
    }
}

pub(super) fn quick_queries(checks: &[&Check]) -> Vec<Sql> {
    let mut queries: Vec<Sql> = Vec::new();
    for check in checks.iter().filter(|check| !check.is_costly()) {
        for sql in check.queries {
            if queries.iter().all(|listed| listed.name != sql.name) {
                queries.push(*sql);
            }
        }
    }
    queries
}
