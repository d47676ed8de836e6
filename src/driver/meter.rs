//! Watches the bytes under the driver. It buffers each value whole, so only a budget here can stop a 2 GB one.
//! Only here, too, can a silent link be told from a reader that has paused.

use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::io::{AsyncRead, AsyncWrite};
use tokio::io::{AsyncRead as _, AsyncWrite as _, BufReader, ReadBuf};
use tokio::time::Instant;

use super::dial::Stream;
use super::keep_alive::{CloseProbing, KeepAlive};
use super::round_trip::RoundTrip;
use super::tab::Tab;
use crate::sync::locked;

const READ_BUFFER_BYTES: usize = 32 * 1024;
/// The first reply through ssh also waits for ssh's own login: this many round trips or more, and maybe a touch of a key.
const SSH_TRIPS: u32 = 4;
const LONGEST_SSH_TRIP: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Meter {
    tab: Mutex<Option<Arc<Tab>>>,
    bytes_left: AtomicIsize,
    /// What `renew` allows. With none, it does nothing.
    allowance: AtomicUsize,
    bytes_read: AtomicUsize,
    is_closed: AtomicBool,
    /// Since when the driver has been waiting for the link to take or bring a byte.
    waiting_since: Mutex<Option<Instant>>,
    pub round_trip: RoundTrip,
    /// A pipe has none.
    keep_alive: Option<KeepAlive>,
    is_through_ssh: bool,
}

impl Meter {
    pub(super) fn new(
        round_trip: RoundTrip,
        keep_alive: Option<KeepAlive>,
        is_through_ssh: bool,
    ) -> Self {
        Self {
            round_trip,
            keep_alive,
            is_through_ssh,
            ..Self::default()
        }
    }

    /// How long the driver has now waited on the link.
    pub fn silence(&self) -> Duration {
        locked(&self.waiting_since).map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn probe_closely(&self) -> Option<CloseProbing<'_>> {
        self.keep_alive.as_ref()?.probe_closely().ok()
    }

    fn note_poll<T>(&self, poll: Poll<T>) -> Poll<T> {
        let mut since = locked(&self.waiting_since);
        if poll.is_ready() {
            *since = None;
        } else if since.is_none() {
            *since = Some(Instant::now());
        }
        poll
    }

    /// The first reply on a link asks no work of the server, so it shows the round trip.
    fn note_first_reply(&self, asked: Instant) {
        let mut measured = asked.elapsed();
        if self.is_through_ssh {
            measured = LONGEST_SSH_TRIP.min(measured / SSH_TRIPS);
        }
        self.round_trip.set(measured);
        if let Some(keep_alive) = &self.keep_alive {
            let _ = keep_alive.relax();
        }
    }

    pub fn allow(&self, bytes: usize) {
        self.allowance.store(0, Relaxed);
        self.bytes_left.store(bytes as isize, Relaxed);
    }

    /// A loop may send any number of messages and row counts between two rows. None is kept, so
    /// they must not add up.
    pub fn allow_each_token(&self, bytes: usize) {
        self.allowance.store(bytes, Relaxed);
        self.renew();
    }

    /// For the end of a token.
    pub fn renew(&self) {
        if let bytes @ 1.. = self.allowance.load(Relaxed) {
            self.bytes_left.store(bytes as isize, Relaxed);
        }
    }

    pub(super) fn charge_to(&self, tab: Option<&Arc<Tab>>) -> Charging<'_> {
        *locked(&self.tab) = tab.cloned();
        Charging(self)
    }

    fn cover_arriving_token(&self) -> io::Result<()> {
        let Some(tab) = &*locked(&self.tab) else {
            return Ok(());
        };
        let left = self.bytes_left.load(Relaxed).unsigned_abs();
        let arriving = self.allowance.load(Relaxed).saturating_sub(left);
        tab.cover(arriving).map_err(io::Error::other)
    }

    pub fn is_spent(&self) -> bool {
        self.bytes_left.load(Relaxed) < 0
    }

    /// Over the socket's whole life.
    pub fn bytes_read(&self) -> usize {
        self.bytes_read.load(Relaxed)
    }

    /// Whether the link has ended or failed. A TLS library reports that as it would any other error.
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }
}

/// What arrives is charged to a tab until this is dropped.
pub(super) struct Charging<'a>(&'a Meter);

impl Drop for Charging<'_> {
    fn drop(&mut self) {
        *locked(&self.0.tab) = None;
    }
}

pub trait Link: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Link for T {}

/// What the driver talks to: a metered link, or TLS of our own over one.
pub type Wire = Box<dyn Link>;

pub struct Metered {
    stream: BufReader<Box<dyn Stream>>,
    meter: Arc<Meter>,
    /// When the first bytes were sent, until they are answered.
    first_asked: Option<Instant>,
}

impl Metered {
    pub fn new(stream: Box<dyn Stream>, meter: Arc<Meter>) -> Self {
        Self {
            stream: BufReader::with_capacity(READ_BUFFER_BYTES, stream),
            meter,
            first_asked: None,
        }
    }
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        self.meter.cover_arriving_token()?;
        if self.meter.is_spent() {
            return Poll::Ready(Err(io::Error::other("the reply is larger than allowed")));
        }
        let mut buffer = ReadBuf::new(into);
        let poll = Pin::new(&mut self.stream).poll_read(context, &mut buffer);
        let outcome = ready!(self.meter.note_poll(poll));
        let length = buffer.filled().len();
        if length > 0
            && let Some(asked) = self.first_asked.take()
        {
            self.meter.note_first_reply(asked);
        }
        if length == 0 && buffer.capacity() > 0 {
            self.meter.is_closed.store(true, Relaxed);
        }
        self.meter.bytes_read.fetch_add(length, Relaxed);
        self.meter.bytes_left.fetch_sub(length as isize, Relaxed);
        Poll::Ready(outcome.map(|()| length))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.meter.bytes_read() == 0 && self.first_asked.is_none() {
            self.first_asked = Some(Instant::now());
        }
        let poll = Pin::new(&mut self.stream).poll_write(context, bytes);
        let outcome = ready!(self.meter.note_poll(poll));
        if outcome.is_err() {
            self.meter.is_closed.store(true, Relaxed);
        }
        Poll::Ready(outcome)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
