//! One logged-in session with a server.

mod findings;
mod reset;
mod session;
mod set_up;
mod stage;
mod steps;
mod witness;

use std::sync::Arc;
use std::time::Duration;

use tiberius::Client;

use self::session::Session;
pub use self::witness::SessionMark;
use super::credentials::Proof;
use super::failure::{Failure, Recovery};
use super::login::{LoggedIn, log_in};
use super::meter::{Meter, Wire};
use super::output::{Collector, Limits, Output, Remarks, Sink};
use super::param::ParamValue;
use super::read_request::ReadRequest;
use super::reader::{Reader, Reading, SLACK_BYTES};
use super::request::{Body, Leftover, Request, Scoped};
use super::round_trip::RoundTrip;
use super::server::Server;
use super::tap;
use super::value::Value;
use super::write_request::WriteRequest;
use super::written::{WriteSink, Written};
use crate::config::ConnectionSettings;

const CANCEL_WAIT: Duration = Duration::from_secs(1);
const PAUSE: &str = "WAITFOR DELAY '00:00:00.100'";
/// A receipt that comes this long before the end of the pause was not held back with the rest.
const LEAST_LEAD: Duration = Duration::from_millis(70);
const OWN_LIMITS: Limits = Limits {
    max_rows: 10,
    max_bytes: 1 << 20,
    max_value_bytes: None,
};

pub struct Socket {
    client: Client<Wire>,
    meter: Arc<Meter>,
    session: Session,
    condition: Condition,
    awaits_reply: bool,
    /// Whether a request failed, and so may have left its transaction open.
    needs_rollback: bool,
    /// Those that are on the session now.
    staged_tables: Vec<String>,
    /// Why the server refused to reset a session, once it has.
    reset_refusal: Option<Failure>,
    /// Why the server refused a bulk load, once it has.
    bulk_refusal: Option<Failure>,
    /// Whether the server has been seen to run nothing under SHOWPLAN_XML, and under PARSEONLY.
    obeys_showplan: bool,
    obeys_parse_only: bool,
    /// `None` until the first ping.
    sends_receipts: Option<bool>,
    pub server: Arc<Server>,
}

/// Whether the next caller may use a socket.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    /// No reply is unread, no transaction is open, and nothing is left on the session.
    Clean,
    /// After `reset`.
    Holds(Leftover),
    Unusable,
}

/// Whether the server should say at once that a request has arrived.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Receipt {
    Wanted,
    NotWanted,
}

impl Socket {
    pub async fn open(
        settings: &ConnectionSettings,
        database: Option<&str>,
        proof: &Proof,
        round_trip: &RoundTrip,
    ) -> Result<Self, Failure> {
        tap::calibrate().await?;
        let (logged_in, _) = tap::during(log_in(settings, database, proof, round_trip)).await;
        let LoggedIn { client, meter } = logged_in?;
        let mut socket = Self {
            client,
            meter,
            session: Session::default(),
            condition: Condition::Clean,
            awaits_reply: false,
            needs_rollback: false,
            staged_tables: Vec::new(),
            reset_refusal: None,
            bulk_refusal: None,
            obeys_showplan: false,
            obeys_parse_only: false,
            sends_receipts: None,
            server: Arc::default(),
        };
        socket.set_up(settings).await?;
        Ok(socket)
    }

    pub fn condition(&self) -> Condition {
        self.condition
    }

    pub fn meter(&self) -> Arc<Meter> {
        self.meter.clone()
    }

    pub fn bytes_read(&self) -> usize {
        self.meter.bytes_read()
    }

    pub async fn read(
        &mut self,
        request: &ReadRequest,
        receipt: Receipt,
        sink: &mut impl Sink,
    ) -> Result<Remarks, Failure> {
        self.run(&request.0, receipt, sink).await
    }

    /// If `give_up` ends first, that is the write's failure. What had arrived by then is kept.
    pub async fn write(
        &mut self,
        write: WriteRequest,
        give_up: impl Future<Output = Failure>,
    ) -> Written {
        let mut sink = WriteSink::new(write.limits);
        let mut give_up = std::pin::pin!(give_up);
        let outcome = tokio::select! {
            biased;
            outcome = self.run(&write.request, Receipt::NotWanted, &mut sink) => outcome,
            failure = &mut give_up => Err(failure),
        };
        if outcome.is_err() && self.condition != Condition::Unusable {
            // The caller is about to be told that nothing was written, and its locks must be gone by then.
            self.condition = Condition::Unusable;
            let is_rolled_back = tokio::select! {
                biased;
                outcome = self.roll_back() => outcome.is_ok(),
                _ = give_up => false,
            };
            if is_rolled_back {
                self.condition = Condition::Holds(write.request.leftover.max(Leftover::OfTriggers));
            }
        }
        sink.finish(outcome)
    }

    /// Whether the server answers this read at once, or has been seen to when asked, however long the
    /// work takes.
    pub fn acknowledges(&self, read: &ReadRequest) -> bool {
        match &read.0.body {
            Body::Call(..) => self.sends_receipts == Some(true),
            Body::Script(script) => script.opens_at_once,
            // These start with a SET in a batch of its own.
            Body::Showplan(_) | Body::Syntax(_) => true,
            Body::Batch(_) => false,
        }
    }

    /// Whether the link works. The first one also finds out whether the server sends receipts at once.
    pub async fn ping(&mut self) -> bool {
        if self.sends_receipts.is_some() {
            return self.own_query("SELECT 1").await.is_ok();
        }
        let scoped = Scoped::new(PAUSE, &[]);
        let wrapper = scoped.call.clone();
        let request = Request {
            has_transaction: false,
            ..scoped.wrapped_in(wrapper, OWN_LIMITS)
        };
        let mut nothing: Collector = Collector::new(OWN_LIMITS);
        let outcome = self.run(&request, Receipt::Wanted, &mut nothing).await;
        let lead = outcome.ok().and_then(|remarks| remarks.receipt_lead);
        self.sends_receipts = Some(lead >= Some(LEAST_LEAD));
        self.condition == Condition::Clean
    }

    /// Asks the server to stop, and gives whether it said that it had. The driver cannot resume after that, so
    /// this ends the socket.
    pub async fn close(mut self) -> bool {
        if !self.awaits_reply {
            return true;
        }
        self.meter.allow(SLACK_BYTES);
        let cancelling = tap::during(self.client.cancel_query());
        let time = self.meter.round_trip.stretch(CANCEL_WAIT, 1);
        let outcome = tokio::time::timeout(time, cancelling).await;
        matches!(outcome, Ok((Ok(()), _)))
    }

    async fn run(
        &mut self,
        request: &Request,
        receipt: Receipt,
        sink: &mut impl Sink,
    ) -> Result<Remarks, Failure> {
        let prelude = Prelude {
            receipt,
            date_format: if self.server.reads_month_first() {
                ""
            } else {
                request.dates.prelude()?
            },
        };
        // It stays so if this future is dropped.
        self.condition = Condition::Unusable;
        let outcome = match &request.body {
            Body::Script(script) => Box::pin(self.script(prelude.date_format, script, sink)).await,
            Body::Showplan(batches) => Box::pin(self.showplan(batches, sink)).await,
            Body::Syntax(batches) => Box::pin(self.parse_only(batches, sink)).await,
            Body::Batch(_) | Body::Call(..) => self.exchange(prelude, request, sink).await,
        };
        let leftover = match &outcome {
            _ if self.awaits_reply => return outcome,
            Err(failure) if failure.recovery() == Recovery::NewLink => return outcome,
            Err(_) if request.has_transaction => request.leftover.max(Leftover::Transaction),
            _ => request.leftover,
        };
        self.condition = match leftover {
            Leftover::Nothing => Condition::Clean,
            leftover => Condition::Holds(leftover),
        };
        self.needs_rollback = outcome.is_err() && request.has_transaction;
        outcome
    }

    /// Runs a query of our own between two requests, and keeps the condition true.
    async fn own_query(&mut self, sql: &str) -> Result<Value, Failure> {
        self.condition = Condition::Unusable;
        let value = self.scalar(sql).await;
        if !self.awaits_reply {
            self.condition = Condition::Clean;
        }
        value
    }

    async fn scalar(&mut self, sql: &str) -> Result<Value, Failure> {
        let rows = self.batch(sql).await?.into_first().rows;
        Ok(rows.into_iter().flatten().next().unwrap_or(Value::Null))
    }

    async fn batch(&mut self, sql: &str) -> Result<Output, Failure> {
        self.own_request(Body::Batch(sql.to_owned())).await
    }

    async fn own_request(&mut self, body: Body) -> Result<Output, Failure> {
        let request = Request::new(body, OWN_LIMITS);
        let mut collector = Collector::new(OWN_LIMITS);
        // Boxed, so that the future of every request does not hold a second reader.
        let remarks = Box::pin(self.exchange(Prelude::NONE, &request, &mut collector)).await?;
        Ok(collector.finish(remarks))
    }

    /// Sends one request, with `prelude` before its wrapper, and reads the reply.
    async fn exchange(
        &mut self,
        prelude: Prelude,
        request: &Request,
        sink: &mut impl Sink,
    ) -> Result<Remarks, Failure> {
        self.awaits_reply = true;
        self.meter.allow_each_token(SLACK_BYTES);
        let meter = self.meter.clone();
        let exchanging = async {
            // A server compiles a plain batch whole before it runs any of it, which would hold up a receipt.
            let plain = request.plain.as_ref().filter(|_| prelude == Prelude::NONE);
            let items = match &request.body {
                _ if let Some(sql) = plain => self.client.simple_query(sql).await,
                Body::Call(wrapper, values) => {
                    let values: Vec<_> = values.iter().map(ParamValue::for_driver).collect();
                    self.client
                        .query(format!("{prelude}{wrapper}"), &values)
                        .await
                }
                Body::Batch(sql) => self.client.simple_query(sql).await,
                Body::Script(_) | Body::Showplan(_) | Body::Syntax(_) => {
                    unreachable!("these are sent step by step")
                }
            };
            match items {
                Ok(items) => Reader::new(request, sink, &self.meter).read(items).await,
                Err(error) => Reading::failed(error),
            }
        };
        // Pinned here, so that this large future is not copied into each that wraps it.
        let (reading, tapped) = tap::renewing(meter, std::pin::pin!(exchanging)).await;
        let reading = reading.with(tapped);
        self.awaits_reply = !reading.reached_end;
        reading
            .outcome
            .map_err(|failure| failure.after_lines(request.lines_before))
    }
}

/// What goes before a request's own text, on its first line.
#[derive(Clone, Copy, PartialEq)]
struct Prelude {
    receipt: Receipt,
    date_format: &'static str,
}

impl Prelude {
    const NONE: Self = Self {
        receipt: Receipt::NotWanted,
        date_format: "",
    };
}

impl std::fmt::Display for Prelude {
    fn fmt(&self, text: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.receipt == Receipt::Wanted {
            // NOWAIT has the server send it before the rest runs. Some versions hold the latest one back.
            let raise = format!("RAISERROR(N'{}', 0, 1) WITH NOWAIT; ", tap::RECEIPT);
            text.write_str(&raise.repeat(2))?;
        }
        text.write_str(self.date_format)
    }
}
