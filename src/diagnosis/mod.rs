//! Checks on a database and its server. The SQL only fetches rows. They are evaluated here, so that
//! each check can be tested without a server.

mod activity;
mod backup_work;
mod backups;
mod check;
mod deadlock_graph;
mod deadlock_period;
mod deadlocks;
mod disks;
mod duplicate_indexes;
mod fetcher;
mod finding;
mod indexed_tables;
mod indexes;
mod jobs;
mod maintenance;
mod missing_indexes;
mod now;
mod one_query;
mod options;
mod plan_choices;
mod queries;
mod query_store;
mod regressions;
mod replicas;
mod report;
mod restore;
mod restore_chain;
#[cfg(test)]
mod safe_together;
mod storage;
#[cfg(test)]
mod testing;
mod topics;
mod waits;
mod window;

pub use self::backup_work::{BackupWork, FILE_VARIABLE};
pub use self::check::Options;
pub use self::deadlocks::of_xml as of_deadlock_graph;
pub use self::finding::{Finding, Severity};
pub use self::plan_choices::PlanChoice;
pub use self::report::Report;
pub use self::restore::moment_of;
pub use self::topics::{ORDERS, TOPICS, own_queries, run, usual_days};
pub use self::window::Period;
