//! `icmp-rtt`: echo requests, one at a time.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use rustix::net::{AddressFamily, SocketFlags, SocketType, ipproto, socket_with};

use super::metric;
use crate::error::{Attempt, Unable};
use crate::harness::{Harness, sample};

const WINDOW_MILLIS: u64 = 40;
/// A peer gets few pings, since its network may take more for a flood.
const MAX_PINGS: usize = 5000;
const MAX_PEER_PINGS: usize = 300;
const PATIENCE: Duration = Duration::from_secs(1);
const HEADER: usize = 8;
const PACKET: usize = 64;

struct Pinger {
    /// Whatever its protocol, a datagram socket takes these calls.
    socket: UdpSocket,
    is_raw: bool,
    is_v6: bool,
    sequence: u16,
}

pub fn round_trip(harness: &mut Harness) -> Result<(), Unable> {
    let (mut target, limit) = match harness.settings.peer {
        Some(peer) => (peer, MAX_PEER_PINGS),
        None => (SocketAddr::new(Ipv4Addr::LOCALHOST.into(), 0), MAX_PINGS),
    };
    target.set_port(0);
    let mut pinger = Pinger::open(target.ip())?;
    let action = format!("ping {}", target.ip());
    pinger
        .socket
        .connect(target)
        .and_then(|()| pinger.socket.set_read_timeout(Some(PATIENCE)))
        .trying_to(&action)?;
    let answers = sample(harness.window(WINDOW_MILLIS), limit, || pinger.ping().trying_to(&action))?;
    if answers.iter().all(Option::is_none) {
        return Err(Unable(format!("{} does not answer pings", target.ip())));
    }
    if answers.contains(&None) {
        harness.warn("some pings went unanswered, and are left out");
    }
    let reading = harness.singles(metric(harness, "round-trip"), answers.into_iter().flatten());
    harness.record(reading.noting(if pinger.is_raw { "raw socket" } else { "ping socket" }));
    Ok(())
}

impl Pinger {
    fn open(target: IpAddr) -> Result<Self, Unable> {
        let is_v6 = target.is_ipv6();
        let (family, protocol) = if is_v6 {
            (AddressFamily::INET6, ipproto::ICMPV6)
        } else {
            (AddressFamily::INET, ipproto::ICMP)
        };
        let open = |kind| socket_with(family, kind, SocketFlags::CLOEXEC, Some(protocol));
        let (socket, is_raw) = match open(SocketType::DGRAM) {
            Ok(socket) => (socket, false),
            Err(first) => {
                let refusal = |second| {
                    Unable(format!(
                        "no ping socket ({first}) and no raw one ({second}); \
                         add your group to net.ipv4.ping_group_range, or run as root"
                    ))
                };
                (open(SocketType::RAW).map_err(refusal)?, true)
            }
        };
        Ok(Self { socket: socket.into(), is_raw, is_v6, sequence: 0 })
    }

    /// Returns the round trip's time, or `None` if no answer came.
    fn ping(&mut self) -> io::Result<Option<Duration>> {
        self.sequence = self.sequence.wrapping_add(1);
        let (request_type, reply_type) = if self.is_v6 { (128, 129) } else { (8, 0) };
        let request = echo_request(request_type, self.sequence, std::process::id());
        let (mut buffer, start) = ([0; 4 * PACKET], Instant::now());
        self.socket.send(&request)?;
        // A raw socket also hears other programs' replies, and on loopback our own request.
        loop {
            let (received, time) = (self.socket.recv(&mut buffer), start.elapsed());
            match received {
                Ok(length) if answers(&buffer[..length], reply_type, &request) => return Ok(Some(time)),
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                _ if time >= PATIENCE => return Ok(None),
                _ => {}
            }
        }
    }
}

/// The sender's name goes in the payload, since a ping socket rewrites the header's identifier.
fn echo_request(kind: u8, sequence: u16, sender: u32) -> [u8; PACKET] {
    let mut packet = [0; PACKET];
    packet[0] = kind;
    packet[HEADER - 2..HEADER].copy_from_slice(&sequence.to_be_bytes());
    packet[HEADER..HEADER + 4].copy_from_slice(&sender.to_be_bytes());
    // The kernel works the checksum out again for all but a raw IPv4 socket.
    let checksum = checksum(&packet);
    packet[2..4].copy_from_slice(&checksum.to_be_bytes());
    packet
}

fn checksum(packet: &[u8]) -> u16 {
    let ones_complement_add = |sum: u16, word: &[u8; 2]| {
        let (sum, carried) = sum.overflowing_add(u16::from_be_bytes(*word));
        sum + u16::from(carried)
    };
    !packet.as_chunks().0.iter().fold(0, ones_complement_add)
}

/// Reads from the end, since a raw IPv4 socket puts the IP header in front.
fn answers(received: &[u8], reply_type: u8, request: &[u8; PACKET]) -> bool {
    let reply = received.last_chunk::<PACKET>();
    reply.is_some_and(|reply| reply[0] == reply_type && reply[HEADER - 2..] == request[HEADER - 2..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packet_with_its_checksum_sums_to_zero() {
        assert_eq!(checksum(&[0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7]), 0x220d);
        assert_eq!(checksum(&echo_request(8, u16::MAX, u32::MAX)), 0);
    }

    #[test]
    fn only_the_reply_to_this_request_counts() {
        let request = echo_request(8, 5, 77);
        let behind_ip_header = [&[0x45; 20], &echo_request(0, 5, 77)[..]].concat();
        assert!(answers(&behind_ip_header, 0, &request) && answers(&behind_ip_header[20..], 0, &request));
        for other in [&request[..], &echo_request(0, 4, 77), &echo_request(0, 5, 78), &[0; 3]] {
            assert!(!answers(other, 0, &request));
        }
    }
}
