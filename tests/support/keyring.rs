//! A user's folders and credential store, for one test. On Linux the store is GNOME Keyring on a bus of its own.

use std::path::PathBuf;
use std::process::Child;

use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use super::client::Settings;

pub struct User {
    home: TempDir,
    daemons: Vec<Child>,
}

impl User {
    /// Only on Linux can there be no store.
    pub fn without_store() -> Self {
        Self {
            home: tempfile::tempdir().unwrap(),
            daemons: Vec::new(),
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub async fn with_store() -> Self {
        std::future::ready(Self::without_store()).await
    }

    #[cfg(target_os = "linux")]
    pub async fn with_store() -> Self {
        use std::io::Write;
        use std::process::{Command, Stdio};

        let mut user = Self::without_store();
        let variables = user.running(Settings::default()).variables;
        let command = |program: &str, arguments: &[&str]| {
            let mut command = Command::new(format!("/usr/bin/{program}"));
            command.args(arguments).env_clear().envs(&variables);
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            command
        };
        // With no folder of services, the bus starts nothing by itself.
        let rules = format!(
            "<busconfig><listen>{}</listen><policy context='default'><allow own='*'/><allow send_destination='*'/>\
             <allow receive_sender='*'/></policy></busconfig>",
            variables["DBUS_SESSION_BUS_ADDRESS"]
        );
        let rules = user.save("bus.conf", rules);
        let bus = command(
            "dbus-daemon",
            &["--nofork", "--config-file", rules.to_str().unwrap()],
        )
        .spawn();
        user.daemons.push(bus.unwrap());
        super::eventually("the bus", || user.path("bus").exists()).await;

        let keyring = command(
            "gnome-keyring-daemon",
            &["--foreground", "--unlock", "--components=secrets"],
        )
        .spawn();
        let mut keyring = keyring.unwrap();
        keyring.stdin.take().unwrap().write_all(b"unlock").unwrap();
        user.daemons.push(keyring);
        let question = [
            "--session",
            "--print-reply",
            "--dest=org.freedesktop.secrets",
            "/org/freedesktop/secrets/collection/login",
            "org.freedesktop.DBus.Properties.GetAll",
            "string:org.freedesktop.Secret.Collection",
        ];
        super::eventually("the keyring", || {
            command("dbus-send", &question).status().unwrap().success()
        })
        .await;
        user
    }

    /// `settings/` stands for the folder in which programs keep theirs.
    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn save(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn running(&self, settings: Settings) -> Settings {
        let (home, folder) = (self.home.path().display(), self.path("settings"));
        settings
            .with("HOME", &home)
            .with("USERPROFILE", &home)
            .with("XDG_RUNTIME_DIR", &home)
            .with("XDG_CONFIG_HOME", folder.display())
            .with("APPDATA", folder.display())
            .with("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={home}/bus"))
    }

    /// Runs a command in the home folder, with this on its stdin. Gives whether it succeeded, and all that it printed.
    pub async fn types(
        &self,
        input: &str,
        settings: Settings,
        arguments: &[&str],
    ) -> (bool, String) {
        let mut command = self.running(settings).command();
        let mut child = command
            .current_dir(self.home.path())
            .args(arguments)
            .spawn()
            .unwrap();
        let _ = child
            .stdin
            .take()
            .unwrap()
            .write_all(input.as_bytes())
            .await;
        let output = child.wait_with_output().await.unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat());
        (output.status.success(), printed.unwrap())
    }

    /// Whether any of the user's files has this text in the clear.
    pub fn has_on_disk(&self, text: &str) -> bool {
        let mut paths = vec![self.home.path().to_owned()];
        while let Some(path) = paths.pop() {
            paths.extend(
                path.read_dir()
                    .into_iter()
                    .flatten()
                    .map(|it| it.unwrap().path()),
            );
            if String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).contains(text) {
                return true;
            }
        }
        false
    }
}

impl Drop for User {
    fn drop(&mut self) {
        for daemon in &mut self.daemons {
            let _ = daemon.kill();
            let _ = daemon.wait();
        }
    }
}
