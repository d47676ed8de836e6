//! Servers, proxies and clients for the tests. Everything listens on loopback.

pub mod client;
pub mod imports;
pub mod issuer;
#[cfg(target_os = "linux")]
pub mod kdc;
pub mod keyring;
pub mod live;
pub mod proxy;
pub mod recording;
#[cfg(unix)]
pub mod redis;
pub mod server;
pub mod session;
pub mod team;
pub mod tls;
pub mod tokens;
pub mod wire;
pub mod writes;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// Keeps a scripted server from answering until the test lets it.
#[derive(Clone, Default)]
pub struct Hold {
    is_reached: Arc<AtomicBool>,
    is_released: Arc<AtomicBool>,
}

impl Hold {
    pub fn wait(&self) {
        self.is_reached.store(true, Relaxed);
        while !self.is_released.load(Relaxed) {
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn release(&self) {
        self.is_released.store(true, Relaxed);
    }

    /// Makes the request that reaches it take this long, on the runtime's clock.
    pub async fn for_seconds(&self, seconds: u64) {
        eventually("the held request", || self.is_reached.load(Relaxed)).await;
        // What the server sent before it began to wait is read before the clock moves.
        tokio::time::sleep(Duration::from_millis(100)).await;
        skip_ahead(seconds).await;
        self.release();
    }
}

/// Waits for something that is about to happen. The limit only keeps a broken test from hanging.
pub async fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    for _ in 0..3_000 {
        if has_happened() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("this never happened: {what}");
}

/// Moves the runtime's clock on. It runs again afterwards, or waiting on a real socket would look like a timeout.
pub async fn skip_ahead(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
    tokio::time::sleep(Duration::from_millis(5)).await;
}

pub fn repository(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Asserts that each key of `expected` is in `actual` with that value, at any depth. Arrays match item by item.
#[track_caller]
pub fn assert_has(actual: &serde_json::Value, expected: serde_json::Value) {
    use serde_json::Value;
    fn has(actual: &Value, expected: &Value) -> bool {
        match (actual, expected) {
            (_, Value::Object(fields)) => {
                fields.iter().all(|(key, value)| has(&actual[key], value))
            }
            (Value::Array(own), Value::Array(items)) => {
                own.len() == items.len() && own.iter().zip(items).all(|(a, e)| has(a, e))
            }
            _ => actual == expected,
        }
    }
    assert!(has(actual, &expected), "expected {expected}\nin {actual}");
}

/// Asserts that the JSON text of `actual` holds `part`, in any letter case: Babelfish lower-cases names.
#[track_caller]
pub fn assert_mentions(actual: &serde_json::Value, part: &str) {
    let text = actual
        .as_str()
        .map_or_else(|| actual.to_string(), str::to_owned);
    assert!(
        text.to_lowercase().contains(&part.to_lowercase()),
        "expected {part}\nin {text}"
    );
}
