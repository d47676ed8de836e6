//! Jobs as the other replicas see them. Each has up to three handles in the shared store:
//!
//! - its record, which is written when it starts and when it ends;
//! - a pulse, which its replica renews while it runs, and whose absence shows that the replica is gone;
//! - a request to cancel it, which any replica may leave, and which its own looks for at each pulse.

use std::collections::HashMap;
use std::time::Duration;

use super::record::{JobRecord, JobState, KEPT_FOR};
use crate::actors::cache::{Cache, Handle, HandleKey, HandleKind, StoreError};
use crate::config::LONGEST_WORK_SECONDS;
use crate::identity::Caller;
use crate::json;

pub const PULSE_EVERY: Duration = Duration::from_secs(1);
const PULSE_LIFETIME: Duration = Duration::from_secs(15);
const RECORD: &str = "record";
const PULSE: &str = "pulse";
const CANCEL: &str = "cancel";

/// One caller's jobs in the shared store.
pub struct Shared<'a> {
    pub cache: &'a Cache,
    pub owner: &'a Caller,
}

impl Shared<'_> {
    pub async fn publish(&self, record: &JobRecord) -> Result<(), StoreError> {
        let mut lifetime = KEPT_FOR;
        if record.is_running() {
            self.beat(record).await;
            lifetime = Duration::from_secs(LONGEST_WORK_SECONDS);
        }
        let text = json::encode(record);
        self.put(&record.job, RECORD, text, lifetime).await
    }

    pub async fn beat(&self, record: &JobRecord) {
        let _ = self
            .put(&record.job, PULSE, json::encode(record), PULSE_LIFETIME)
            .await;
    }

    pub async fn ask_to_cancel(&self, job: &str) -> Result<(), StoreError> {
        self.put(job, CANCEL, "yes".to_owned(), KEPT_FOR).await
    }

    pub async fn is_asked_to_cancel(&self, job: &str) -> bool {
        let request = self.cache.get(&self.key(job, CANCEL), CANCEL).await;
        matches!(request, Ok(Some(_)))
    }

    pub async fn find(&self, job: &str) -> Result<Option<JobRecord>, StoreError> {
        // In this order, a job that ends between the two is not taken for lost.
        let pulse = self.record(job, PULSE).await?;
        let record = self.record(job, RECORD).await?;
        Ok(match (record, pulse) {
            (Some(record), _) if !record.is_running() => Some(record),
            (_, Some(pulse)) => Some(pulse),
            (record, None) => record.map(|record| JobRecord {
                state: JobState::Lost,
                remark: "The replica that ran it has gone silent.".to_owned(),
                ..record
            }),
        })
    }

    pub async fn list(&self) -> Result<Vec<JobRecord>, StoreError> {
        let texts = self.cache.list(self.owner, HandleKind::Job, RECORD).await?;
        let mut records = Vec::new();
        for record in texts.iter().filter_map(|text| decode(text)) {
            if record.is_running() {
                records.extend(self.find(&record.job).await?);
            } else {
                records.push(record);
            }
        }
        Ok(records)
    }

    async fn record(&self, job: &str, part: &str) -> Result<Option<JobRecord>, StoreError> {
        let text = self.cache.get(&self.key(job, part), part).await?;
        Ok(text.as_deref().and_then(decode))
    }

    async fn put(
        &self,
        job: &str,
        part: &str,
        text: String,
        lifetime: Duration,
    ) -> Result<(), StoreError> {
        let parts = HashMap::from([(part.to_owned(), text)]);
        self.cache
            .put(&self.key(job, part), Handle { parts, lifetime })
            .await
    }

    fn key(&self, job: &str, part: &str) -> HandleKey {
        HandleKey::of(self.owner, HandleKind::Job, &format!("{job}-{part}"))
    }
}

fn decode(text: &str) -> Option<JobRecord> {
    serde_json::from_str(text).ok()
}
