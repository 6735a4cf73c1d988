//! `process` and `thread`, measured alike and on one CPU.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::time::Duration;
use std::{io, ptr};

use crate::error::{Attempt, Unable};
use crate::harness::Harness;
use crate::os::{self, Usage};
use crate::reading::Check;
use crate::timing::timed;

const WINDOW_MILLIS: u64 = 16;

/// What a task leaves behind to show that it ran.
const MARK: u8 = 42;

pub fn process(harness: &mut Harness) -> Result<(), Unable> {
    // SAFETY: this worker has started no thread.
    let create = || unsafe { os::fork(|| MARK.into()) };
    measure(harness, create, |child| Ok(os::reap(child)? == Some(MARK.into())))
}

/// Creates threads through libc, since Rust's own threads also set up a signal stack and a handle.
pub fn thread(harness: &mut Harness) -> Result<(), Unable> {
    extern "C" fn run(_: *mut c_void) -> *mut c_void {
        ptr::without_provenance_mut(MARK.into())
    }
    let succeeded = |code| if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) };
    let create = || {
        let mut thread = MaybeUninit::uninit();
        // SAFETY: `run` touches nothing, and the handle is read only once the call has written it.
        unsafe {
            let code = libc::pthread_create(thread.as_mut_ptr(), ptr::null(), run, ptr::null_mut());
            succeeded(code).map(|()| thread.assume_init()).trying_to("create a thread")
        }
    };
    measure(harness, create, |thread| {
        let mut left = ptr::null_mut();
        // SAFETY: the thread is joinable, and is joined only here.
        succeeded(unsafe { libc::pthread_join(thread, &raw mut left) }).trying_to("join a thread")?;
        Ok(left.addr() == usize::from(MARK))
    })
}

/// `reap` says whether the task left its mark.
fn measure<Task>(
    harness: &mut Harness,
    create: impl Fn() -> Result<Task, Unable>,
    reap: impl Fn(Task) -> Result<bool, Unable>,
) -> Result<(), Unable> {
    let window = harness.window(WINDOW_MILLIS);
    let creations = harness.sample_undisturbed(window, || {
        let before = Usage::now();
        let (time, task) = timed(&create);
        // Where the new task took the CPU at once, the time holds its run too.
        let kept_the_cpu = before.growth().switches == 0;
        reap(task?).map(|_| kept_the_cpu.then_some(time))
    })?;
    let creations: Vec<Duration> = creations.into_iter().flatten().collect();
    match creations.is_empty() {
        true => harness.skip("create", Unable("the scheduler always ran the new task first".to_owned())),
        false => harness.record(harness.singles("create", creations)),
    }

    let lives = harness.sample_undisturbed(window, || {
        let (time, ran) = timed(|| reap(create()?));
        Ok((time, ran?))
    })?;
    let ran = lives.iter().filter(|(_, ran)| *ran).count();
    let check = Check::within(0.0, "finished tasks", lives.len() as u64, ran as u64);
    harness.record(harness.singles("create-run-reap", lives.iter().map(|(time, _)| *time)).checked(check));
    Ok(())
}
