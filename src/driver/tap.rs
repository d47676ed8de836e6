//! tiberius reports server messages, later errors and full column types only as tracing events.
//! Every call into it runs under a dispatcher of its own, which hands those events to the reader.
//! They never reach the process's log, and no log setting affects them.

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;

use tiberius::{Client, Config, EncryptionLevel};
use tokio_util::compat::TokioAsyncWriteCompatExt;
use tracing::callsite::Identifier;
use tracing::field::{Field, Visit};
use tracing::instrument::WithSubscriber;
use tracing::level_filters::{LevelFilter, STATIC_MAX_LEVEL};
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Level, Metadata, Subscriber, span};

use super::failure::{Failure, Transactions};
use super::metadata;
use super::meter::Meter;
use super::output::MAX_MESSAGES;
use crate::text::abbreviate;

const _: () = assert!(
    matches!(STATIC_MAX_LEVEL, LevelFilter::TRACE),
    "a `max_level` feature of tracing would remove the events that the driver reads"
);

/// The message by which a server says that a request has arrived. It is not the caller's.
pub const RECEIPT: &str = "mssql-mcp: received";

const TARGET: &str = "tiberius::tds::stream::token";
const MAX_ERRORS: usize = 100;
const MAX_MESSAGE_BYTES: usize = 8_000;

static DISPATCH: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(Tap));
/// Where the event for an INFO token comes from. Nothing else tells it from other DEBUG events.
static INFO_CALLSITE: OnceLock<Identifier> = OnceLock::new();

tokio::task_local! {
    static TAPPED: RefCell<Tapped>;
}

#[derive(Default)]
pub struct Tapped {
    pub messages: Vec<String>,
    pub dropped_messages: usize,
    /// Each one's number and text.
    pub errors: Vec<(u32, String)>,
    pub transactions: Transactions,
    /// When a receipt came.
    pub received: Option<Instant>,
    /// The debug text of the latest column metadata.
    metadata: String,
    meter: Option<Arc<Meter>>,
}

/// Runs work that calls the driver, and returns what the driver reported meanwhile.
pub async fn during<T>(work: impl Future<Output = T>) -> (T, Tapped) {
    listening(Tapped::default(), work).await
}

/// The same, and renews the meter's allowance whenever the driver has read a whole token.
pub async fn renewing<T>(meter: Arc<Meter>, work: impl Future<Output = T>) -> (T, Tapped) {
    let start = Tapped {
        meter: Some(meter),
        ..Tapped::default()
    };
    listening(start, work).await
}

async fn listening<T>(start: Tapped, work: impl Future<Output = T>) -> (T, Tapped) {
    let tapped = async {
        let outcome = work.with_subscriber(DISPATCH.clone()).await;
        (outcome, TAPPED.with(RefCell::take))
    };
    TAPPED.scope(RefCell::new(start), tapped).await
}

/// The debug text of the latest column metadata.
pub fn take_metadata() -> String {
    TAPPED.with(|tapped| std::mem::take(&mut tapped.borrow_mut().metadata))
}

/// Plays a server's reply to the driver, in memory, and fails unless each event comes back.
/// This also finds the callsite of INFO tokens.
pub async fn calibrate() -> Result<(), Failure> {
    static IS_SOUND: tokio::sync::OnceCell<bool> = tokio::sync::OnceCell::const_new();
    if *IS_SOUND.get_or_init(hears_every_event).await {
        Ok(())
    } else {
        Err(Failure::Bug {
            what: "Reading the driver's events",
        })
    }
}

const PROBE_TEXT: &str = "?";
/// A PRELOGIN reply that offers no encryption, then a reply to the login.
#[rustfmt::skip]
const PROBE: &[u8] = &[
    4, 1, 0, 15, 0, 0, 1, 0,   1, 0, 6, 0, 1, 0xFF, 2,
    4, 1, 0, 97, 0, 0, 1, 0,
    // INFO and ERROR 7, each with the text "?".
    0xAB, 16, 0,   0, 0, 0, 0, 1, 0,    1, 0, b'?', 0,   0, 0,   1, 0, 0, 0,
    0xAA, 16, 0,   7, 0, 0, 0, 1, 16,   1, 0, b'?', 0,   0, 0,   1, 0, 0, 0,
    // ENVCHANGE for the start of a transaction, for a commit and for a rollback.
    0xE3, 11, 0, 8, 8,   1, 0, 0, 0, 0, 0, 0, 0,   0,
    0xE3, 3, 0, 9, 0, 0,   0xE3, 3, 0, 10, 0, 0,
    // COLMETADATA for one smallmoney, and DONE.
    0x81, 1, 0,   0, 0, 0, 0, 1, 0, 0x6E, 4, 0,
    0xFD, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
];

async fn hears_every_event() -> bool {
    let mut config = Config::new();
    config.encryption(EncryptionLevel::NotSupported);
    config.handshake_timeout(None);
    config.command_timeout(None);
    let stream = tokio::io::join(PROBE, tokio::io::sink()).compat_write();
    let (_, tapped) = during(Box::pin(Client::connect(config, stream))).await;
    let types = metadata::types(&tapped.metadata);
    tapped.messages == [PROBE_TEXT]
        && tapped.errors == [(7, PROBE_TEXT.to_owned())]
        && tapped.transactions.began
        && tapped.transactions.committed
        && tapped.transactions.rolled_back
        && matches!(types[..], [only] if only.number("len") == Some(4))
}

struct Tap;

impl Subscriber for Tap {
    /// So that `enabled` is asked at the end of every token.
    fn register_callsite(&self, metadata: &Metadata<'_>) -> Interest {
        if metadata.target() == TARGET {
            Interest::sometimes()
        } else {
            Interest::never()
        }
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let _ = TAPPED.try_with(|tapped| tapped.borrow().meter.as_deref().map(Meter::renew));
        let is_message = matches!(*metadata.level(), Level::ERROR | Level::DEBUG);
        metadata.target() == TARGET && (is_message || metadata.fields().field("meta").is_some())
    }

    fn event(&self, event: &Event<'_>) {
        let callsite = event.metadata().callsite();
        let level = *event.metadata().level();
        // The first DEBUG event of all is the probe's INFO token.
        let is_state =
            level == Level::DEBUG && *INFO_CALLSITE.get_or_init(|| callsite.clone()) != callsite;
        let mut fields = Fields::default();
        event.record(&mut fields);
        TAPPED.with(|tapped| match &mut *tapped.borrow_mut() {
            tapped if is_state => tapped.note_state(&fields.text),
            tapped => tapped.add(level, fields),
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}

impl Tapped {
    fn note_state(&mut self, change: &str) {
        self.transactions.began |= change == "Begin transaction";
        self.transactions.committed |= change == "Commit transaction";
        self.transactions.rolled_back |= change == "Rollback transaction";
    }

    fn add(&mut self, level: Level, fields: Fields) {
        match level {
            Level::TRACE => self.metadata = fields.text,
            Level::ERROR if self.errors.len() < MAX_ERRORS => {
                self.errors.push((fields.number, fields.text));
            }
            Level::DEBUG if fields.text == RECEIPT => {
                if self.received.is_none() {
                    self.received = Some(Instant::now());
                }
            }
            Level::DEBUG if self.messages.len() < MAX_MESSAGES => {
                let message = abbreviate(fields.text.trim(), MAX_MESSAGE_BYTES);
                self.messages.push(message);
            }
            _ => self.dropped_messages += 1,
        }
    }
}

#[derive(Default)]
struct Fields {
    text: String,
    number: u32,
}

impl Visit for Fields {
    fn record_u64(&mut self, _: &Field, value: u64) {
        self.number = value as u32;
    }

    fn record_debug(&mut self, _: &Field, value: &dyn Debug) {
        self.text = format!("{value:?}");
    }
}
