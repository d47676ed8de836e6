//! A connection through the real `ssh`, to a real `sshd` on loopback that knows only the keys made here.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use serde_json::json;
use tempfile::TempDir;

use crate::network::{assert_works, attempt};
use crate::support::client::Settings;
use crate::support::server::{Server, settings_for};
use crate::support::{assert_has, assert_mentions, eventually};

struct JumpHost {
    folder: TempDir,
    sshd: Child,
    port: u16,
}

impl JumpHost {
    async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let at = folder.path().display().to_string();
        let write =
            |name: &str, text: String| std::fs::write(folder.path().join(name), text).unwrap();
        for key in ["host", "user", "stranger"] {
            let made = Command::new("ssh-keygen")
                .args([
                    "-q",
                    "-t",
                    "ed25519",
                    "-N",
                    "",
                    "-f",
                    &format!("{at}/{key}"),
                ])
                .status();
            assert!(made.unwrap().success());
        }
        let port = free_port();
        write(
            "sshd_config",
            format!(
                "ListenAddress 127.0.0.1:{port}\nHostKey {at}/host\nAuthorizedKeysFile {at}/user.pub\nStrictModes no\n\
                 PidFile none\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitOpen 127.0.0.1:*\n"
            ),
        );
        let host_key = std::fs::read_to_string(folder.path().join("host.pub")).unwrap();
        write("known_hosts", format!("[127.0.0.1]:{port} {host_key}"));
        write(
            "config",
            format!(
                "Host stranger\nIdentityFile {at}/stranger\nHost unknown\nUserKnownHostsFile /dev/null\n\
                 Host * !stranger\nIdentityFile {at}/user\n\
                 Host *\nHostName 127.0.0.1\nPort {port}\nIdentitiesOnly yes\nUserKnownHostsFile {at}/known_hosts\n"
            ),
        );
        // ssh finds its settings by the account, and not by HOME.
        write(
            "ssh",
            format!("#!/bin/sh\necho $$ > {at}/pid\nexec /usr/bin/ssh -F {at}/config \"$@\"\n"),
        );
        std::fs::set_permissions(
            folder.path().join("ssh"),
            std::fs::Permissions::from_mode(0o755),
        )
        .unwrap();
        // Only an sshd that runs as root needs this, and only root can make it.
        let _ = std::fs::create_dir_all("/run/sshd");
        let sshd = Command::new("/usr/sbin/sshd")
            .args(["-D", "-e", "-f", &format!("{at}/sshd_config")])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        eventually("sshd listens", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        })
        .await;
        Self { folder, sshd, port }
    }

    fn before(&self, settings: Settings, host: &str) -> Settings {
        settings
            .with("PATH", self.folder.path().display())
            .with("MSSQL_PROXY", format!("ssh://{host}"))
    }

    fn latest_ssh(&self) -> String {
        let pid = std::fs::read_to_string(self.folder.path().join("pid"));
        pid.unwrap().trim().to_owned()
    }
}

impl Drop for JumpHost {
    fn drop(&mut self) {
        let _ = self.sshd.kill();
        let _ = self.sshd.wait();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_query_runs_through_a_tunnel_and_outlives_it() {
    let (server, jump) = (Server::echoing(), JumpHost::start().await);
    assert_works(jump.before(server.settings(), &format!("jump:{}", jump.port))).await;
    let settings = jump
        .before(server.settings(), "jump")
        .with("MSSQL_POOL_MAX", 1);
    let mcp = settings.with("MSSQL_LOCK_CONNECTION", false).start().await;
    assert_has(&mcp.query("SELECT 2").await, json!({"rows": [[2]]}));
    let first = jump.latest_ssh();
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -9 {first}")])
            .status()
            .unwrap()
            .success()
    );
    assert_has(&mcp.query("SELECT 3").await, json!({"rows": [[3]]}));
    assert_ne!(jump.latest_ssh(), first);

    let other = json!({"name": "other", "host": "127.0.0.1", "user": "u", "password": "p"});
    assert_mentions(
        &mcp.call("connect", other).await["error"],
        "Only the user can add",
    );
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn each_failure_has_what_ssh_said() {
    let (server, jump) = (Server::echoing(), JumpHost::start().await);
    let by_name = server
        .settings()
        .with("MSSQL_HOST", format!("localhost,{}", server.port));
    let without_ssh = jump
        .before(server.settings(), "jump")
        .with("PATH", "/nowhere");
    for (settings, expected) in [
        (
            jump.before(server.settings(), "stranger"),
            "Permission denied",
        ),
        (
            jump.before(server.settings(), "nobody-at-all@jump"),
            "Permission denied",
        ),
        (
            jump.before(server.settings(), "unknown"),
            "Host key verification failed",
        ),
        (jump.before(by_name, "jump"), "administratively prohibited"),
        (without_ssh, "ssh cannot be started"),
    ] {
        assert_mentions(&attempt(settings).await["error"], expected);
    }
    let (is_valid, report, _) = jump
        .before(settings_for(free_port()), "jump")
        .run(&["--validate"])
        .await;
    assert!(
        !is_valid && report.contains("Connection refused"),
        "{report}"
    );
    assert!(server.seen().logins.is_empty());
}

#[test]
fn a_name_that_ssh_could_misread_is_refused() {
    for proxy in [
        "ssh://-oProxyCommand=x",
        "ssh://-l@jump",
        "ssh://a%60b@jump",
        "ssh://ann:secret@jump",
    ] {
        let error = settings_for(1)
            .with("MSSQL_PROXY", proxy)
            .load()
            .unwrap_err();
        assert!(
            error.to_json().contains("ssh://[user@]host") && !error.to_json().contains("secret")
        );
    }
}
