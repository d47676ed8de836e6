//! Has the system probe a TCP link. The server's system answers however slow a query is, and needs no grant.

use std::io;
use std::time::Duration;

use socket2::{SockRef, Socket, TcpKeepalive};
use tokio::net::TcpStream;

use super::round_trip::RoundTrip;

const SECOND: Duration = Duration::from_secs(1);

/// A second handle on a link's socket, since the driver owns the first.
pub struct KeepAlive {
    socket: Socket,
    round_trip: RoundTrip,
}

/// While this lives, a link that carries no packets fails within about three seconds.
pub struct CloseProbing<'a>(&'a KeepAlive);

impl KeepAlive {
    pub fn of(stream: &TcpStream, round_trip: &RoundTrip) -> io::Result<Self> {
        let keep_alive = Self {
            socket: SockRef::from(stream).try_clone()?,
            round_trip: round_trip.clone(),
        };
        keep_alive.relax()?;
        Ok(keep_alive)
    }

    pub fn probe_closely(&self) -> io::Result<CloseProbing<'_>> {
        let probing = CloseProbing(self);
        self.set(SECOND, SECOND, self.round_trip.stretch(2 * SECOND, 1))?;
        Ok(probing)
    }

    /// Also applies the latest measure of the round trip.
    pub fn relax(&self) -> io::Result<()> {
        self.set(
            30 * SECOND,
            5 * SECOND,
            self.round_trip.stretch(10 * SECOND, 4),
        )
    }

    /// Probes start after `quiet`. The link fails once they have gone unanswered for `patience`.
    fn set(&self, quiet: Duration, interval: Duration, patience: Duration) -> io::Result<()> {
        // Linux would send an unacknowledged request again for a quarter of an hour.
        #[cfg(target_os = "linux")]
        self.socket
            .set_tcp_user_timeout(Some(patience + SECOND / 2))?;
        let probes = TcpKeepalive::new().with_time(quiet).with_interval(interval);
        let count = patience.div_duration_f32(interval).min(100.0) as u32;
        // Windows Server 2016 and Wine refuse a count, and send their own number of probes.
        self.socket
            .set_tcp_keepalive(&probes.clone().with_retries(count))
            .or_else(|_| self.socket.set_tcp_keepalive(&probes))
    }
}

impl Drop for CloseProbing<'_> {
    fn drop(&mut self) {
        // This fails only on a link that has ended.
        let _ = self.0.relax();
    }
}
