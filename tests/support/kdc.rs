//! MIT's KDC on loopback, with a realm of its own, and GSSAPI as the scripted server's side of a login.

use std::ffi::{CString, c_char, c_void};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex};

use libloading::Library;
use tempfile::TempDir;

use super::client::Settings;
use super::eventually;
use super::redis::free_port;
use super::server::Server;

pub const DELEGATION: u32 = 1;
pub const MUTUAL: u32 = 2;

pub struct Kdc {
    folder: TempDir,
    process: Option<Child>,
    /// Who has logged in, and with which flags.
    pub accepted: Arc<Mutex<Vec<(String, u32)>>>,
}

impl Kdc {
    /// `ada` has a ticket that could be delegated.
    pub async fn start() -> Self {
        let mut kdc = Self {
            folder: tempfile::tempdir().unwrap(),
            process: None,
            accepted: Arc::default(),
        };
        let (at, port) = (kdc.folder.path().display(), free_port());
        let settings = format!(
            "[libdefaults]\ndefault_realm = CORP.TEST\ndns_lookup_kdc = false\ndns_lookup_realm = false\nrdns = false\n\
             dns_canonicalize_hostname = false\nqualify_shortname = \"\"\nforwardable = true\nudp_preference_limit = 1\n\
             [kdcdefaults]\nkdc_listen = 127.0.0.1:{port}\nkdc_tcp_listen = 127.0.0.1:{port}\n\
             [realms]\nCORP.TEST = {{\nkdc = 127.0.0.1:{port}\ndatabase_name = {at}/principals\nkey_stash_file = {at}/stash\n}}\n"
        );
        std::fs::write(kdc.path("krb5.conf"), settings).unwrap();
        kdc.run("/usr/sbin/kdb5_util", &["create", "-s", "-P", "master"]);
        kdc.add("ada", "ada.keytab");
        let mut command = kdc.command("/usr/sbin/krb5kdc");
        kdc.process = Some(command.arg("-n").spawn().unwrap());
        eventually("the KDC", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        })
        .await;
        kdc.sign_in();
        kdc
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn sign_in(&self) {
        let keytab = self.path("ada.keytab");
        self.run(
            "/usr/bin/kinit",
            &["-k", "-t", keytab.to_str().unwrap(), "ada"],
        );
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// The server gets the key only if `keytab` is `server.keytab`.
    pub fn add(&self, principal: &str, keytab: &str) {
        let admin = |words: String| self.run("/usr/sbin/kadmin.local", &["-q", &words]);
        admin(format!("addprinc -randkey +ok_as_delegate {principal}"));
        admin(format!(
            "ktadd -k {} {principal}",
            self.path(keytab).display()
        ));
    }

    /// A server that has its usual SPN, and whose settings log in as `ada`.
    pub fn server(&self) -> Server {
        let mut server = Server::echoing();
        self.add(
            &format!("MSSQLSvc/127.0.0.1:{}", server.port),
            "server.keytab",
        );
        let (keytab, accepted) = (self.path("server.keytab"), self.accepted.clone());
        server.with_tickets(move |token| {
            let (answer, user) = accept(keytab.to_str().unwrap(), token);
            accepted.lock().unwrap().extend(user.clone());
            (answer, user.is_some())
        });
        server.login = Some(
            Settings::default()
                .with("MSSQL_AUTH", "windows")
                .with("KRB5_CONFIG", self.path("krb5.conf").display())
                .with("KRB5CCNAME", self.path("tickets").display()),
        );
        server
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command.env("KRB5_CONFIG", self.path("krb5.conf"));
        command.env("KRB5_KDC_PROFILE", self.path("krb5.conf"));
        command.env("KRB5CCNAME", self.path("tickets"));
        command
    }

    fn run(&self, program: &str, arguments: &[&str]) {
        let status = self.command(program).args(arguments).status().unwrap();
        assert!(status.success(), "{program} {arguments:?}");
    }
}

impl Drop for Kdc {
    fn drop(&mut self) {
        self.stop();
    }
}

type Handle = *mut c_void;

#[repr(C)]
struct Buffer(usize, *const u8);

#[repr(C)]
struct Store(u32, *const [*const c_char; 2]);

type Acquire = unsafe extern "C" fn(
    &mut u32,
    Handle,
    u32,
    Handle,
    i32,
    &Store,
    &mut Handle,
    Handle,
    Handle,
) -> u32;
type Accept = unsafe extern "C" fn(
    &mut u32,
    &mut Handle,
    Handle,
    &Buffer,
    Handle,
    &mut Handle,
    Handle,
    &mut Buffer,
    &mut u32,
    Handle,
    Handle,
) -> u32;
type Display = unsafe extern "C" fn(&mut u32, Handle, &mut Buffer, Handle) -> u32;

/// The token to answer with, and the user with their flags if the ticket is good. It frees nothing.
fn accept(keytab: &str, token: &[u8]) -> (Vec<u8>, Option<(String, u32)>) {
    const ACCEPTING: i32 = 2;
    let keytab = CString::new(keytab).unwrap();
    let pairs = [
        [c"keytab".as_ptr(), keytab.as_ptr()],
        [c"rcache".as_ptr(), c"none:".as_ptr()],
    ];
    let none = null_mut();
    let (mut key, mut context, mut user, mut flags) = (none, none, none, 0);
    let (mut answer, mut name) = (Buffer(0, null()), Buffer(0, null()));
    // SAFETY: the signatures are those of RFC 2744 and of MIT's credential store extension.
    unsafe {
        let gss = Box::leak(Box::new(Library::new("libgssapi_krb5.so.2").unwrap()));
        let bytes = |buffer: Buffer| match buffer.0 {
            0 => Vec::new(),
            length => std::slice::from_raw_parts(buffer.1, length).to_vec(),
        };
        let acquire = gss.get::<Acquire>(b"gss_acquire_cred_from").unwrap();
        let store = Store(2, pairs.as_ptr());
        assert_eq!(
            acquire(
                &mut 0, none, 0, none, ACCEPTING, &store, &mut key, none, none
            ),
            0
        );
        let accept = gss.get::<Accept>(b"gss_accept_sec_context").unwrap();
        let token = Buffer(token.len(), token.as_ptr());
        if accept(
            &mut 0,
            &mut context,
            key,
            &token,
            none,
            &mut user,
            none,
            &mut answer,
            &mut flags,
            none,
            none,
        ) != 0
        {
            return (bytes(answer), None);
        }
        gss.get::<Display>(b"gss_display_name").unwrap()(&mut 0, user, &mut name, none);
        (
            bytes(answer),
            Some((String::from_utf8(bytes(name)).unwrap(), flags)),
        )
    }
}
