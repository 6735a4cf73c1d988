//! Serves one page over HTTP, to a bounded number of clients for a bounded time each.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::metrics::CONTENT_TYPE;

/// Further clients wait in the kernel's queue.
const MOST_CLIENTS: usize = 16;
/// The time that a client gets for its request, and again for the answer.
const DEADLINE: Duration = Duration::from_secs(3);
const MAX_REQUEST: usize = 8192;
/// However many clients ask, the machine is read no more often than this.
const FRESH: Duration = Duration::from_secs(1);

/// Answers clients for ever.
pub fn serve(listener: &TcpListener, read: impl FnMut() -> String + Send) {
    let state = Mutex::new((None::<(Instant, Arc<str>)>, read));
    let page = || {
        let (latest, read) = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|(at, _)| at.elapsed() > FRESH);
        let (_, text) = latest.get_or_insert_with(|| {
            let text = read().into();
            (Instant::now(), text)
        });
        Arc::clone(text)
    };
    thread::scope(|scope| {
        for _ in 0..MOST_CLIENTS {
            scope.spawn(|| {
                for client in listener.incoming() {
                    match client {
                        // An error with one client must not affect the others.
                        Ok(client) => _ = answer(client, page),
                        Err(_) => thread::sleep(FRESH),
                    }
                }
            });
        }
    });
}

fn answer(mut client: TcpStream, page: impl Fn() -> Arc<str>) -> io::Result<()> {
    // A timeout of zero is an error, which ends a client whose time is up.
    let left = |start: Instant| Some(DEADLINE.saturating_sub(start.elapsed()));
    let (start, mut request, mut length) = (Instant::now(), [0; MAX_REQUEST], 0);
    while !request[..length].windows(2).any(|end| end == b"\n\n" || end == b"\n\r") {
        client.set_read_timeout(left(start))?;
        match client.read(&mut request[length..])? {
            0 => return Ok(()),
            count => length += count,
        }
    }
    let request = String::from_utf8_lossy(&request[..length]);
    let mut words = request.split([' ', '?']);
    let method = words.next();
    let (status, body) = match (method, words.next()) {
        (Some("GET" | "HEAD"), Some("/metrics" | "/")) => ("200 OK", page()),
        (Some("GET" | "HEAD"), _) => ("404 Not Found", "The metrics are at /metrics.\n".into()),
        _ => ("405 Method Not Allowed", "Only GET is served.\n".into()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {CONTENT_TYPE}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
        body.len()
    );
    let start = Instant::now();
    for part in [&*head, if method == Some("HEAD") { "" } else { &body }] {
        let mut rest = part.as_bytes();
        while !rest.is_empty() {
            client.set_write_timeout(left(start))?;
            rest = &rest[client.write(rest)?..];
        }
    }
    Ok(())
}
