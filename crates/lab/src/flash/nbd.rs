//! Serves a file to one client by the NBD protocol: the fixed newstyle handshake and simple replies.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Instant;

use isobench_model::dist::Direction;
use isobench_model::units::Bytes;

use super::Flash;

const GREETING: &[u8; 16] = b"NBDMAGICIHAVEOPT";
const FIXED_NEWSTYLE: u16 = 1;
const OPTION_GO: u32 = 7;
const OPTION_REPLY_MAGIC: u64 = 0x0003_e889_0455_65a9;
const REPLY_ACK: u32 = 1;
const REPLY_INFO: u32 = 3;
const REPLY_UNSUPPORTED: u32 = 1 << 31 | 1;
const INFO_EXPORT: u16 = 0;
/// These flags offer no flush and no trim: the buffer counts as safe from a power cut.
const HAS_FLAGS: u16 = 1;
const REQUEST_MAGIC: u32 = 0x2560_9513;
const REPLY_MAGIC: u32 = 0x6744_6698;
const REPLY_HEADER: usize = 16;
const COMMAND_READ: u16 = 0;
const COMMAND_WRITE: u16 = 1;
const COMMAND_DISCONNECT: u16 = 2;
/// The protocol's default limit.
const MAX_PAYLOAD: u32 = 32 << 20;

type Reply = (Instant, Vec<u8>);

/// Returns the client's end. The threads end when the client closes it.
pub fn serve(image: File, flash: Flash) -> io::Result<UnixStream> {
    let (socket, far_end) = UnixStream::pair()?;
    let (replies, due) = mpsc::channel();
    let output = socket.try_clone()?;
    // An error closes the socket, which the guest reports as a failed disk.
    thread::Builder::new().name("lab-disk-replies".into()).spawn(move || send_when_due(output, &due))?;
    thread::Builder::new().name("lab-disk".into()).spawn(move || {
        negotiate(&socket, image.metadata()?.len())?;
        transmit(BufReader::new(socket), &image, flash, &replies)
    })?;
    Ok(far_end)
}

fn take<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn negotiate(mut socket: &UnixStream, size: u64) -> io::Result<()> {
    socket.write_all(&[&GREETING[..], &FIXED_NEWSTYLE.to_be_bytes()].concat())?;
    let _client_flags: [u8; 4] = take(&mut socket)?;
    loop {
        let _magic: [u8; 8] = take(&mut socket)?;
        let (option, length) = (take::<4>(&mut socket)?, u32::from_be_bytes(take(&mut socket)?));
        io::copy(&mut Read::take(socket, length.into()), &mut io::sink())?;
        let mut reply = |kind: u32, data: &[u8]| {
            let (magic, length) = (OPTION_REPLY_MAGIC.to_be_bytes(), (data.len() as u32).to_be_bytes());
            socket.write_all(&[&magic[..], &option, &kind.to_be_bytes(), &length, data].concat())
        };
        if u32::from_be_bytes(option) == OPTION_GO {
            let export = [&INFO_EXPORT.to_be_bytes()[..], &size.to_be_bytes(), &HAS_FLAGS.to_be_bytes()];
            reply(REPLY_INFO, &export.concat())?;
            return reply(REPLY_ACK, &[]);
        }
        reply(REPLY_UNSUPPORTED, &[])?;
    }
}

/// The data moves at once. Only the reply waits.
fn transmit(mut input: impl Read, image: &File, mut flash: Flash, replies: &Sender<Reply>) -> io::Result<()> {
    let (start, mut written) = (Instant::now(), Vec::new());
    loop {
        let (magic, _flags) = (u32::from_be_bytes(take(&mut input)?), take::<2>(&mut input)?);
        let (command, cookie) = (u16::from_be_bytes(take(&mut input)?), take::<8>(&mut input)?);
        let (offset, length) = (u64::from_be_bytes(take(&mut input)?), u32::from_be_bytes(take(&mut input)?));
        if magic != REQUEST_MAGIC || length > MAX_PAYLOAD {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut reply = [&REPLY_MAGIC.to_be_bytes()[..], &[0; 4], &cookie].concat();
        let (direction, outcome) = match command {
            COMMAND_READ => {
                reply.resize(REPLY_HEADER + length as usize, 0);
                (Direction::Read, image.read_exact_at(&mut reply[REPLY_HEADER..], offset))
            }
            COMMAND_WRITE => {
                written.resize(length as usize, 0);
                input.read_exact(&mut written)?;
                (Direction::Write, image.write_all_at(&written, offset))
            }
            COMMAND_DISCONNECT => return Ok(()),
            _ => return Err(io::ErrorKind::Unsupported.into()),
        };
        if outcome.is_err() {
            reply.truncate(REPLY_HEADER);
            reply[4..8].copy_from_slice(&libc::EIO.to_be_bytes());
        }
        let done = flash.admit(start.elapsed().into(), direction, Bytes(length.into()));
        replies.send((start + done.duration(), reply)).map_err(io::Error::other)?;
    }
}

fn send_when_due(mut output: UnixStream, replies: &Receiver<Reply>) -> io::Result<()> {
    replies.iter().try_for_each(|(due, reply)| {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        output.write_all(&reply)
    })
}

#[cfg(test)]
mod tests {
    use isobench_model::lab_disk::Preset;

    use super::*;
    use crate::flash::presets::design;

    fn option(client: &mut UnixStream, option: u32) -> (u32, Vec<u8>) {
        client.write_all(&[&GREETING[8..], &option.to_be_bytes(), &[0, 0, 0, 6], &[0; 6]].concat()).unwrap();
        option_reply(client)
    }

    fn option_reply(client: &mut UnixStream) -> (u32, Vec<u8>) {
        let _magic_and_option: [u8; 12] = take(client).unwrap();
        let kind = u32::from_be_bytes(take(client).unwrap());
        let mut data = vec![0; u32::from_be_bytes(take(client).unwrap()) as usize];
        client.read_exact(&mut data).unwrap();
        (kind, data)
    }

    /// Asks for four bytes, and returns the reply's error number.
    fn request(client: &mut UnixStream, command: u16, offset: u64, data: &[u8]) -> i32 {
        let head = [&REQUEST_MAGIC.to_be_bytes()[..], &[0; 2], &command.to_be_bytes(), b"a cookie"].concat();
        client.write_all(&[&head[..], &offset.to_be_bytes(), &[0, 0, 0, 4], data].concat()).unwrap();
        assert_eq!(take(client).unwrap(), REPLY_MAGIC.to_be_bytes());
        let error = i32::from_be_bytes(take(client).unwrap());
        assert_eq!(&take(client).unwrap(), b"a cookie");
        error
    }

    #[test]
    fn a_client_reads_back_what_it_wrote_and_nothing_past_the_end() {
        let image = tempfile::tempfile().unwrap();
        image.set_len(8192).unwrap();
        let client = &mut serve(image, Flash::new(design(Preset::Flash))).unwrap();
        assert_eq!(&take::<18>(client).unwrap()[..16], GREETING);
        client.write_all(&[0, 0, 0, 1]).unwrap();
        assert_eq!(option(client, 8).0, REPLY_UNSUPPORTED);
        assert_eq!(option(client, OPTION_GO).1[2..10], 8192u64.to_be_bytes());
        assert_eq!(option_reply(client).0, REPLY_ACK);

        assert_eq!(request(client, COMMAND_WRITE, 4096, b"data"), 0);
        assert_eq!(request(client, COMMAND_READ, 8192, &[]), libc::EIO);
        assert_eq!(request(client, COMMAND_READ, 4096, &[]), 0);
        assert_eq!(&take(client).unwrap(), b"data");
    }
}
