//! From an address to an open TCP stream: name lookup, SQL Browser and proxies.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use base64::Engine;
use futures_util::future::select_ok;
use secrecy::ExposeSecret;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::{sleep, timeout};
use tokio_socks::tcp::Socks5Stream;

use super::failure::Failure;
use crate::config::{Address, Link, Port, Proxy};
use crate::error::{Code, Error};

const BROWSER_PORT: u16 = 1434;
const BROWSER_TRIES: usize = 3;
const BROWSER_WAIT: Duration = Duration::from_secs(1);
/// The head start that each address of a host has on the next.
const STAGGER: Duration = Duration::from_millis(250);
const KEEP_ALIVE: Duration = Duration::from_secs(30);
const MAX_PROXY_REPLY_BYTES: usize = 16 * 1024;

/// The stream, and the server's port as finally used.
pub async fn dial(address: &Address, link: &Link) -> Result<(TcpStream, u16), Failure> {
    let port = match &address.port {
        Port::Number(port) => *port,
        Port::OfInstance(instance) => ask_browser(&address.host, instance).await?,
    };
    let stream = match &link.proxy {
        Some(proxy) => tunnel(proxy, &address.host, port).await?,
        None => connect(&address.host, port, link.multi_subnet_failover).await?,
    };
    let keep_alive = socket2::TcpKeepalive::new().with_time(KEEP_ALIVE).with_interval(Duration::from_secs(5));
    let tuned = stream.set_nodelay(true).and_then(|()| socket2::SockRef::from(&stream).set_tcp_keepalive(&keep_alive));
    tuned.map_err(|error| Failure::lost(format!("The link to {address} was lost: {error}.")))?;
    Ok((stream, port))
}

pub async fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>, Failure> {
    let addresses = tokio::net::lookup_host((host, port)).await.map(Vec::from_iter);
    let found =
        addresses.and_then(|found| if found.is_empty() { Err(io::ErrorKind::NotFound.into()) } else { Ok(found) });
    found.map_err(|error| Failure::lost(format!("The name {host} cannot be resolved: {error}.")))
}

async fn connect(host: &str, port: u16, all_at_once: bool) -> Result<TcpStream, Failure> {
    let addresses = resolve(host, port).await?;
    race(&addresses, all_at_once)
        .await
        .map_err(|error| Failure::lost(format!("{host},{port} cannot be reached: {error}.")))
}

async fn race(addresses: &[SocketAddr], all_at_once: bool) -> io::Result<TcpStream> {
    let Some((first, rest)) = addresses.split_first() else { return Err(io::ErrorKind::NotFound.into()) };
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

async fn ask_browser(host: &str, instance: &str) -> Result<u16, Failure> {
    let addresses = resolve(host, BROWSER_PORT).await?;
    let hint = "Check the instance's name, that TCP/IP is enabled for it, and that SQL Server Browser runs with UDP 1434 \
        open. Or give the port: host,port.";
    let (reply, _) =
        select_ok(addresses.iter().map(|&to| Box::pin(query_browser(to, instance)))).await.map_err(|error| {
            let message = format!("SQL Browser on {host} did not answer for instance {instance}: {error}.");
            Failure::Lost(Error::new(Code::Unavailable, message, hint))
        })?;
    let fields: Vec<&str> = reply.split(';').collect();
    let port = fields.chunks_exact(2).find(|pair| pair[0] == "tcp").and_then(|pair| pair[1].parse().ok());
    port.ok_or_else(|| {
        Error::new(Code::Unavailable, format!("{host}\\{instance} does not listen on TCP."), hint).into()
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
        socket.send(&[&[0x04], instance.as_bytes(), &[0]].concat()).await?;
        if let Ok(length) = timeout(BROWSER_WAIT, socket.recv(&mut reply)).await {
            return Ok(String::from_utf8_lossy(reply.get(3..length?).unwrap_or_default()).into_owned());
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

async fn tunnel(proxy: &Proxy, host: &str, port: u16) -> Result<TcpStream, Failure> {
    let stream = connect(&proxy.host, proxy.port, false).await?;
    let opened =
        if proxy.is_socks { socks(stream, proxy, host, port).await } else { http(stream, proxy, host, port).await };
    opened.map_err(|error| {
        let message = format!("The proxy at {}:{} did not open {host},{port}: {error}.", proxy.host, proxy.port);
        let hint = "Check MSSQL_PROXY, its login, and that the proxy allows this host and port.";
        let failure = if error.kind() == io::ErrorKind::PermissionDenied { Failure::Final } else { Failure::Lost };
        failure(Error::new(Code::Unavailable, message, hint))
    })
}

async fn socks(stream: TcpStream, proxy: &Proxy, host: &str, port: u16) -> io::Result<TcpStream> {
    use tokio_socks::Error::{AuthorizationRequired, NoAcceptableAuthMethods, PasswordAuthFailure};
    let opened = match &proxy.login {
        Some((user, password)) => {
            Socks5Stream::connect_with_password_and_socket(stream, (host, port), user, password.expose_secret()).await
        }
        None => Socks5Stream::connect_with_socket(stream, (host, port)).await,
    };
    opened.map(Socks5Stream::into_inner).map_err(|error| match error {
        PasswordAuthFailure(_) | NoAcceptableAuthMethods | AuthorizationRequired => {
            io::Error::new(io::ErrorKind::PermissionDenied, error)
        }
        other => io::Error::other(other),
    })
}

async fn http(mut stream: TcpStream, proxy: &Proxy, host: &str, port: u16) -> io::Result<TcpStream> {
    let target = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    let authorization = proxy.login.as_ref().map_or_else(String::new, |(user, password)| {
        let login = base64::engine::general_purpose::STANDARD.encode(format!("{user}:{}", password.expose_secret()));
        format!("Proxy-Authorization: Basic {login}\r\n")
    });
    stream.write_all(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{authorization}\r\n").as_bytes()).await?;
    // A byte at a time, so that nothing of the server's is consumed.
    let mut reply = Vec::new();
    while !reply.ends_with(b"\r\n\r\n") && reply.len() < MAX_PROXY_REPLY_BYTES {
        reply.push(stream.read_u8().await?);
    }
    match String::from_utf8_lossy(&reply).split(' ').nth(1).and_then(|status| status.get(..3)?.parse::<u16>().ok()) {
        Some(200..300) => Ok(stream),
        Some(status @ 400..500) => Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("HTTP {status}"))),
        Some(status) => Err(io::Error::other(format!("HTTP {status}"))),
        None => Err(io::Error::other("its reply is not HTTP")),
    }
}
