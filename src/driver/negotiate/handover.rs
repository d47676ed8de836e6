//! What the driver takes for its link: a pipe during the login, and then the link itself.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;
use tokio_util::compat::TokioAsyncReadCompatExt;

use crate::driver::meter::Wire;

const PIPE_BYTES: usize = 4_096;

pub struct Handover {
    stream: Wire,
    /// It has the link by the time that the pipe ends.
    opened: Option<oneshot::Receiver<Opened>>,
    unread: VecDeque<u8>,
}

/// The other end.
pub struct Driver {
    pub pipe: Wire,
    opened: oneshot::Sender<Opened>,
}

pub struct Opened {
    pub server: Wire,
    /// The packets that the driver is to read first.
    pub unread: Vec<u8>,
}

impl Handover {
    pub fn new() -> (Self, Driver) {
        let (near, far) = tokio::io::duplex(PIPE_BYTES);
        let (sender, receiver) = oneshot::channel();
        let handover = Self {
            stream: Box::new(near.compat()),
            opened: Some(receiver),
            unread: VecDeque::new(),
        };
        let driver = Driver {
            pipe: Box::new(far.compat()),
            opened: sender,
        };
        (handover, driver)
    }
}

impl Driver {
    pub fn give(self, opened: Opened) {
        let _ = self.opened.send(opened);
    }
}

impl AsyncRead for Handover {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        if let Some(opened) = &mut this.opened {
            let length = ready!(Pin::new(&mut this.stream).poll_read(context, into))?;
            if length > 0 {
                return Poll::Ready(Ok(length));
            }
            let Opened { server, unread } = opened.try_recv().map_err(io::Error::other)?;
            this.stream = server;
            this.unread = unread.into();
            this.opened = None;
        }
        if !this.unread.is_empty() {
            return Poll::Ready(this.unread.read(into));
        }
        Pin::new(&mut this.stream).poll_read(context, into)
    }
}

impl AsyncWrite for Handover {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(context)
    }
}
