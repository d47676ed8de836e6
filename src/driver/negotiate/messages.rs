//! The few TDS messages of a login, as bytes. MS-TDS 2.2.6 has their layouts.

use futures_util::{AsyncReadExt, AsyncWriteExt};
use tiberius::error::Error as DriverError;

use crate::driver::meter::Link;

type Result<T> = std::result::Result<T, DriverError>;

pub const HEADER_BYTES: usize = 8;
/// The size that holds until the login has agreed on another.
const PACKET_BYTES: usize = 4_096;
const END_OF_MESSAGE: u8 = 1;

const ENCRYPTION_OPTION: u8 = 1;
const END_OF_OPTIONS: u8 = 0xFF;

/// Places in the fixed part of LOGIN7.
const OPTION_FLAGS_2: usize = 25;
const TOKEN_OFFSET: usize = 78;
const TOKEN_LENGTH: usize = 80;
const LONG_TOKEN_LENGTH: usize = 90;
const INTEGRATED_SECURITY: u8 = 0x80;

const SSPI_TOKEN: u8 = 0xED;
const DONE_TOKEN: u8 = 0xFD;

#[derive(Clone, Copy)]
pub enum Kind {
    Reply = 0x04,
    Login = 0x10,
    Token = 0x11,
    Greeting = 0x12,
}

#[derive(Clone, Copy)]
pub enum Level {
    LoginOnly = 0,
    NotSupported = 2,
    Required = 3,
}

pub async fn read(link: &mut impl Link, kind: Kind) -> Result<Vec<u8>> {
    let mut message = Vec::new();
    loop {
        let mut header = [0; HEADER_BYTES];
        link.read_exact(&mut header).await?;
        let length = body_length(&header, kind).ok_or_else(malformed)?;
        let start = message.len();
        message.resize(start + length, 0);
        link.read_exact(&mut message[start..]).await?;
        if header[1] & END_OF_MESSAGE != 0 {
            return Ok(message);
        }
    }
}

pub async fn write(link: &mut impl Link, kind: Kind, message: &[u8]) -> Result<()> {
    // Under TLS, SQL Server wants each packet in a record of its own.
    for packet in in_packets(kind, message).chunks(PACKET_BYTES) {
        link.write_all(packet).await?;
    }
    Ok(link.flush().await?)
}

/// `None` if this is not the header of such a packet.
pub fn body_length(header: &[u8; HEADER_BYTES], kind: Kind) -> Option<usize> {
    if header[0] != kind as u8 {
        return None;
    }
    usize::from(u16::from_be_bytes([header[2], header[3]])).checked_sub(HEADER_BYTES)
}

pub fn in_packets(kind: Kind, message: &[u8]) -> Vec<u8> {
    let bodies = message.chunks(PACKET_BYTES - HEADER_BYTES);
    let count = bodies.len();
    let mut packets = Vec::new();
    for (body, number) in bodies.zip(1..) {
        let status = if number == count { END_OF_MESSAGE } else { 0 };
        let [high, low] = ((HEADER_BYTES + body.len()) as u16).to_be_bytes();
        packets.extend([kind as u8, status, high, low, 0, 0, number as u8, 0]);
        packets.extend(body);
    }
    packets
}

/// Changes the encryption that a PRELOGIN message names, and gives what it had named.
pub fn replace_level(greeting: &mut [u8], level: Level) -> Result<Level> {
    let (options, _) = greeting.as_chunks::<5>();
    let mut options = options.iter().take_while(|it| it[0] != END_OF_OPTIONS);
    let option = options.find(|it| it[0] == ENCRYPTION_OPTION);
    let offset = option.map(|it| usize::from(u16::from_be_bytes([it[1], it[2]])));
    let byte = offset.and_then(|offset| greeting.get_mut(offset));
    match std::mem::replace(byte.ok_or_else(malformed)?, level as u8) {
        0 => Ok(Level::LoginOnly),
        2 => Ok(Level::NotSupported),
        1 | 3 => Ok(Level::Required),
        _ => Err(malformed()),
    }
}

/// `login` is the driver's own LOGIN7, which has no credentials.
pub fn login_with_token(mut login: Vec<u8>, token: &[u8]) -> Vec<u8> {
    let offset = login.len();
    login.extend(token);
    let length = login.len() as u32;
    login[OPTION_FLAGS_2] |= INTEGRATED_SECURITY;
    let mut put = |place: usize, bytes: &[u8]| login[place..][..bytes.len()].copy_from_slice(bytes);
    put(0, &length.to_le_bytes());
    put(TOKEN_OFFSET, &(offset as u16).to_le_bytes());
    let short_length = u16::try_from(token.len()).unwrap_or(u16::MAX);
    put(TOKEN_LENGTH, &short_length.to_le_bytes());
    if short_length == u16::MAX {
        put(LONG_TOKEN_LENGTH, &(token.len() as u32).to_le_bytes());
    }
    login
}

/// The security token that a reply starts with, and what follows it.
pub fn split_off_token(reply: &[u8]) -> (Option<&[u8]>, &[u8]) {
    if let [SSPI_TOKEN, low, high, rest @ ..] = reply
        && let Some((token, rest)) = rest.split_at_checked(u16::from_le_bytes([*low, *high]).into())
    {
        return (Some(token), rest);
    }
    (None, reply)
}

/// A bare DONE neither accepts a login nor refuses it.
pub fn is_verdict(tokens: &[u8]) -> bool {
    tokens.first().is_some_and(|&first| first != DONE_TOKEN)
}

fn malformed() -> DriverError {
    DriverError::Protocol("its answer to a login is not TDS".into())
}
