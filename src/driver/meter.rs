//! A byte budget on the socket. The driver buffers each value whole, so only this can stop a 2 GB one.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use futures_util::io::{AsyncRead, AsyncWrite};
use tokio::io::{AsyncRead as _, AsyncWrite as _, BufReader, ReadBuf};
use tokio::net::TcpStream;

const READ_BUFFER_BYTES: usize = 32 * 1024;

#[derive(Clone, Default)]
pub struct Budget(Arc<AtomicIsize>);

impl Budget {
    pub fn allow(&self, bytes: usize) {
        self.0.store(bytes as isize, Relaxed);
    }

    pub fn is_spent(&self) -> bool {
        self.0.load(Relaxed) < 0
    }
}

pub struct Metered {
    stream: BufReader<TcpStream>,
    budget: Budget,
}

impl Metered {
    pub fn new(stream: TcpStream, budget: Budget) -> Self {
        Self { stream: BufReader::with_capacity(READ_BUFFER_BYTES, stream), budget }
    }
}

impl AsyncRead for Metered {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut [u8]) -> Poll<io::Result<usize>> {
        if self.budget.is_spent() {
            return Poll::Ready(Err(io::Error::other("the reply is larger than allowed")));
        }
        let mut buffer = ReadBuf::new(into);
        ready!(Pin::new(&mut self.stream).poll_read(context, &mut buffer))?;
        self.budget.0.fetch_sub(buffer.filled().len() as isize, Relaxed);
        Poll::Ready(Ok(buffer.filled().len()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
