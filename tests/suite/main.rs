//! One binary for all the integration tests, so that they link once. Tests with `live` in their path need an engine,
//! and are ignored unless asked for: see `scripts/test`.

#[path = "../support/mod.rs"]
mod support;

mod auditing;
mod backups;
mod bridge;
mod certificates;
mod commands;
mod comparing_rows;
mod confirming;
mod connection_strings;
mod connections;
mod diagnosis;
mod dialects;
mod docs;
mod entra;
mod env_files;
mod exactness;
mod exploring;
mod exporting;
mod faults;
mod forced_plans;
mod foreign_settings;
mod guard;
mod hints;
mod http;
mod importing;
mod jobs;
#[cfg(target_os = "linux")]
mod kerberos;
mod keyring;
mod live_binding;
mod live_comparing;
mod live_deployments;
mod live_following;
mod live_importing;
mod live_legacy;
mod live_lookups;
mod live_mask_logic;
mod live_masks;
mod live_migrations;
mod live_privacy;
mod live_reading;
mod live_schemas;
mod live_syncing;
mod live_transactions;
mod live_undo;
mod live_writing;
mod logging;
mod logins;
mod memory;
mod migration_rules;
mod migrations;
mod named_queries;
mod network;
mod oauth;
mod overload;
mod own_queries;
mod plans;
mod privacy;
mod protocol;
mod reading;
mod reading_files;
mod reloading;
mod remembering;
#[cfg(unix)]
mod replicas;
mod round_trips;
mod row_counts;
mod schemas;
mod script_rules;
mod scripts;
mod selftest;
mod sessions;
mod settings;
mod setup;
mod showing;
#[cfg(target_os = "linux")]
mod signing_in;
mod silence;
mod soak;
mod sockets;
#[cfg(target_os = "linux")]
mod ssh;
#[cfg(unix)]
mod stopping;
mod structure;
mod supervision;
mod values;
mod warnings;
mod widening;
#[cfg(windows)]
mod windows;
mod write_failures;
mod write_requests;
mod write_rules;
mod writing;
