//! What sessions have waited for, without the waits of idle background tasks.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::{Check, CheckRun};
use super::finding::Observation;
use super::finding::Severity::{Info, Warning};
use crate::catalog::{Grant, Query, impl_row, sql_file};
use crate::error::Result;
use crate::json::rounded;

/// Waits that matter at any share: the server had run out of threads or memory.
const STARVATION: [&str; 3] = [
    "THREADPOOL",
    "RESOURCE_SEMAPHORE",
    "RESOURCE_SEMAPHORE_QUERY_COMPILE",
];
const SMALLEST_SHARE: f64 = 0.01;
pub(super) const LARGE_SHARE: f64 = 0.25;
const NOTABLE_MS: f64 = 60_000.0;

/// The waits of idle tasks. Here and in `MEANINGS`, a trailing `*` stands for any ending.
const BENIGN: &str = "AZURE_IMDS_VERSIONS BROKER_* CHECKPOINT_QUEUE CHKPT CLR_AUTO_EVENT \
    CLR_MANUAL_EVENT CLR_SEMAPHORE CXCONSUMER DBMIRROR_DBM_EVENT DBMIRROR_EVENTS_QUEUE \
    DBMIRROR_WORKER_QUEUE DBMIRRORING_CMD DIRTY_PAGE_POLL DISPATCHER_QUEUE_SEMAPHORE EXECSYNC \
    FSAGENT FT_IFTS_SCHEDULER_IDLE_WAIT FT_IFTSHC_MUTEX HADR_CLUSAPI_CALL HADR_FABRIC_CALLBACK \
    HADR_FILESTREAM_IOMGR_IOCOMPLETION HADR_LOGCAPTURE_WAIT HADR_NOTIFICATION_DEQUEUE \
    HADR_TIMER_TASK HADR_WORK_QUEUE KSOURCE_WAKEUP LAZYWRITER_SLEEP LOGMGR_QUEUE \
    MEMORY_ALLOCATION_EXT ONDEMAND_TASK_QUEUE PARALLEL_REDO_* PREEMPTIVE_HADR_LEASE_MECHANISM \
    PREEMPTIVE_OS_FLUSHFILEBUFFERS PREEMPTIVE_SP_SERVER_DIAGNOSTICS PREEMPTIVE_XE_* \
    PVS_PREALLOCATE PWAIT_ALL_COMPONENTS_INITIALIZED PWAIT_DIRECTLOGCONSUMER_GETNEXT \
    PWAIT_EXTENSIBILITY_CLEANUP_TASK QDS_ASYNC_QUEUE \
    QDS_CLEANUP_STALE_QUERIES_TASK_MAIN_LOOP_SLEEP QDS_PERSIST_TASK_MAIN_LOOP_SLEEP \
    QDS_SHUTDOWN_QUEUE REDO_THREAD_PENDING_WORK REQUEST_FOR_DEADLOCK_SEARCH \
    RESOURCE_GOVERNOR_IDLE RESOURCE_QUEUE SERVER_IDLE_CHECK SLEEP_* SNI_HTTP_ACCEPT \
    SOS_WORK_DISPATCHER SP_SERVER_DIAGNOSTICS_SLEEP SQLTRACE_BUFFER_FLUSH \
    SQLTRACE_INCREMENTAL_FLUSH_SLEEP SQLTRACE_WAIT_ENTRIES STARTUP_DEPENDENCY_MANAGER \
    UCS_SESSION_REGISTRATION VDI_CLIENT_OTHER WAIT_FOR_RESULTS WAIT_XTP_* WAITFOR \
    WAITFOR_TASKSHUTDOWN XE_DISPATCHER_JOIN XE_DISPATCHER_WAIT XE_LIVE_TARGET_TVF XE_TIMER_EVENT \
    POPULATE_LOCK_ORDINALS SOS_WORKER_MIGRATION TRACEWRITE XE_BUFFERMGR_ALLPROCESSED_EVENT";

/// Each meaning completes the sentence "The waiting was for …".
const MEANINGS: [(&str, &str); 20] = [
    (
        "PAGEIOLATCH_*",
        "reading pages from disk. Look for large scans (topic top_queries, by reads), too little \
         memory or slow storage",
    ),
    (
        "LCK_*",
        "locks that other sessions hold. Topic activity shows who; shorter transactions or \
         READ_COMMITTED_SNAPSHOT help",
    ),
    (
        "CXPACKET CXSYNC_*",
        "the threads of parallel queries to meet. Tune the largest queries; review MAXDOP and the \
         cost threshold",
    ),
    (
        "SOS_SCHEDULER_YIELD",
        "a turn on a CPU. See topic top_queries, by total_cpu",
    ),
    (
        "WRITELOG LOGBUFFER",
        "the log to reach the disk. Look for many tiny transactions, or slow log storage",
    ),
    (
        "ASYNC_NETWORK_IO",
        "clients to take their rows. The application fetches too much, or reads it slowly",
    ),
    (
        "PAGELATCH_*",
        "a busy page in memory, often in tempdb or at the end of an index on a rising key",
    ),
    (
        "RESOURCE_SEMAPHORE",
        "memory to run in. Some queries reserve far too much: see their plans",
    ),
    (
        "RESOURCE_SEMAPHORE_QUERY_COMPILE",
        "memory to compile in. Parameterize queries, so that plans are reused",
    ),
    (
        "THREADPOOL",
        "a free worker thread, which usually follows long blocking or too much parallelism",
    ),
    (
        "HADR_SYNC_COMMIT DBMIRROR_SEND",
        "a synchronous replica to confirm commits. Check its network and its log disk",
    ),
    (
        "LOG_RATE_GOVERNOR POOL_LOG_RATE_GOVERNOR INSTANCE_LOG_RATE_GOVERNOR \
         HADR_THROTTLE_LOG_RATE_*",
        "the service tier's limit on log writes. Write less, or scale up",
    ),
    (
        "IO_COMPLETION ASYNC_IO_COMPLETION WRITE_COMPLETION",
        "disk work other than data pages, such as spills, backups and file growth",
    ),
    ("BACKUP*", "backups to be read and written"),
    (
        "LATCH_*",
        "an internal structure, most often in large parallel scans. sys.dm_os_latch_stats says \
         which",
    ),
    ("OLEDB", "linked servers, DBCC or monitoring queries"),
    (
        "CMEMTHREAD",
        "a shared memory object, often because many ad hoc queries are compiled",
    ),
    (
        "HTBUILD HTREPARTITION HTDELETE HTMEMO HTREINIT BPSORT",
        "the threads of a batch-mode hash or sort to meet",
    ),
    (
        "WAIT_ON_SYNC_STATISTICS_REFRESH",
        "statistics to be updated before a query compiles. AUTO_UPDATE_STATISTICS_ASYNC avoids it",
    ),
    (
        "PREEMPTIVE_*",
        "a call to the operating system or other outside code",
    ),
];

pub(super) const WAITS: Query<Wait> = Query::new("waits", |server, _| {
    // Azure SQL Database keeps the same columns for each database.
    let view = if server.is_azure_database() {
        "dm_db_wait_stats"
    } else {
        "dm_os_wait_stats"
    };
    format!(sql_file!(diagnosis, "waits"), view = view)
});

pub const CHECK: Check = Check {
    name: "waits",
    grants: &[Grant::ServerState],
    queries: &[WAITS.sql],
    evaluate,
};

#[derive(Deserialize)]
pub(super) struct Wait {
    pub wait_type: String,
    pub waits: f64,
    pub wait_ms: f64,
    signal_ms: f64,
}

impl_row!(Wait, about nothing);

#[derive(Serialize)]
struct Evidence {
    wait_type: String,
    seconds: Value,
    waits: Value,
    avg_ms: Value,
    waiting_for_cpu_percent: Value,
}

impl Wait {
    pub fn is_starvation(&self) -> bool {
        STARVATION.contains(&self.wait_type.as_str())
    }
}

pub(super) fn is_idle(wait: &str) -> bool {
    is_among(BENIGN, wait)
}

fn is_among(patterns: &str, wait: &str) -> bool {
    patterns
        .split_whitespace()
        .any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => wait.starts_with(start),
            None => wait == pattern,
        })
}

pub(super) fn meaning_of(wait: &str) -> &'static str {
    match MEANINGS
        .iter()
        .find(|(patterns, _)| is_among(patterns, wait))
    {
        Some((_, meaning)) => meaning,
        None => "something uncommon. Microsoft's reference for sys.dm_os_wait_stats describes it",
    }
}

fn evaluate(run: &mut CheckRun) -> Result<()> {
    let mut rows = run.rows(&WAITS)?;
    rows.retain(|row| !is_idle(&row.wait_type));
    let total: f64 = rows.iter().map(|row| row.wait_ms).sum();
    for row in rows {
        let share = row.wait_ms / total;
        let is_notable = row.wait_ms >= NOTABLE_MS;
        let is_starvation = is_notable && row.is_starvation();
        if share < SMALLEST_SHARE && !is_starvation {
            continue;
        }
        let is_serious = is_starvation || (is_notable && share >= LARGE_SHARE);
        let finding = format!(
            "{:.0}% of all waiting since the last restart was for {}.",
            100.0 * share,
            meaning_of(&row.wait_type)
        );
        run.add(Observation {
            severity: if is_serious { Warning } else { Info },
            weight: share,
            finding,
            evidence: Evidence {
                wait_type: row.wait_type,
                seconds: rounded(row.wait_ms / 1e3, 1),
                waits: rounded(row.waits, 0),
                avg_ms: rounded(row.wait_ms / row.waits, 2),
                waiting_for_cpu_percent: rounded(100.0 * row.signal_ms / row.wait_ms, 0),
            },
            fix: None,
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    #[test]
    fn idle_waits_do_not_count_and_starvation_always_does() {
        let row = |name, ms: f64| {
            json!({
                "wait_type": name,
                "waits": 1_000.0,
                "wait_ms": ms,
                "signal_ms": ms / 10.0,
            })
        };
        let rows = json!([
            row("SLEEP_TASK", 9e12),
            row("LCK_M_S", 2e7),
            row("PAGEIOLATCH_SH", 8e7),
            row("THREADPOOL", 7e4),
            row("WRITELOG", 9e4)
        ]);
        assert_lines(
            &evaluated(CHECK, json!([rows])),
            &[
                "Warning: 80%…reading pages from disk…\"seconds\":80000",
                "Warning…worker thread",
                "Info: 20%…locks",
            ],
        );
    }
}
