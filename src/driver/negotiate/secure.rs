//! TLS as the driver sets it up, with the same library and the same trust.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

#[cfg(not(target_os = "macos"))]
use async_native_tls::{Certificate, TlsConnector, TlsStream};
use futures_util::io::{AsyncRead, AsyncWrite};
#[cfg(target_os = "macos")]
use opentls::{
    Certificate,
    async_io::{TlsConnector, TlsStream},
};
use tiberius::error::Error as DriverError;

use super::messages::{self, HEADER_BYTES, Kind};
use crate::config::Encryption;
use crate::driver::meter::Metered;
use crate::driver::tls::Trust;

type Result<T> = std::result::Result<T, DriverError>;

pub struct Tls {
    pub encryption: Encryption,
    pub trust: Trust,
}

/// Before TDS 8, the handshake travels inside PRELOGIN packets.
pub struct InPackets {
    link: Option<Metered>,
    is_shaking_hands: bool,
    header: [u8; HEADER_BYTES],
    header_bytes_read: usize,
    body_bytes_left: usize,
    /// What TLS has written since its last flush, which goes out as one message.
    flight: Vec<u8>,
    unsent: Vec<u8>,
}

impl Tls {
    pub(super) async fn open_strictly(&self, link: Metered) -> Result<TlsStream<Metered>> {
        let connector = self.connector()?;
        #[cfg(not(target_os = "macos"))]
        let connector = connector.request_alpns(&["tds/8.0"]);
        Ok(connector.connect(self.trust.name.as_str(), link).await?)
    }

    pub(super) async fn open_in_packets(&self, link: Metered) -> Result<TlsStream<InPackets>> {
        let link = InPackets {
            link: Some(link),
            is_shaking_hands: true,
            header: [0; HEADER_BYTES],
            header_bytes_read: 0,
            body_bytes_left: 0,
            flight: Vec::new(),
            unsent: Vec::new(),
        };
        let connector = self.connector()?;
        let mut secured = connector.connect(self.trust.name.as_str(), link).await?;
        secured.get_mut().is_shaking_hands = false;
        Ok(secured)
    }

    fn connector(&self) -> Result<TlsConnector> {
        let mut connector = TlsConnector::new();
        let Some(roots) = &self.trust.more_roots else {
            let connector = connector.danger_accept_invalid_certs(true);
            return Ok(connector
                .danger_accept_invalid_hostnames(true)
                .use_sni(false));
        };
        for root in roots {
            let root = Certificate::from_der(root)
                .map_err(|error| io::Error::other(format!("the CA bundle is bad: {error}")))?;
            connector = connector.add_root_certificate(root);
        }
        Ok(connector)
    }
}

impl InPackets {
    /// For a session of which only the login is encrypted.
    pub fn take_link(&mut self) -> Metered {
        self.link.take().expect("the link is taken once")
    }

    fn poll_body(&mut self, context: &mut Context<'_>, into: &mut [u8]) -> Poll<io::Result<usize>> {
        while self.body_bytes_left == 0 {
            let missing = &mut self.header[self.header_bytes_read..];
            let length = ready!(pinned(&mut self.link)?.poll_read(context, missing))?;
            if length == 0 {
                return Poll::Ready(Ok(0));
            }
            self.header_bytes_read += length;
            if self.header_bytes_read == HEADER_BYTES {
                self.header_bytes_read = 0;
                self.body_bytes_left = messages::body_length(&self.header, Kind::Greeting)
                    .ok_or(io::ErrorKind::InvalidData)?;
            }
        }
        let room = into.len().min(self.body_bytes_left);
        let length = ready!(pinned(&mut self.link)?.poll_read(context, &mut into[..room]))?;
        self.body_bytes_left -= length;
        Poll::Ready(Ok(length))
    }

    fn poll_send_flight(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flight = std::mem::take(&mut self.flight);
        self.unsent
            .extend(messages::in_packets(Kind::Greeting, &flight));
        while !self.unsent.is_empty() {
            let length = ready!(pinned(&mut self.link)?.poll_write(context, &self.unsent))?;
            if length == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.unsent.drain(..length);
        }
        pinned(&mut self.link)?.poll_flush(context)
    }
}

fn pinned(link: &mut Option<Metered>) -> io::Result<Pin<&mut Metered>> {
    Ok(Pin::new(link.as_mut().ok_or(io::ErrorKind::NotConnected)?))
}

impl AsyncRead for InPackets {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        if !self.is_shaking_hands {
            return pinned(&mut self.link)?.poll_read(context, into);
        }
        ready!(self.poll_send_flight(context))?;
        self.poll_body(context, into)
    }
}

impl AsyncWrite for InPackets {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if !self.is_shaking_hands {
            return pinned(&mut self.link)?.poll_write(context, bytes);
        }
        self.flight.extend(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_send_flight(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        pinned(&mut self.link)?.poll_close(context)
    }
}
