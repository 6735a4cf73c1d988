//! The far end of the TCP benchmarks. It sends hardly more than it receives, and gives each client a
//! fixed buffer and a limited time.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::net::{RecvFlags, recv};

use super::protocol::{REQUEST_LENGTH, Request, Status, write_numbers};
use crate::error::MicroError;

const MAX_CLIENTS: usize = 32;
const MAX_SESSION: Duration = Duration::from_secs(30);
const MAX_SILENCE: Duration = Duration::from_secs(5);
const ECHO_BUFFER: usize = 4 << 10;
/// A buffer of this size stays in the core's own cache.
const SINK_BUFFER: usize = 256 << 10;
/// A read waits for at most this share of what has come before, so a slow link's window still ends on time.
const SINK_READ_SHARE: f64 = 0.1;
/// Accepting fails at once, over and over, while descriptors are short.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
}

impl Server {
    /// Port 0 takes any free one.
    pub fn bind(address: SocketAddr) -> Result<Self, MicroError> {
        let bound = TcpListener::bind(address)
            .and_then(|listener| Ok(Self { address: listener.local_addr()?, listener }));
        bound.map_err(|cause| MicroError::Listen { address, cause })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves clients until the process ends.
    pub fn serve(self) -> ! {
        let seats = Arc::new(());
        loop {
            match self.listener.accept() {
                Err(_) => thread::sleep(PAUSE_AFTER_FAILURE),
                Ok((mut client, _)) if Arc::strong_count(&seats) > MAX_CLIENTS => {
                    _ = client.write_all(&[Status::Busy as u8]);
                }
                Ok((stream, _)) => {
                    let seat = Arc::clone(&seats);
                    // A client's failure is its own to report.
                    _ = thread::Builder::new().spawn(move || {
                        _ = Session { stream, end: Instant::now() + MAX_SESSION }.hold();
                        drop(seat);
                    });
                }
            }
        }
    }
}

struct Session {
    stream: TcpStream,
    end: Instant,
}

impl Read for Session {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.receive(buffer, RecvFlags::empty())
    }
}

impl Session {
    fn receive(&self, buffer: &mut [u8], flags: RecvFlags) -> io::Result<usize> {
        if Instant::now() >= self.end {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(recv(&self.stream, buffer, flags)?.0)
    }

    fn hold(mut self) -> io::Result<()> {
        self.stream.set_nodelay(true)?;
        self.stream.set_read_timeout(Some(MAX_SILENCE))?;
        self.stream.set_write_timeout(Some(MAX_SILENCE))?;
        let mut opening = [0; REQUEST_LENGTH];
        self.read_exact(&mut opening)?;
        let Some(request) = Request::decode(&opening) else {
            return self.stream.write_all(&[Status::Refused as u8]);
        };
        self.stream.write_all(&[Status::Ready as u8])?;
        match request {
            Request::Echo => self.echo(),
            Request::Sink { warm_up, window } => self.sink(warm_up, window),
        }
    }

    fn echo(&mut self) -> io::Result<()> {
        let mut buffer = [0; ECHO_BUFFER];
        loop {
            match self.read(&mut buffer)? {
                0 => return Ok(()),
                length => self.stream.write_all(&buffer[..length])?,
            }
        }
    }

    fn sink(&self, warm_up: Duration, window: Duration) -> io::Result<()> {
        let (mut buffer, mut received) = (vec![0; SINK_BUFFER], 0);
        // Stops at the first read that ends after `time`, or when the client does.
        let mut discard_for = |time: Duration| {
            let (start, before) = (Instant::now(), received);
            loop {
                // Whole buffers take fewer calls, which is worth a fifth on loopback.
                let wanted = ((received as f64 * SINK_READ_SHARE) as usize).clamp(1, SINK_BUFFER);
                let length = self.receive(&mut buffer[..wanted], RecvFlags::WAITALL)?;
                received += length as u64;
                let elapsed = start.elapsed();
                if length == 0 || elapsed >= time {
                    return io::Result::Ok((received - before, elapsed));
                }
            }
        };
        discard_for(warm_up)?;
        let (timely, time) = discard_for(window)?;
        write_numbers(&self.stream, [timely, time.as_nanos() as u64])?;
        discard_for(MAX_SESSION)?;
        write_numbers(&self.stream, [received])
    }
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, Shutdown};

    use super::*;
    use crate::net::protocol::read_numbers;

    fn started() -> SocketAddr {
        let server = Server::bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let address = server.address();
        thread::spawn(|| server.serve());
        address
    }

    fn answer(address: SocketAddr, opening: &[u8]) -> (u8, TcpStream) {
        let (mut stream, mut status) = (TcpStream::connect(address).unwrap(), [0]);
        stream.write_all(opening).and_then(|()| stream.read_exact(&mut status)).unwrap();
        (status[0], stream)
    }

    #[test]
    fn strangers_and_long_requests_are_refused() {
        let address = started();
        let too_long = Request::Sink { warm_up: Duration::ZERO, window: Duration::from_secs(3600) };
        for opening in [b"GET / HTTP/1.1\r\n".to_vec(), too_long.encode()] {
            assert_eq!(answer(address, &opening).0, Status::Refused as u8);
        }
        assert_eq!(answer(address, &Request::Echo.encode()).0, Status::Ready as u8);
    }

    #[test]
    fn a_slow_stream_is_reported_before_it_fills_a_buffer_and_every_byte_is_counted() {
        let request = Request::Sink { warm_up: Duration::ZERO, window: Duration::from_micros(1) };
        let (_, mut stream) = answer(started(), &request.encode());
        stream.set_read_timeout(Some(MAX_SILENCE.mul_f64(0.9))).unwrap();
        stream.write_all(&[7; 10_000]).unwrap();
        let [timely, _] = read_numbers(&stream).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        assert!((1..10_000).contains(&timely));
        assert_eq!(read_numbers(&stream).unwrap(), [10_000]);
    }

    #[test]
    fn one_client_too_many_is_turned_away() {
        let address = started();
        let _seated: Vec<_> = (0..MAX_CLIENTS).map(|_| TcpStream::connect(address).unwrap()).collect();
        assert_eq!(answer(address, &[]).0, Status::Busy as u8);
    }

    #[test]
    fn a_session_ends_when_its_time_is_up_though_the_client_goes_on() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        client.write_all(b"more").unwrap();
        let mut session = Session { stream: listener.accept().unwrap().0, end: Instant::now() };
        assert_eq!(session.echo().unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
