//! `tcp-rtt`, `tcp-bandwidth` and `tcp-connect`.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use isobench_model::units::Bytes;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use super::protocol::{MAX_SINK_TIME, Request, Status, read_numbers};
use super::{Server, metric};
use crate::error::{Attempt, Unable};
use crate::harness::{Harness, sample};
use crate::os;
use crate::pool::Pooled;
use crate::reading::{Check, RoundSamples};
use crate::result::{Across, Bench, Entry, Unit};
use crate::timing::timed;

const PATIENCE: Duration = Duration::from_secs(5);
const MESSAGE: usize = 64;
const ROUND_TRIP_MILLIS: u64 = 120;
const MAX_ROUND_TRIPS: usize = 25_000;
/// Each connection leaves a port in TIME_WAIT for a minute.
const MAX_CONNECTIONS: usize = 300;
const SEND_SIZES: [Bytes; 7] =
    [Bytes(64), Bytes::kib(1), Bytes::kib(4), Bytes::kib(16), Bytes::kib(64), Bytes::kib(256), Bytes::mib(1)];
/// The warm-up is as long again: with BBR, a stream takes that to reach its rate even on loopback.
const STREAM_MILLIS: u64 = 54;
/// A real network is burstier than loopback.
const PEER_STREAM_MILLIS: u64 = 100;
/// Slow start doubles the window with each round trip, so this many fill any link.
const SLOW_START_TRIPS: u32 = 20;

/// The peer, or else a server of our own on the partner CPU, which lasts as long as this worker.
fn far_end(harness: &Harness) -> Result<SocketAddr, Unable> {
    if let Some(peer) = harness.settings.peer {
        return Ok(peer);
    }
    let server = Server::bind((Ipv4Addr::LOCALHOST, 0).into()).trying_to("use loopback")?;
    let (address, ours) = (server.address(), harness.conditions.pinned_cpu);
    os::pin_to(harness.conditions.partner_cpu.unwrap_or(ours))?;
    thread::Builder::new().spawn(|| server.serve()).trying_to("start a thread")?;
    os::pin_to(ours).map(|()| address)
}

/// Whether `micro serve` answers there.
pub fn check_reachable(address: SocketAddr) -> Result<(), Unable> {
    open(address, Request::Echo).map(drop)
}

fn open(address: SocketAddr, request: Request) -> Result<TcpStream, Unable> {
    begin(TcpStream::connect_timeout(&address, PATIENCE), address, request)
}

fn begin(
    connected: io::Result<TcpStream>,
    address: SocketAddr,
    request: Request,
) -> Result<TcpStream, Unable> {
    let mut stream = connected.trying_to(format_args!("connect to {address}"))?;
    let mut greet = || {
        stream.set_nodelay(request == Request::Echo)?;
        stream.set_read_timeout(Some(PATIENCE + MAX_SINK_TIME * u32::from(request != Request::Echo)))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.write_all(&request.encode())?;
        let mut status = [0];
        stream.read_exact(&mut status).map(|()| status[0])
    };
    let complaint = match greet() {
        Ok(status) if status == Status::Ready as u8 => return Ok(stream),
        Ok(status) if status == Status::Busy as u8 => "has too many clients",
        Ok(status) if status == Status::Refused as u8 => "speaks another version of isobench's protocol",
        Ok(_) | Err(_) => "does not answer as isobench does",
    };
    Err(Unable(format!("the server at {address} {complaint}")))
}

pub fn round_trip(harness: &mut Harness) -> Result<(), Unable> {
    let mut stream = open(far_end(harness)?, Request::Echo)?;
    let mut number = 0u8;
    let trips = sample(harness.window(ROUND_TRIP_MILLIS), MAX_ROUND_TRIPS, || {
        number = number.wrapping_add(1);
        let (sent, mut echo) = ([number; MESSAGE], [0; MESSAGE]);
        let (time, outcome) = timed(|| stream.write_all(&sent).and_then(|()| stream.read_exact(&mut echo)));
        outcome.map(|()| (time, echo == sent)).trying_to("exchange a message")
    })?;
    let matching = trips.iter().filter(|(_, matches)| *matches).count();
    let check = Check::within(0.0, "echoes", trips.len() as u64, matching as u64);
    let times = trips.iter().map(|(time, _)| *time);
    harness.record(harness.singles(metric(harness, "round-trip"), times).checked(check));
    Ok(())
}

/// Opens one connection at a time, each greeted by the server, so that its backlog cannot overflow.
pub fn connect(harness: &mut Harness) -> Result<(), Unable> {
    let address = far_end(harness)?;
    let lives = sample(harness.window(ROUND_TRIP_MILLIS), MAX_CONNECTIONS, || {
        let (set_up, connected) = timed(|| TcpStream::connect(address));
        let mut stream = begin(connected, address, Request::Echo)?;
        // `close` alone returns at once, so this waits for the other side's FIN.
        let (tear_down, ended) =
            timed(move || stream.shutdown(Shutdown::Write).and_then(|()| stream.read(&mut [0])));
        ended.map(|_| (set_up, tear_down)).trying_to("close a connection")
    })?;
    let (set_ups, tear_downs): (Vec<_>, Vec<_>) = lives.into_iter().unzip();
    harness.record(harness.singles(metric(harness, "set-up"), set_ups));
    harness.record(harness.singles(metric(harness, "tear-down"), tear_downs));
    Ok(())
}

pub fn bandwidth(harness: &mut Harness) -> Result<(), Unable> {
    let address = far_end(harness)?;
    let mut probe = open(address, Request::Echo)?;
    let (trip, echoed) = timed(move || probe.write_all(&[0]).and_then(|()| probe.read_exact(&mut [0])));
    echoed.trying_to("exchange a message")?;
    let usual =
        harness.window(if harness.settings.peer.is_some() { PEER_STREAM_MILLIS } else { STREAM_MILLIS });
    let slow_start =
        harness.settings.peer.map_or(Duration::ZERO, |_| trip * SLOW_START_TRIPS).min(MAX_SINK_TIME / 4);
    let window = slow_start.max(usual);
    for size in SEND_SIZES {
        let stream = open(address, Request::Sink { warm_up: window, window })?;
        let (rate, check) = flood(&stream, size, 2 * window).trying_to("send a stream")?;
        let reading = RoundSamples::new(metric(harness, "stream"), Unit::BytesPerSecond, vec![rate]);
        harness.record(reading.at(Across::SendSize, size).checked(check));
    }
    Ok(())
}

/// Sends until the receiver has timed its window, which takes about `length`. Gives its bytes per second.
fn flood(mut stream: &TcpStream, size: Bytes, length: Duration) -> io::Result<(f64, Check)> {
    let payload: Vec<u8> = (0..size.0).map(|index| index as u8).collect();
    // A thread that waited for the report would be woken whenever the socket had room, and slow the sender.
    let has_report =
        move || recv(stream, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT) != Err(Errno::AGAIN);
    let (start, mut sent) = (Instant::now(), 0);
    while start.elapsed() < length || !has_report() {
        stream.write_all(&payload)?;
        sent += size.0;
    }
    stream.shutdown(Shutdown::Write)?;
    let [bytes, nanoseconds, received] = read_numbers(stream)?;
    Ok((bytes as f64 * 1e9 / nanoseconds.max(1) as f64, Check::within(0.0, "bytes", sent, received)))
}

/// Adds the curve's best point as an entry.
pub fn conclude(pooled: &mut Pooled) {
    for curve in &pooled.curves {
        let best =
            curve.points.iter().max_by(|one, other| one.estimate.median.total_cmp(&other.estimate.median));
        let entry =
            best.map(|best| Entry::measured(Bench::TcpBandwidth, &curve.metric, best.figure(curve.unit)));
        pooled.entries.extend(entry);
    }
}
