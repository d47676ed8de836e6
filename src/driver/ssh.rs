//! A stream through the user's own `ssh -W`, which knows their keys, agent, known hosts and jump hosts.

use std::io;
use std::pin::Pin;
use std::process::Stdio;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::watch;

use super::failure::Failure;
use super::program;
use crate::config::JumpHost;
use crate::text::one_line;

/// Nobody could answer a prompt. A jump host that stops answering ends the stream within half a minute.
const OPTIONS: [&str; 4] = [
    "BatchMode=yes",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=2",
    "LogLevel=INFO",
];
/// The end of what ssh prints has its reason. A banner may come before it.
const KEPT_BYTES: usize = 400;
/// For its last words. A master connection that it has started keeps them from ever ending.
const LAST_WORDS_TIME: Duration = Duration::from_millis(300);
/// Trying again would not help with these, and could get this machine banned.
const REFUSALS: [&str; 5] = [
    "Permission denied",
    "Host key verification failed",
    "Too many authentication failures",
    "administratively prohibited",
    "Bad configuration",
];

pub struct Tunnel {
    input: ChildStdin,
    output: ChildStdout,
    /// It is stopped when this is dropped.
    _ssh: Child,
}

/// What ssh has said. It does not say when a tunnel is open, so a failure shows only when the stream ends.
pub struct Report {
    said: watch::Receiver<Vec<u8>>,
    jump_host: String,
    address: String,
}

pub fn open(jump: &JumpHost, host: &str, port: u16) -> Result<(Tunnel, Report), Failure> {
    let (teller, said) = watch::channel(Vec::new());
    let report = Report {
        said,
        jump_host: jump.host.clone(),
        address: format!("{host},{port}"),
    };
    let mut command = program::command("ssh");
    command.stdin(Stdio::piped());
    // Some clients do not pass this on, and Windows' ssh then exits without a word.
    if cfg!(windows) && std::env::var_os("ProgramData").is_none() {
        let drive = std::env::var("SystemDrive").unwrap_or_else(|_| "C:".to_owned());
        command.env("ProgramData", format!(r"{drive}\ProgramData"));
    }
    command.args(["-W", &format!("[{host}]:{port}")]);
    for option in OPTIONS {
        command.args(["-o", option]);
    }
    if let Some(port) = jump.port {
        command.args(["-p", &port.to_string()]);
    }
    if let Some(user) = &jump.user {
        command.args(["-l", user]);
    }
    let started = command.args(["--", &jump.host]).spawn();
    let mut ssh =
        started.map_err(|error| report.failure(format!("ssh cannot be started: {error}"), true))?;
    tokio::spawn(listen(ssh.stderr.take().expect("it is piped"), teller));
    let tunnel = Tunnel {
        input: ssh.stdin.take().expect("it is piped"),
        output: ssh.stdout.take().expect("it is piped"),
        _ssh: ssh,
    };
    Ok((tunnel, report))
}

/// It reads for as long as ssh lives, which would otherwise stop at a full pipe.
async fn listen(mut stderr: ChildStderr, teller: watch::Sender<Vec<u8>>) {
    let mut buffer = [0; KEPT_BYTES];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        teller.send_modify(|said| {
            said.extend(&buffer[..length]);
            said.drain(..said.len().saturating_sub(KEPT_BYTES));
        });
    }
}

impl Report {
    /// For a stream that ended before its first byte. If ssh says nothing, the server may have hung up.
    pub async fn complaint(&mut self) -> Option<Failure> {
        let ending = async { while self.said.changed().await.is_ok() {} };
        let _ = tokio::time::timeout(LAST_WORDS_TIME, ending).await;
        let said = one_line(&String::from_utf8_lossy(&self.said.borrow()));
        let is_refusal = REFUSALS.iter().any(|words| said.contains(words));
        let cause = said.trim_end_matches('.');
        (!cause.is_empty()).then(|| self.failure(cause.to_owned(), is_refusal))
    }

    pub fn silence(&self) -> Failure {
        self.failure("it was closed with no answer".to_owned(), false)
    }

    fn failure(&self, cause: String, is_refusal: bool) -> Failure {
        Failure::Ssh {
            jump_host: self.jump_host.clone(),
            address: self.address.clone(),
            cause,
            is_refusal,
        }
    }
}

impl AsyncRead for Tunnel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.output).poll_read(context, buffer)
    }
}

impl AsyncWrite for Tunnel {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.input).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.input).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.input).poll_shutdown(context)
    }
}
