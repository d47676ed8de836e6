//! Windows's Negotiate package, which uses Kerberos where the domain has the server's SPN, and otherwise NTLM.

use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{
    SEC_E_DOWNGRADE_DETECTED, SEC_E_NO_AUTHENTICATING_AUTHORITY, SEC_E_NO_CREDENTIALS,
    SEC_E_TARGET_UNKNOWN, SEC_E_TIME_SKEW, SEC_E_WRONG_PRINCIPAL,
};
use windows_sys::Win32::Networking::WinSock::{
    ADDRINFOW, AI_CANONNAME, FreeAddrInfoW, GetAddrInfoW,
};
use windows_sys::Win32::Security::Authentication::Identity::{
    AcquireCredentialsHandleW, DeleteSecurityContext, FreeCredentialsHandle, ISC_REQ_CONNECTION,
    ISC_REQ_INTEGRITY, ISC_REQ_MUTUAL_AUTH, InitializeSecurityContextW, SECBUFFER_TOKEN,
    SECBUFFER_VERSION, SECPKG_CRED_OUTBOUND, SECURITY_NATIVE_DREP, SecBuffer, SecBufferDesc,
};
use windows_sys::Win32::Security::Credentials::SecHandle;
use windows_sys::core::w;

use crate::driver::kerberos_problem::{Complaint, KerberosProblem};

/// The most that the `MaxTokenSize` policy can be.
const MAX_TOKEN_BYTES: usize = 65_535;
/// Delegation is left out, since it would let the server act as the user anywhere.
const REQUIREMENTS: u32 = ISC_REQ_MUTUAL_AUTH | ISC_REQ_INTEGRITY | ISC_REQ_CONNECTION;

pub struct Context {
    pub spn: String,
    credentials: Option<SecHandle>,
    handle: Option<SecHandle>,
}

impl Context {
    pub fn for_spn(spn: &str) -> Self {
        Self {
            spn: spn.to_owned(),
            credentials: None,
            handle: None,
        }
    }

    /// SQL Server registers its SPN under its full name, and people type the short one or an alias.
    pub fn for_host(host: &str, suffix: &str) -> Self {
        let full_name = canonical_name(host);
        let host = full_name.as_deref().unwrap_or(host);
        Self::for_spn(&format!("MSSQLSvc/{host}{suffix}"))
    }

    /// Negotiate may settle on NTLM, in which a server proves nothing, so no proof can be demanded.
    pub fn awaits_proof(&self) -> bool {
        false
    }

    /// The next token for the server, which is empty once there is no more to say.
    pub fn step(&mut self, answer: &[u8]) -> Result<Vec<u8>, Complaint> {
        let credentials = match self.credentials {
            Some(credentials) => credentials,
            None => *self.credentials.insert(current_user()?),
        };
        let mut answer = answer.to_vec();
        let mut token = vec![0; MAX_TOKEN_BYTES];
        let (mut input, mut output) = (buffer(&mut answer), buffer(&mut token));
        let (inputs, mut outputs) = (list_of(&mut input), list_of(&mut output));
        let (earlier, inputs) = match &self.handle {
            Some(handle) => (&raw const *handle, &raw const inputs),
            None => (null(), null()),
        };
        let spn = wide(&self.spn);
        let mut handle = self.handle.unwrap_or_default();
        // SAFETY: every pointer is null where that is allowed, or to a value that outlives the call.
        check(unsafe {
            InitializeSecurityContextW(
                &credentials,
                earlier,
                spn.as_ptr(),
                REQUIREMENTS,
                0,
                SECURITY_NATIVE_DREP,
                inputs,
                0,
                &mut handle,
                &mut outputs,
                &mut 0,
                &mut 0,
            )
        })?;
        self.handle = Some(handle);
        token.truncate(output.cbBuffer as usize);
        Ok(token)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: Windows has made each handle, and neither is used again.
        unsafe {
            if let Some(handle) = &self.handle {
                DeleteSecurityContext(handle);
            }
            if let Some(credentials) = &self.credentials {
                FreeCredentialsHandle(credentials);
            }
        }
    }
}

fn current_user() -> Result<SecHandle, Complaint> {
    let mut credentials = SecHandle::default();
    // SAFETY: null asks for the user of this process.
    check(unsafe {
        AcquireCredentialsHandleW(
            null(),
            w!("Negotiate"),
            SECPKG_CRED_OUTBOUND,
            null(),
            null(),
            None,
            null(),
            &mut credentials,
            &mut 0,
        )
    })?;
    Ok(credentials)
}

fn canonical_name(host: &str) -> Option<String> {
    let hints = ADDRINFOW {
        ai_flags: AI_CANONNAME as i32,
        ..Default::default()
    };
    let mut found = null_mut();
    // SAFETY: on success `found` is a list that is ours to free, and its name is null or ends in a zero.
    unsafe {
        if GetAddrInfoW(wide(host).as_ptr(), null(), &hints, &mut found) != 0 {
            return None;
        }
        let name = (*found).ai_canonname;
        let mut units = Vec::new();
        while !name.is_null() && *name.add(units.len()) != 0 {
            units.push(*name.add(units.len()));
        }
        FreeAddrInfoW(found);
        String::from_utf16(&units).ok().filter(|it| !it.is_empty())
    }
}

fn check(status: i32) -> Result<(), Complaint> {
    let problem = match status {
        0.. => return Ok(()),
        SEC_E_NO_CREDENTIALS => KerberosProblem::NoTicket,
        SEC_E_NO_AUTHENTICATING_AUTHORITY | SEC_E_DOWNGRADE_DETECTED => {
            KerberosProblem::NoController
        }
        SEC_E_TARGET_UNKNOWN => KerberosProblem::UnknownSpn,
        SEC_E_WRONG_PRINCIPAL => KerberosProblem::SpnOfAnother,
        SEC_E_TIME_SKEW => KerberosProblem::Clock,
        _ => KerberosProblem::Other,
    };
    let cause = std::io::Error::from_raw_os_error(status).to_string();
    Err(Complaint { problem, cause })
}

fn buffer(bytes: &mut [u8]) -> SecBuffer {
    SecBuffer {
        cbBuffer: bytes.len() as u32,
        BufferType: SECBUFFER_TOKEN,
        pvBuffer: bytes.as_mut_ptr().cast(),
    }
}

fn list_of(buffer: &mut SecBuffer) -> SecBufferDesc {
    SecBufferDesc {
        ulVersion: SECBUFFER_VERSION,
        cBuffers: 1,
        pBuffers: buffer,
    }
}

fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().chain([0]).collect()
}
