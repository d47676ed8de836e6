//! Watches the bytes under the driver. It buffers each value whole, so only a budget here can stop a 2 GB one.

use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use futures_util::io::{AsyncRead, AsyncWrite};
use tokio::io::{AsyncRead as _, AsyncWrite as _, BufReader, ReadBuf};

use super::dial::Stream;
use super::tab::Tab;
use crate::sync::locked;

const READ_BUFFER_BYTES: usize = 32 * 1024;

#[derive(Default)]
pub struct Meter {
    tab: Mutex<Option<Arc<Tab>>>,
    bytes_left: AtomicIsize,
    /// What `renew` allows. With none, it does nothing.
    allowance: AtomicUsize,
    bytes_read: AtomicUsize,
    is_closed: AtomicBool,
}

impl Meter {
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

pub struct Metered {
    stream: BufReader<Box<dyn Stream>>,
    meter: Arc<Meter>,
}

impl Metered {
    pub fn new(stream: Box<dyn Stream>, meter: Arc<Meter>) -> Self {
        Self {
            stream: BufReader::with_capacity(READ_BUFFER_BYTES, stream),
            meter,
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
        let outcome = ready!(Pin::new(&mut self.stream).poll_read(context, &mut buffer));
        let length = buffer.filled().len();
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
        let outcome = ready!(Pin::new(&mut self.stream).poll_write(context, bytes));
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
