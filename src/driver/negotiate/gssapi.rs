//! Kerberos through the system's GSSAPI (RFC 2744). The library is loaded on first use, so that only those who log in
//! this way need it.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;

use crate::driver::kerberos_problem::{Complaint, KerberosProblem};

/// MIT's, Heimdal's and Apple's.
const LIBRARIES: [&str; 3] = [
    "libgssapi_krb5.so.2",
    "libgssapi.so.3",
    "/System/Library/Frameworks/GSS.framework/GSS",
];

/// `service@host`. The library finds the host's full name and its realm, as krb5.conf says.
const HOST_BASED_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";

/// The server must prove itself too. Delegation is left out, since it would let the server act as the user anywhere.
const MUTUAL_AUTHENTICATION: u32 = 2;

const CONTINUE_NEEDED: u32 = 1;
const ERROR_BITS: u32 = 0xFFFF_0000;
const NO_CREDENTIALS: u32 = 7 << 16;
const CREDENTIALS_EXPIRED: u32 = 11 << 16;
/// Kerberos numbers its errors from here. The first 128 are those of RFC 4120.
const FIRST_KERBEROS_ERROR: u32 = 0x96C7_3A00;
const MAJOR_STATUS: i32 = 1;
const MINOR_STATUS: i32 = 2;

type Handle = *mut c_void;

#[repr(C)]
struct Buffer {
    length: usize,
    bytes: *const u8,
}

#[repr(C)]
#[cfg_attr(all(target_os = "macos", target_arch = "x86_64"), repr(packed(2)))]
struct Oid {
    length: u32,
    bytes: *const u8,
}

/// Each takes the place for its minor status first, and gives its major status.
struct Functions {
    import_name: unsafe extern "C" fn(&mut u32, &Buffer, &Oid, &mut Handle) -> u32,
    init_sec_context: InitSecContext,
    display_status: unsafe extern "C" fn(&mut u32, u32, i32, Handle, &mut u32, &mut Buffer) -> u32,
    release_buffer: unsafe extern "C" fn(&mut u32, &mut Buffer) -> u32,
    release_name: unsafe extern "C" fn(&mut u32, &mut Handle) -> u32,
    delete_sec_context: unsafe extern "C" fn(&mut u32, &mut Handle, Option<&mut Buffer>) -> u32,
    _library: Library,
}

type InitSecContext = unsafe extern "C" fn(
    minor: &mut u32,
    credentials: Handle,
    context: &mut Handle,
    target: Handle,
    mechanism: Option<&Oid>,
    flags: u32,
    lifetime: u32,
    channel_bindings: Handle,
    input: Option<&Buffer>,
    used_mechanism: Option<&mut Handle>,
    output: &mut Buffer,
    granted_flags: Option<&mut u32>,
    granted_lifetime: Option<&mut u32>,
) -> u32;

static FUNCTIONS: LazyLock<Result<Functions, String>> = LazyLock::new(|| {
    let mut first_error = None;
    for name in LIBRARIES {
        match Functions::load(name) {
            Ok(functions) => return Ok(functions),
            Err(error) => _ = first_error.get_or_insert(error.to_string()),
        }
    }
    Err(first_error.unwrap_or_default())
});

pub struct Context {
    /// For messages.
    pub spn: String,
    name: (String, &'static [u8]),
    target: Handle,
    handle: Handle,
    is_complete: bool,
}

// SAFETY: GSSAPI lets any thread use a handle, as long as only one does at a time. Each such use takes `&mut self`.
unsafe impl Send for Context {}
unsafe impl Sync for Context {}

impl Context {
    pub fn for_spn(spn: &str) -> Self {
        Self::new(spn.to_owned(), (spn.to_owned(), PRINCIPAL_NAME))
    }

    pub fn for_host(host: &str, suffix: &str) -> Self {
        let name = format!("MSSQLSvc@{host}{suffix}");
        Self::new(format!("MSSQLSvc/{host}{suffix}"), (name, HOST_BASED_NAME))
    }

    fn new(spn: String, name: (String, &'static [u8])) -> Self {
        Self {
            spn,
            name,
            target: null_mut(),
            handle: null_mut(),
            is_complete: false,
        }
    }

    pub fn awaits_proof(&self) -> bool {
        !self.is_complete
    }

    /// The next token for the server, which is empty once there is no more to say.
    pub fn step(&mut self, answer: &[u8]) -> Result<Vec<u8>, Complaint> {
        let gss = FUNCTIONS.as_ref().map_err(|cause| Complaint {
            problem: KerberosProblem::NoLibrary,
            cause: cause.clone(),
        })?;
        let mut minor = 0;
        if self.target.is_null() {
            let (name, form) = &self.name;
            let name = Buffer::of(name.as_bytes());
            let form = Oid {
                length: form.len() as u32,
                bytes: form.as_ptr(),
            };
            // SAFETY: both buffers outlive the call, which copies them.
            let major = unsafe { (gss.import_name)(&mut minor, &name, &form, &mut self.target) };
            gss.check(major, minor)?;
        }
        let input = Buffer::of(answer);
        let mut output = Buffer::EMPTY;
        // SAFETY: the handles are null or this library's own, and null asks for each default.
        let major = unsafe {
            (gss.init_sec_context)(
                &mut minor,
                null_mut(),
                &mut self.handle,
                self.target,
                None,
                MUTUAL_AUTHENTICATION,
                0,
                null_mut(),
                Some(&input).filter(|_| !answer.is_empty()),
                None,
                &mut output,
                None,
                None,
            )
        };
        let token = gss.take(output);
        gss.check(major, minor)?;
        self.is_complete = major & CONTINUE_NEEDED == 0;
        Ok(token)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let Ok(gss) = &*FUNCTIONS else {
            return;
        };
        // SAFETY: each handle is this library's own, and is not used again.
        unsafe {
            if !self.handle.is_null() {
                (gss.delete_sec_context)(&mut 0, &mut self.handle, None);
            }
            if !self.target.is_null() {
                (gss.release_name)(&mut 0, &mut self.target);
            }
        }
    }
}

impl Buffer {
    const EMPTY: Self = Self {
        length: 0,
        bytes: null(),
    };

    fn of(bytes: &[u8]) -> Self {
        Self {
            length: bytes.len(),
            bytes: bytes.as_ptr(),
        }
    }
}

impl Functions {
    fn load(name: &str) -> Result<Self, libloading::Error> {
        // SAFETY: the signatures are those of RFC 2744, and the library stays loaded as long as they are kept.
        unsafe {
            let library = Library::new(name)?;
            Ok(Self {
                import_name: *library.get(b"gss_import_name")?,
                init_sec_context: *library.get(b"gss_init_sec_context")?,
                display_status: *library.get(b"gss_display_status")?,
                release_buffer: *library.get(b"gss_release_buffer")?,
                release_name: *library.get(b"gss_release_name")?,
                delete_sec_context: *library.get(b"gss_delete_sec_context")?,
                _library: library,
            })
        }
    }

    /// Copies a buffer that the library has filled, and frees it.
    fn take(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.bytes.is_null() {
            return Vec::new();
        }
        // SAFETY: the library has set the pointer and the length together.
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.bytes, buffer.length).to_vec();
            (self.release_buffer)(&mut 0, &mut buffer);
            bytes
        }
    }

    fn check(&self, major: u32, minor: u32) -> Result<(), Complaint> {
        if major & ERROR_BITS == 0 {
            return Ok(());
        }
        let (status, kind) = match minor {
            0 => (major, MAJOR_STATUS),
            _ => (minor, MINOR_STATUS),
        };
        let mut text = Buffer::EMPTY;
        // SAFETY: null asks for the default mechanism.
        unsafe { (self.display_status)(&mut 0, status, kind, null_mut(), &mut 0, &mut text) };
        Err(Complaint {
            problem: problem_of(major, minor),
            cause: String::from_utf8_lossy(&self.take(text)).into_owned(),
        })
    }
}

fn problem_of(major: u32, minor: u32) -> KerberosProblem {
    const UNKNOWN_SERVICE: u32 = 7;
    const BAD_INTEGRITY: u32 = 31;
    const TICKET_EXPIRED: u32 = 32;
    const TICKET_NOT_YET_VALID: u32 = 33;
    const NOT_FOR_US: u32 = 35;
    const SKEW: u32 = 37;
    const MODIFIED: u32 = 41;
    const BAD_KEY_VERSION: u32 = 44;
    const NO_KEY: u32 = 45;
    const UNKNOWN_REALM: u32 = 154;
    const KDC_UNREACHABLE: u32 = 156;
    const KDC_NOT_RESOLVED: u32 = 220;
    match minor.wrapping_sub(FIRST_KERBEROS_ERROR) {
        UNKNOWN_SERVICE => KerberosProblem::UnknownSpn,
        TICKET_EXPIRED => KerberosProblem::NoTicket,
        TICKET_NOT_YET_VALID | SKEW => KerberosProblem::Clock,
        BAD_INTEGRITY | NOT_FOR_US | MODIFIED | BAD_KEY_VERSION | NO_KEY => {
            KerberosProblem::SpnOfAnother
        }
        UNKNOWN_REALM | KDC_UNREACHABLE | KDC_NOT_RESOLVED => KerberosProblem::NoController,
        _ if matches!(major & ERROR_BITS, NO_CREDENTIALS | CREDENTIALS_EXPIRED) => {
            KerberosProblem::NoTicket
        }
        _ => KerberosProblem::Other,
    }
}
