//! Which part of a change of settings may take effect without a person.
//!
//! An assistant can edit files, so only what is known to be harmless or narrower is taken from the
//! new settings. Whatever then still differs is widening. Each struct is built here field by field,
//! so a new setting does not compile until it has been given a rule.

use std::fmt::Debug;
use std::sync::Arc;

use super::name_list::common;
use super::role::Role;
use super::team::NamedQuery;
use super::{ConnectionSettings, HttpSettings, Login, Password, Policy, Settings};
use crate::text::{abbreviate, same_name};

const SHOWN_SQL_BYTES: usize = 1_000;

pub struct Change {
    /// The settings that may apply at once.
    pub safe: Settings,
    /// What has to wait, in words for the person who decides. They hold no password.
    pub widening: Vec<String>,
}

/// Collects the words for what is held back.
#[derive(Default)]
struct Judge {
    /// Such as "connection prod: ".
    scope: String,
    widening: Vec<String>,
}

impl Change {
    pub fn between(old: &Settings, new: &Settings) -> Self {
        let mut judge = Judge::default();
        let safe = judge.settings(old, new);
        if safe != *new && judge.widening.is_empty() {
            judge.hold("a change that is not known to be harmless".to_owned());
        }
        Self {
            safe,
            widening: judge.widening,
        }
    }
}

impl Settings {
    /// Puts back what a running process cannot change, and says whether there was any.
    pub fn keep_fixed_parts_of(&mut self, running: &Self) -> bool {
        let asked = self.clone();
        let new_token = asked.http.as_ref().and_then(|http| http.token.clone());
        self.http = running.http.clone().map(|http| HttpSettings {
            // The token can be replaced, but neither added nor removed.
            token: http.token.clone().and(new_token).or(http.token),
            ..http
        });
        self.state = running.state.clone();
        self.audit_log = running.audit_log.clone();
        self.audits_parameters = running.audits_parameters;
        self.log_level = running.log_level;
        self.log_file = running.log_file.clone();
        *self != asked
    }
}

impl Judge {
    fn settings(&mut self, old: &Settings, new: &Settings) -> Settings {
        let connections = self.connections(old, &new.connections);
        let roles = self.roles(&old.roles, &new.roles);
        self.scope.clear();
        let mut safe = Settings {
            connections,
            roles,
            token_role: match old.roles.is_empty() {
                true => new.token_role.clone(),
                false => self.same("the static token's role", &old.token_role, &new.token_role),
            },
            tools: self.both("tools", old.tools.and(&new.tools), &new.tools),
            queries: Vec::new(),
            knowledge: new.knowledge.clone(),
            link: self.shown("the network settings", &old.link, &new.link),
            policy: self.policy(&old.policy, &new.policy),
            locks_connections: !self.lower(
                "adding connections",
                !old.locks_connections,
                !new.locks_connections,
            ),
            asks_before_commit: !self.lower(
                "committing without asking",
                !old.asks_before_commit,
                !new.asks_before_commit,
            ),
            files_folder: match new.files_folder {
                None => None,
                Some(_) => self.shown("files_dir", &old.files_folder, &new.files_folder),
            },
            max_export_bytes: self.lower(
                "max_export_bytes",
                old.max_export_bytes,
                new.max_export_bytes,
            ),
            max_memory: self.lower("max_memory", old.max_memory, new.max_memory),
            job_timeout: self.lower("job_timeout", old.job_timeout, new.job_timeout),
            http: self.same("the HTTP settings", &old.http, &new.http),
            state: self.same("state_url", &old.state, &new.state),
            audit_log: self.shown("audit_log", &old.audit_log, &new.audit_log),
            audits_parameters: self.shown(
                "audit_parameters",
                &old.audits_parameters,
                &new.audits_parameters,
            ),
            audits_reads: !self.lower(
                "reading with no audit",
                !old.audits_reads,
                !new.audits_reads,
            ),
            log_level: self.shown("log_level", &old.log_level, &new.log_level),
            log_file: self.shown("log_file", &old.log_file, &new.log_file),
            reload: old.reload,
            warnings: new.warnings.clone(),
            known_names: new.known_names.clone(),
        };
        safe.queries = self.queries(&old.queries, &new.queries, &safe);
        safe.drop_queries_without_connection();
        safe
    }

    fn connections(
        &mut self,
        old: &Settings,
        new: &[ConnectionSettings],
    ) -> Vec<ConnectionSettings> {
        let mut safe = Vec::new();
        for new in new {
            self.scope = format!("connection {}: ", new.name);
            match old
                .connections
                .iter()
                .find(|old| same_name(&old.name, &new.name))
            {
                Some(old) => safe.extend(self.connection(old, new)),
                None => {
                    self.hold(format!(
                        "it is new, at {}, {}",
                        new.address,
                        login_in_words(&new.login)
                    ));
                    // These say where it goes beyond what every connection has.
                    self.shown("the network settings", &old.link, &new.link);
                    self.policy(&old.policy, &new.policy);
                }
            }
        }
        safe
    }

    fn connection(
        &mut self,
        old: &ConnectionSettings,
        new: &ConnectionSettings,
    ) -> Option<ConnectionSettings> {
        if old.address != new.address {
            self.hold(format!("the server becomes {}", new.address));
        }
        let policy = self.policy(&old.policy, &new.policy);
        if old.login != new.login {
            self.hold(format!("it logs in {}", login_in_words(&new.login)));
        }
        // Calls that name no database would go to another, so only a narrower list may move it.
        let is_allowed = |name: &Option<String>| match name {
            Some(name) => policy.allows_database(name),
            None => policy.databases.is_none(),
        };
        let database = match !is_allowed(&old.database) && is_allowed(&new.database) {
            true => new.database.clone(),
            false => self.shown("database", &old.database, &new.database),
        };
        let safe = ConnectionSettings {
            name: new.name.clone(),
            description: new.description.clone(),
            is_default: self.lower("default", old.is_default, new.is_default),
            address: old.address.clone(),
            database,
            login: old.login.clone(),
            link: self.shown("the network settings", &old.link, &new.link),
            policy,
        };
        safe.in_allowed_database()
    }

    fn policy(&mut self, old: &Policy, new: &Policy) -> Policy {
        macro_rules! lower {
            ($field:ident) => {
                self.lower(stringify!($field), old.$field, new.$field)
            };
        }
        let pool_max = lower!(pool_max);
        Policy {
            access: self.lower("access_mode", old.access, new.access),
            databases: self.both(
                "databases",
                common(&old.databases, &new.databases),
                &new.databases,
            ),
            allowed_procedures: self.both(
                "allowed_procedures",
                common_procedures(old, new),
                &new.allowed_procedures,
            ),
            privacy: self.both(
                "the privacy rules",
                old.privacy.and(&new.privacy),
                &new.privacy,
            ),
            allows_backup: self.lower("allow_backup", old.allows_backup, new.allows_backup),
            max_write_rows: lower!(max_write_rows),
            max_confirmed_rows: lower!(max_confirmed_rows),
            requires_preview: !self.lower(
                "writing with no preview",
                !old.requires_preview,
                !new.requires_preview,
            ),
            preview_lifetime: lower!(preview_lifetime),
            request_timeout: lower!(request_timeout),
            lock_timeout: lower!(lock_timeout),
            pool_max,
            max_queue: lower!(max_queue),
            max_response_bytes: lower!(max_response_bytes),
            max_result_bytes: lower!(max_result_bytes),
            cache_lifetime: lower!(cache_lifetime),
            warns: new.warns,
            connection_timeout: new.connection_timeout,
            pool_min: new.pool_min.min(pool_max),
            pool_idle_timeout: new.pool_idle_timeout,
            pool_lifetime: new.pool_lifetime,
        }
    }

    /// The first role that matches applies, so a role that is removed or moved may leave its
    /// callers to a wider one.
    fn roles(&mut self, old: &[Role], new: &[Role]) -> Vec<Role> {
        if old.is_empty() {
            return new.to_vec();
        }
        let who = |role: &Role| (role.name.clone(), role.claim.clone());
        if !old.iter().map(who).eq(new.iter().map(who)) {
            self.scope.clear();
            let names: Vec<&str> = new.iter().map(|role| role.name.as_str()).collect();
            self.hold(format!(
                "who has which role changes; the roles become {names:?}"
            ));
        }
        let mut safe = Vec::new();
        for old in old {
            self.scope = format!("role {}: ", old.name);
            safe.push(match new.iter().find(|new| new.name == old.name) {
                Some(new) => self.role(old, new),
                None => Role {
                    connections: Some(Vec::new()),
                    ..old.clone()
                },
            });
        }
        safe
    }

    fn role(&mut self, old: &Role, new: &Role) -> Role {
        Role {
            name: new.name.clone(),
            place: new.place.clone(),
            barred: removed_values(old, new),
            claim: old.claim.clone(),
            connections: self.both(
                "connections",
                common(&old.connections, &new.connections),
                &new.connections,
            ),
            databases: self.both(
                "databases",
                common(&old.databases, &new.databases),
                &new.databases,
            ),
            tools: self.both("tools", old.tools.and(&new.tools), &new.tools),
            access: self.lower("access_mode", old.access, new.access),
            max_write_rows: self.lower("max_write_rows", old.max_write_rows, new.max_write_rows),
            privacy: self.both(
                "the privacy rules",
                old.privacy.and(&new.privacy),
                &new.privacy,
            ),
        }
    }

    /// A query gives nothing new to a caller who could have sent its text to `mssql_query`.
    fn queries(
        &mut self,
        old: &[Arc<NamedQuery>],
        new: &[Arc<NamedQuery>],
        safe: &Settings,
    ) -> Vec<Arc<NamedQuery>> {
        const FREE_SQL: &str = "mssql_query";
        let mut queries = Vec::new();
        for new in new {
            let old = old.iter().find(|old| old.name == new.name);
            let gains_nothing =
                |role: &Role| role.tools.has(FREE_SQL) || !role.tools.has(&new.name);
            let is_harmless = safe.tools.has(FREE_SQL) && safe.roles.iter().all(gains_nothing);
            if is_harmless || old.is_some_and(|old| new.gives_no_more_than(old)) {
                queries.push(new.clone());
            } else {
                self.hold(format!(
                    "query {} is new or changed: {}",
                    new.name,
                    abbreviate(&new.sql, SHOWN_SQL_BYTES)
                ));
                queries.extend(old.cloned());
            }
        }
        queries
    }

    fn lower<T: Ord + Debug>(&mut self, name: &str, old: T, new: T) -> T {
        if new > old {
            self.hold(format!("{name} goes from {old:?} to {new:?}"));
        }
        old.min(new)
    }

    /// `both` is what the old and the new value both allow.
    fn both<T: PartialEq + Debug>(&mut self, name: &str, both: T, new: &T) -> T {
        if both != *new {
            self.hold(format!("{name} allow more: they become {new:?}"));
        }
        both
    }

    fn same<T: PartialEq + Clone>(&mut self, name: &str, old: &T, new: &T) -> T {
        if old != new {
            self.hold(format!("a change to {name}"));
        }
        old.clone()
    }

    /// As `same`, for a value that is no secret.
    fn shown<T: PartialEq + Clone + Debug>(&mut self, name: &str, old: &T, new: &T) -> T {
        if old != new {
            self.hold(format!("{name}: now {new:?}"));
        }
        old.clone()
    }

    fn hold(&mut self, what: String) {
        self.widening.push(format!("{}{what}", self.scope));
    }
}

/// A command is shown whole, since the person must know what would run.
fn login_in_words(login: &Login) -> String {
    match (login, login.secret()) {
        (Login::TokenCommand(command), _) | (_, Some(Password::Command(command))) => {
            format!("by RUNNING the command {command:?}")
        }
        (_, Some(Password::File(path))) => format!("by sending it what is in {}", path.display()),
        (_, Some(Password::Keyring(name))) => format!("by sending it the stored password {name}"),
        (Login::Integrated { spn: Some(spn) }, _) => format!("by sending it your ticket for {spn}"),
        (Login::Sql { user, .. } | Login::Windows { user, .. }, _) => {
            format!("as {user}, by sending it a password")
        }
        _ => format!("by {}", login.method()),
    }
}

/// The values that gave the role before, and no longer do.
fn removed_values(old: &Role, new: &Role) -> Vec<String> {
    let Some((name, values)) = &old.claim else {
        return Vec::new();
    };
    let kept = new.claim.as_ref().filter(|(other, _)| other == name);
    let is_kept = |value: &String| kept.is_some_and(|(_, kept)| kept.contains(value));
    let is_removed = |value: &&String| !is_kept(value) || old.barred.contains(value);
    values.iter().filter(is_removed).cloned().collect()
}

fn common_procedures(old: &Policy, new: &Policy) -> Vec<String> {
    let allows = |policy: &Policy, entry: &str| {
        let (schema, name) = entry.split_once('.').unwrap_or_default();
        policy.allows_procedure(
            schema.trim_matches(['[', ']']),
            name.trim_matches(['[', ']']),
        )
    };
    let mut common = new.allowed_procedures.clone();
    common.retain(|entry| allows(old, entry));
    if common != new.allowed_procedures {
        let kept = old.allowed_procedures.iter();
        common.extend(kept.filter(|entry| allows(new, entry)).cloned());
    }
    common
}
