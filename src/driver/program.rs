//! Runs another program for its output.

use std::ffi::OsStr;
use std::io;
use std::process::{Output, Stdio};

use tokio::process::{Child, Command};

/// An IDE starts this server without a console, and Windows would flash one up for each child.
#[cfg(windows)]
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

/// Windows by itself finds only .exe files, and `az` is az.cmd. PATHEXT would say so, but MCP clients do not pass it on.
const EXTENSIONS: &[&str] = if cfg!(windows) {
    &[".cmd", ".bat"]
} else {
    &[]
};

/// The program is stopped if the returned future is dropped.
pub async fn run(
    program: impl AsRef<OsStr>,
    arguments: &[impl AsRef<OsStr>],
) -> io::Result<Output> {
    let started = start(program.as_ref(), arguments);
    let with_extension = |extension: &&str| {
        let mut script = program.as_ref().to_owned();
        script.push(extension);
        start(&script, arguments).ok()
    };
    let child = started.or_else(|error| EXTENSIONS.iter().find_map(with_extension).ok_or(error))?;
    child.wait_with_output().await
}

fn start(program: &OsStr, arguments: &[impl AsRef<OsStr>]) -> io::Result<Child> {
    command(program).args(arguments).spawn()
}

/// Its output is piped, and it is stopped when its `Child` is dropped.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // Our stdin is the client's pipe. A child could swallow requests from it, or hang on it.
    command.stdin(Stdio::null());
    command.stdout(Stdio::piped());
    command.stderr(Stdio::piped());
    command.kill_on_drop(true);
    #[cfg(windows)]
    command.creation_flags(CREATE_NO_WINDOW);
    command
}
