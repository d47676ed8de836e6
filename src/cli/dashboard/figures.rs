//! What the dashboard shows: the replies of `mssql_diagnose`, and a short history of them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::actors::Target;
use crate::call::{Call, Client, Reply, Service, connections};
use crate::error::{Error, Result};
use crate::identity::Caller;
use crate::tools::diagnose;
use crate::view::Dashboard;
use crate::{json, text};

const SAMPLE_SECONDS: u64 = 3;
/// Pages that ask within this time of one another get the same figures, so more of them cost the server no more.
const SHARED_TIME: Duration = Duration::from_secs(1);
/// That query is costly, and its totals move slowly.
const TOP_QUERIES_TIME: Duration = Duration::from_secs(60);
const TOP_QUERIES: usize = 8;
/// About ten minutes.
const KEPT_POLLS: usize = 120;
/// After a longer time with no poll, a line would join figures that nothing joined.
const LONGEST_REST: Duration = Duration::from_secs(30);

/// A connection's name, and a database's.
type Watched = (String, Option<String>);

pub enum Figures {
    Live(Box<Live>),
    Sample { watch: Box<Watch>, caveat: String },
}

pub struct Live {
    service: Arc<Service>,
    target: Target,
    /// Each has its own lock, so a connection that is down keeps no other waiting.
    watches: std::sync::Mutex<HashMap<Watched, Arc<Mutex<Watch>>>>,
}

#[derive(Default)]
pub struct Watch {
    now: Value,
    top_queries: Value,
    history: Vec<Value>,
    polled: Option<Instant>,
    ranked: Option<Instant>,
}

impl Figures {
    pub fn live(service: Arc<Service>, target: Target) -> Self {
        Self::Live(Box::new(Live {
            service,
            target,
            watches: Default::default(),
        }))
    }

    /// Each reply of the topic `now` may have a `time`, for the history.
    pub fn sample(path: &Path) -> Result<Self> {
        let unreadable = |cause: String| {
            let message = format!("{} cannot be read: {cause}.", path.display());
            Error::invalid(
                message,
                "Give a file with one reply of mssql_diagnose on each line.",
            )
        };
        let text = text::read_file(path).map_err(|cause| unreadable(cause.to_string()))?;
        let mut watch = Watch::default();
        for reply in serde_json::Deserializer::from_str(&text).into_iter::<Value>() {
            let reply = reply.map_err(|cause| unreadable(cause.to_string()))?;
            match reply["topic"].as_str() {
                Some("now") => watch.add(reply["time"].clone(), reply),
                Some("top_queries") => watch.top_queries = reply,
                _ => {
                    return Err(unreadable(
                        "a reply's topic is neither now nor top_queries".to_owned(),
                    ));
                }
            }
        }
        let name = path.file_name().unwrap_or_default().display();
        Ok(Self::Sample {
            watch: Box::new(watch),
            caveat: format!("These are sample figures from {name}. No database is connected."),
        })
    }

    pub async fn panels(&self, connection: Option<String>) -> Result<String> {
        match self {
            Self::Live(live) => live.panels(connection).await,
            Self::Sample { watch, caveat } => Ok(watch.draw(&[], Some(caveat))),
        }
    }
}

impl Live {
    async fn panels(&self, connection: Option<String>) -> Result<String> {
        let target = match connection {
            None => self.target.clone(),
            connection => Target {
                connection,
                database: None,
            },
        };
        let name = self
            .service
            .local_database(&target)?
            .connection_name()
            .to_owned();
        let key = (name, target.database.clone());
        let watch = crate::sync::locked(&self.watches)
            .entry(key)
            .or_default()
            .clone();
        let mut watch = watch.lock().await;
        let is_older = |time: Option<Instant>, age| time.is_none_or(|it| it.elapsed() > age);
        if is_older(watch.polled, SHARED_TIME) {
            if is_older(watch.polled, LONGEST_REST) {
                watch.history.clear();
            }
            let now = self
                .diagnose(&target, json!({"seconds": SAMPLE_SECONDS}))
                .await;
            watch.add(
                jiff::Timestamp::now().strftime("%FT%T").to_string().into(),
                now,
            );
            if watch.now["error"].is_null() && is_older(watch.ranked, TOP_QUERIES_TIME) {
                let arguments = json!({"topic": "top_queries", "limit": TOP_QUERIES});
                watch.top_queries = self.diagnose(&target, arguments).await;
                watch.ranked = Some(Instant::now());
            }
            watch.polled = Some(Instant::now());
        }
        Ok(watch.draw(&self.connections(), None))
    }

    /// The whole reply, or the error. It is a call like any other, under the same rules.
    async fn diagnose(&self, target: &Target, arguments: Value) -> Value {
        let tool = diagnose::tool_with(async |call: Call, arguments| {
            let diagnosed = diagnose::diagnose(&call, arguments).await?;
            Ok(Reply::Verbatim(json::encode(&diagnosed)))
        });
        let mut arguments = arguments.as_object().cloned().unwrap_or_default();
        arguments.insert("connection".to_owned(), json!(target.connection));
        arguments.insert("database".to_owned(), json!(target.database));
        let answer = self
            .service
            .run(&tool, arguments, Client::of(Caller::local()))
            .await;
        let reply = answer.and_then(|it| it.into_page());
        let reply = reply.unwrap_or_else(|error| error.to_json());
        serde_json::from_str(&reply).expect("a reply is JSON")
    }

    fn connections(&self) -> Vec<Value> {
        let mut rows = Vec::new();
        for connection in &self.service.seen_by(&Caller::local()).connections {
            let described = connections::describe(connection);
            let mut row = json!(described);
            row["open_sockets"] = connection.status().open_sockets.into();
            row["last_error"] = json!(described.last_error.map(|error| error.message));
            rows.push(row);
        }
        rows
    }
}

impl Watch {
    fn add(&mut self, time: Value, now: Value) {
        let cpu = now.get("cpu").unwrap_or(&now["tier"]);
        self.history.push(json!({
            "time": time,
            "cpu_percent": cpu["cpu_percent"],
            "running": now["requests"]["running"],
        }));
        self.history
            .drain(..self.history.len().saturating_sub(KEPT_POLLS));
        self.now = now;
    }

    fn draw(&self, connections: &[Value], caveat: Option<&str>) -> String {
        let dashboard = Dashboard {
            now: &self.now,
            top_queries: &self.top_queries,
            history: &self.history,
            connections,
            caveat,
        };
        dashboard.draw().into_string()
    }
}
