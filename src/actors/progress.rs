//! Word of a call's progress, for whoever waits for it.

use std::sync::Arc;

use crate::driver::Failure;

#[derive(Clone, Default)]
pub struct Progress(Option<Arc<dyn Fn(String) + Send + Sync>>);

impl Progress {
    pub fn new(report: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(report)))
    }

    pub fn report(&self, message: String) {
        if let Some(report) = &self.0 {
            report(message);
        }
    }

    pub fn report_retry(&self, cause: &Failure) {
        self.report(format!("{cause} Trying again."));
    }
}
