//! What a client and `micro serve` say to each other. Numbers are big-endian.
//!
//! The client opens with a [`Request`], and the server answers with one byte, a [`Status`]. The
//! session ends when the client shuts its side.

use std::io::{self, Read, Write};
use std::time::Duration;

/// The last byte is the protocol's version.
const MAGIC: [u8; 7] = *b"isobch1";
pub const REQUEST_LENGTH: usize = 16;
pub const MAX_SINK_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Send back whatever comes.
    Echo,
    /// Discard what comes. Send the bytes and nanoseconds of the window, and at the end all the bytes.
    Sink { warm_up: Duration, window: Duration },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Status {
    Ready = 0xb1,
    Busy = 0xb2,
    Refused = 0xb3,
}

impl Request {
    /// A request is the magic, a kind, and two counts of microseconds.
    pub fn encode(self) -> Vec<u8> {
        let (kind, times) = match self {
            Self::Echo => (b'e', [Duration::ZERO; 2]),
            Self::Sink { warm_up, window } => (b's', [warm_up, window]),
        };
        let micros = times.map(|time| u32::try_from(time.as_micros()).unwrap_or(u32::MAX).to_be_bytes());
        [&MAGIC[..], &[kind], micros.as_flattened()].concat()
    }

    /// Returns `None` for bytes that are no request, and for a request of more time than a server grants.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (kind, times) = bytes.strip_prefix(&MAGIC)?.split_first()?;
        let (&[warm_up, window], []) = times.as_chunks() else { return None };
        let [warm_up, window] =
            [warm_up, window].map(|micros| Duration::from_micros(u32::from_be_bytes(micros).into()));
        match kind {
            b'e' if (warm_up + window).is_zero() => Some(Self::Echo),
            b's' if !window.is_zero() && warm_up + window <= MAX_SINK_TIME => {
                Some(Self::Sink { warm_up, window })
            }
            _ => None,
        }
    }
}

pub fn write_numbers<const N: usize>(mut to: impl Write, numbers: [u64; N]) -> io::Result<()> {
    to.write_all(numbers.map(u64::to_be_bytes).as_flattened())
}

pub fn read_numbers<const N: usize>(mut from: impl Read) -> io::Result<[u64; N]> {
    let mut numbers = [[0; 8]; N];
    from.read_exact(numbers.as_flattened_mut())?;
    Ok(numbers.map(u64::from_be_bytes))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_request_reads_back_only_within_the_limit(warm_up in 0..12_000_000u64, window in 1..12_000_000u64) {
            let request = Request::Sink { warm_up: Duration::from_micros(warm_up), window: Duration::from_micros(window) };
            let granted = (warm_up + window <= 10_000_000).then_some(request);
            prop_assert_eq!(Request::decode(&request.encode()), granted);
        }

        #[test]
        fn only_what_a_client_would_send_is_taken(is_echo: bool, at in 0..REQUEST_LENGTH, byte: u8, length in 14..18usize) {
            let sink = Request::Sink { warm_up: Duration::ZERO, window: Duration::from_secs(1) };
            let mut bytes = if is_echo { Request::Echo } else { sink }.encode();
            prop_assert_eq!(bytes.len(), REQUEST_LENGTH);
            bytes[at] = byte;
            bytes.resize(length, 0);
            prop_assert!(Request::decode(&bytes).is_none_or(|request| request.encode() == bytes));
        }
    }
}
