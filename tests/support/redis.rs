//! A real Redis on loopback.

use std::process::Stdio;

use redis::FromRedisValue;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::eventually;

pub struct Redis {
    pub port: u16,
    pub process: Child,
    _folder: TempDir,
}

pub fn free_port() -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

impl Redis {
    pub async fn start(options: &[&str]) -> Self {
        Self::start_on(free_port(), options).await
    }

    pub async fn start_on(port: u16, options: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let process = Command::new("redis-server")
            .args([
                "--bind",
                "127.0.0.1",
                "--save",
                "",
                "--port",
                &port.to_string(),
            ])
            .args(options)
            .current_dir(folder.path())
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        eventually("Redis", || {
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        })
        .await;
        Self {
            port,
            process,
            _folder: folder,
        }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Runs a command whose words have no spaces.
    pub fn run<T: FromRedisValue>(&self, words: &str) -> T {
        let mut link = redis::Client::open(self.url())
            .unwrap()
            .get_connection()
            .unwrap();
        let words: Vec<&str> = words.split(' ').collect();
        redis::Cmd::new().arg(words).query(&mut link).unwrap()
    }
}
