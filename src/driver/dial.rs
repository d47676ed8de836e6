//! From an address to an open stream: name lookup, SQL Browser, proxies and pipes.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use base64::Engine;
use futures_util::future::select_ok;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::{sleep, timeout};
use tokio_socks::tcp::Socks5Stream;

use super::failure::Failure;
use super::keep_alive::KeepAlive;
use super::round_trip::RoundTrip;
use super::ssh;
use crate::config::{Address, Network, Port, Proxy, Relay};

const BROWSER_PORT: u16 = 1434;
/// A late reply to any try counts. No round trip has been measured yet, so they must outlast a slow one.
const BROWSER_TRIES: usize = 5;
const BROWSER_WAIT: Duration = Duration::from_secs(1);
/// The head start that each address of a host has on the next.
const STAGGER: Duration = Duration::from_millis(250);
const MAX_PROXY_REPLY_BYTES: usize = 16 * 1024;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for T {}

pub struct Dialed {
    pub stream: Box<dyn Stream>,
    /// The server's port as finally used. A pipe has none.
    pub port: Option<u16>,
    pub(super) keep_alive: Option<KeepAlive>,
    pub(super) ssh: Option<ssh::Report>,
}

pub async fn dial(
    address: &Address,
    link: &Network,
    round_trip: &RoundTrip,
) -> Result<Dialed, Failure> {
    #[cfg(windows)]
    if link.proxy.is_none()
        && let Some(path) = &address.local_pipe
        && let Ok(dialed) = open_pipe(path).await
    {
        return Ok(dialed);
    }
    let port = match &address.port {
        Port::Number(port) => *port,
        Port::OfInstance(instance) => ask_browser(address, instance).await?,
        #[cfg(windows)]
        Port::Pipe(path) => return open_pipe(path).await,
        #[cfg(windows)]
        Port::LocalDb(instance) => {
            return open_pipe(&super::pipe::of_localdb(instance).await?).await;
        }
    };
    let stream = match &link.proxy {
        Some(Proxy::Ssh(jump)) => {
            let (tunnel, report) = ssh::open(jump, &address.host, port)?;
            return Ok(Dialed {
                stream: Box::new(tunnel),
                port: Some(port),
                keep_alive: None,
                ssh: Some(report),
            });
        }
        Some(Proxy::Relay(relay)) => tunnel(relay, &address.host, port).await?,
        None => connect(&address.host, port, link.multi_subnet_failover).await?,
    };
    let tuned = stream
        .set_nodelay(true)
        .and_then(|()| KeepAlive::of(&stream, round_trip));
    let keep_alive = tuned.map_err(|error| Failure::LinkLost {
        cause: error.to_string(),
    })?;
    Ok(Dialed {
        stream: Box::new(stream),
        port: Some(port),
        keep_alive: Some(keep_alive),
        ssh: None,
    })
}

#[cfg(windows)]
async fn open_pipe(path: &str) -> Result<Dialed, Failure> {
    Ok(Dialed {
        stream: Box::new(super::pipe::open(path).await?),
        port: None,
        keep_alive: None,
        ssh: None,
    })
}

pub async fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>, Failure> {
    let addresses = tokio::net::lookup_host((host, port))
        .await
        .map(Vec::from_iter);
    let found = addresses.and_then(|found| {
        if found.is_empty() {
            Err(io::ErrorKind::NotFound.into())
        } else {
            Ok(found)
        }
    });
    found.map_err(|error| Failure::NameNotResolved {
        host: host.to_owned(),
        cause: error.to_string(),
    })
}

async fn connect(host: &str, port: u16, all_at_once: bool) -> Result<TcpStream, Failure> {
    let addresses = resolve(host, port).await?;
    race(&addresses, all_at_once)
        .await
        .map_err(|error| Failure::Unreachable {
            address: format!("{host},{port}"),
            cause: error.to_string(),
        })
}

async fn race(addresses: &[SocketAddr], all_at_once: bool) -> io::Result<TcpStream> {
    let Some((first, rest)) = addresses.split_first() else {
        return Err(io::ErrorKind::NotFound.into());
    };
    let mut attempt = std::pin::pin!(TcpStream::connect(*first));
    if rest.is_empty() {
        return attempt.await;
    }
    let mut others = Box::pin(race(rest, all_at_once));
    tokio::select! {
        outcome = &mut attempt => return match outcome { Err(_) => others.await, connected => connected },
        () = sleep(if all_at_once { Duration::ZERO } else { STAGGER }) => {}
    }
    tokio::select! {
        outcome = &mut attempt => match outcome { Err(_) => others.await, connected => connected },
        outcome = &mut others => match outcome { Err(_) => attempt.await, connected => connected },
    }
}

async fn ask_browser(address: &Address, instance: &str) -> Result<u16, Failure> {
    let browsers = resolve(&address.host, BROWSER_PORT).await?;
    let queries = browsers
        .iter()
        .map(|&browser| Box::pin(query_browser(browser, instance)));
    let (reply, _) = select_ok(queries)
        .await
        .map_err(|error| Failure::BrowserSilent {
            host: address.host.clone(),
            instance: instance.to_owned(),
            cause: error.to_string(),
        })?;
    let fields: Vec<&str> = reply.split(';').collect();
    let port = fields
        .chunks_exact(2)
        .find(|pair| pair[0] == "tcp")
        .and_then(|pair| pair[1].parse().ok());
    port.ok_or_else(|| Failure::InstanceWithoutTcp {
        address: address.to_string(),
    })
}

/// One CLNT_UCAST_INST exchange of the SQL Server Resolution Protocol.
async fn query_browser(browser: SocketAddr, instance: &str) -> io::Result<String> {
    let any = if browser.is_ipv4() {
        SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0))
    } else {
        (Ipv6Addr::UNSPECIFIED, 0).into()
    };
    let socket = UdpSocket::bind(any).await?;
    socket.connect(browser).await?;
    let mut reply = vec![0; 4096];
    for _ in 0..BROWSER_TRIES {
        socket
            .send(&[&[0x04], instance.as_bytes(), &[0]].concat())
            .await?;
        if let Ok(length) = timeout(BROWSER_WAIT, socket.recv(&mut reply)).await {
            return Ok(
                String::from_utf8_lossy(reply.get(3..length?).unwrap_or_default()).into_owned(),
            );
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

async fn tunnel(proxy: &Relay, host: &str, port: u16) -> Result<TcpStream, Failure> {
    let stream = connect(&proxy.host, proxy.port, false).await?;
    let opened = if proxy.is_socks {
        socks(stream, proxy, host, port).await
    } else {
        http(stream, proxy, host, port).await
    };
    opened.map_err(|error| Failure::Proxy {
        proxy: format!("{}:{}", proxy.host, proxy.port),
        address: format!("{host},{port}"),
        cause: error.to_string(),
        is_refusal: error.kind() == io::ErrorKind::PermissionDenied,
    })
}

async fn socks(stream: TcpStream, proxy: &Relay, host: &str, port: u16) -> io::Result<TcpStream> {
    use tokio_socks::Error::{AuthorizationRequired, NoAcceptableAuthMethods, PasswordAuthFailure};
    let opened = match &proxy.login {
        Some((user, password)) => {
            Socks5Stream::connect_with_password_and_socket(
                stream,
                (host, port),
                user,
                password.reveal(),
            )
            .await
        }
        None => Socks5Stream::connect_with_socket(stream, (host, port)).await,
    };
    opened
        .map(Socks5Stream::into_inner)
        .map_err(|error| match error {
            PasswordAuthFailure(_) | NoAcceptableAuthMethods | AuthorizationRequired => {
                io::Error::new(io::ErrorKind::PermissionDenied, error)
            }
            other => io::Error::other(other),
        })
}

async fn http(
    mut stream: TcpStream,
    proxy: &Relay,
    host: &str,
    port: u16,
) -> io::Result<TcpStream> {
    let target = if host.contains(':') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    };
    let authorization = proxy
        .login
        .as_ref()
        .map_or_else(String::new, |(user, password)| {
            let login = base64::engine::general_purpose::STANDARD
                .encode(format!("{user}:{}", password.reveal()));
            format!("Proxy-Authorization: Basic {login}\r\n")
        });
    stream
        .write_all(
            format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{authorization}\r\n")
                .as_bytes(),
        )
        .await?;
    // A byte at a time, so that nothing of the server's is consumed.
    let mut reply = Vec::new();
    while !reply.ends_with(b"\r\n\r\n") && reply.len() < MAX_PROXY_REPLY_BYTES {
        reply.push(stream.read_u8().await?);
    }
    match String::from_utf8_lossy(&reply)
        .split(' ')
        .nth(1)
        .and_then(|status| status.get(..3)?.parse::<u16>().ok())
    {
        Some(200..300) => Ok(stream),
        Some(status @ 400..500) => Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!("HTTP {status}"),
        )),
        Some(status) => Err(io::Error::other(format!("HTTP {status}"))),
        None => Err(io::Error::other("its reply is not HTTP")),
    }
}
