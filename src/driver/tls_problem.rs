//! Why a TLS handshake failed.

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum TlsProblem {
    #[error("its certificate is not trusted")]
    Untrusted,
    #[error("its certificate is for another name")]
    WrongName,
    #[error("its certificate has expired or is not valid yet")]
    Expired,
    #[error("it shares no TLS version, cipher or key size with this machine")]
    NothingInCommon,
    #[error("it does not speak TDS 8")]
    NoStrictMode,
    #[error("the handshake broke off each time")]
    Unexplained,
}

/// The driver passes on only the text of a TLS error. OpenSSL's is always in English. SChannel's is in the user's
/// language, but ends with its number.
const SIGNS: [(TlsProblem, &[&str], &[u32]); 4] = [
    (
        TlsProblem::WrongName,
        &["hostname mismatch", "IP address mismatch"],
        &[0x800B_010F, 0x8009_0322],
    ),
    (
        TlsProblem::Expired,
        &["has expired", "not yet valid"],
        &[0x800B_0101, 0x8009_0328],
    ),
    (TlsProblem::NothingInCommon, &["too weak", "too small"], &[]),
    (
        TlsProblem::Untrusted,
        &["certificate verify failed"],
        &[0x8009_0325, 0x8009_0327, 0x8009_6004],
    ),
];

/// Windows numbers its verdicts on a certificate in this range.
const CERTIFICATE_CODES: std::ops::Range<u32> = 0x800B_0100..0x800B_0200;

impl TlsProblem {
    /// For a handshake that the TLS library gave up on, over a link that was still open.
    pub(super) fn of(cause: &str) -> Self {
        let code = windows_code(cause);
        for (problem, phrases, codes) in SIGNS {
            if phrases.iter().any(|phrase| cause.contains(phrase))
                || code.is_some_and(|code| codes.contains(&code))
            {
                return problem;
            }
        }
        if code.is_some_and(|code| CERTIFICATE_CODES.contains(&code)) {
            Self::Untrusted
        } else {
            Self::NothingInCommon
        }
    }
}

/// Whether this is an error that SChannel also gives now and then on a sound link: an internal one, a lack of
/// memory, or a message that it could not decrypt or verify.
pub(super) fn may_pass(cause: &str) -> bool {
    const CODES: [u32; 4] = [0x8009_0304, 0x8009_0300, 0x8009_0330, 0x8009_030F];
    windows_code(cause).is_some_and(|code| CODES.contains(&code))
}

/// The HRESULT in the text of an error from Windows.
pub(super) fn windows_code(cause: &str) -> Option<u32> {
    let (_, number) = cause.strip_suffix(')')?.rsplit_once("(os error ")?;
    Some(number.parse::<i32>().ok()?.cast_unsigned())
}

/// The reason alone. OpenSSL puts it among codes, function names and source lines.
pub(super) fn plain_cause(cause: &str) -> String {
    if !cause.starts_with("error:") {
        return cause.trim_end_matches('.').to_owned();
    }
    let verdict = cause
        .strip_suffix(')')
        .and_then(|rest| rest.rsplit_once(" ("))
        .map(|(_, verdict)| verdict);
    verdict
        .or(cause.split(':').nth(4))
        .unwrap_or(cause)
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schannel_errors_are_told_apart_in_any_language() {
        for (cause, problem) in [
            (
                "Der CN-Name stimmt nicht überein. (os error -2146762481)",
                TlsProblem::WrongName,
            ),
            (
                "Une chaîne de certificats a été traitée. (os error -2146762487)",
                TlsProblem::Untrusted,
            ),
            (
                "Un certificado no se encuentra en su período. (os error -2146762495)",
                TlsProblem::Expired,
            ),
            (
                "No common algorithm. (os error -2146893007)",
                TlsProblem::NothingInCommon,
            ),
        ] {
            assert_eq!(TlsProblem::of(cause), problem);
            assert!(!may_pass(cause));
        }
        assert!(may_pass("Internal error. (os error -2146893052)"));
    }
}
