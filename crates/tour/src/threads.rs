//! Runs a tour. One thread serves the keys and another the rig, so that a stalled machine never stalls the screen.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use isobench_experiments::tour_calibration::TourCalibration;
use isobench_model::rig::{Rig, RigError, RigEvent};
use isobench_model::units::Seconds;
use isobench_tui::screen::Screen;
use ratatui::crossterm::event::KeyCode;

use crate::calibrated::Calibrated;
use crate::chapter::Book;
use crate::state::TourState;
use crate::view;

/// The longest that a key waits to reach the rig, and the rig's news to reach the screen.
const TICK: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum TourError {
    #[error(transparent)]
    Rig(#[from] RigError),
    #[error("cannot use the terminal: {0}")]
    Terminal(#[from] io::Error),
}

struct Shared<'a>(Mutex<TourState<'a>>);

impl<'a> Shared<'a> {
    fn lock(&self) -> MutexGuard<'_, TourState<'a>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ends the tour for both threads when either leaves, even by a panic.
struct StopOnDrop<'s, 'a>(&'s Shared<'a>);

impl Drop for StopOnDrop<'_, '_> {
    fn drop(&mut self) {
        self.0.lock().is_over = true;
    }
}

/// Starts at the chapter at `chapter_index`, and leaves there the index of the chapter at which the tour ended.
pub fn run(
    rig: &mut dyn Rig,
    calibration: TourCalibration,
    book: &Book,
    origin: &str,
    chapter_index: &mut usize,
) -> Result<(), TourError> {
    let shared = Shared(Mutex::new(TourState::new(book, Calibrated(calibration), origin, *chapter_index)));
    let outcome = std::thread::scope(|scope| {
        let screen = std::thread::Builder::new().spawn_scoped(scope, || serve_screen(StopOnDrop(&shared)))?;
        let served = serve_rig(rig, StopOnDrop(&shared));
        screen.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(served?)
    });
    *chapter_index = shared.lock().chapter_index;
    outcome
}

fn serve_rig(rig: &mut dyn Rig, stop_on_drop: StopOnDrop) -> Result<(), RigError> {
    let shared = stop_on_drop.0;
    while !shared.lock().is_over {
        let wanted = shared.lock().next_request();
        wanted.map(|wanted| rig.request(&wanted)).transpose()?;
        match rig.event_within(Seconds::from(TICK))? {
            Some(RigEvent::Sample(sample)) => shared.lock().see(*sample),
            Some(RigEvent::Answered(_, answer)) => shared.lock().answered(answer.map(drop))?,
            Some(RigEvent::Finished(..)) | None => {}
        }
    }
    Ok(())
}

fn serve_screen(stop_on_drop: StopOnDrop) -> io::Result<()> {
    let (shared, mut screen) = (stop_on_drop.0, Screen::open()?);
    while !shared.lock().is_over {
        screen.draw(|buffer| view::draw(&shared.lock(), buffer))?;
        if let Some(key) = screen.key_within(TICK)? {
            press(&mut shared.lock(), key);
        }
    }
    Ok(())
}

pub fn press(state: &mut TourState, key: KeyCode) {
    let key = match key {
        // `=` is the + key without Shift.
        KeyCode::Char('=') => KeyCode::Char('+'),
        KeyCode::Char(letter) => KeyCode::Char(letter.to_ascii_lowercase()),
        other => other,
    };
    match key {
        KeyCode::Char('q') | KeyCode::Esc => state.is_over = true,
        KeyCode::Right | KeyCode::Enter | KeyCode::Char(' ' | 'n') => state.open(state.chapter_index + 1),
        KeyCode::Left | KeyCode::Backspace => state.open(state.chapter_index.wrapping_sub(1)),
        KeyCode::Char(digit @ '1'..='9') => state.open(digit as usize - '1' as usize),
        KeyCode::Char('r') => state.open(state.chapter_index),
        KeyCode::Char('k') => state.shows_all_lines ^= true,
        KeyCode::Char(letter) => {
            let knob = state.chapter().keys.iter().find(|knob| knob.key_and_label().0 == letter);
            knob.into_iter().for_each(|knob| state.turn(*knob));
        }
        _ => {}
    }
}
