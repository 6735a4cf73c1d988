//! The live view of who uses a disk, and who waits for it.

mod view;

use std::io;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use isobench_diagnosis::{Diagnosis, UnitLoad, unit_loads, watch};
use isobench_model::units::Seconds;
use isobench_status::table::Column;
use isobench_status::{Activity, Health, Snapshot};
use isobench_telemetry::block::DeviceNumber;
use isobench_telemetry::latency::LatencyProbe;
use ratatui::crossterm::event::KeyCode;

use self::view::{Latency, View};
use crate::screen::Screen;

/// The first wait is short, so that the screen fills at once however long the interval is.
const FIRST_WAIT: Duration = Duration::from_millis(300);
const PAGE: usize = 10;
/// A diagnosis needs this long to be steady.
const DIAGNOSIS: Seconds = Seconds(3.0);

pub struct Top<'a> {
    pub read: &'a dyn Fn() -> Snapshot,
    pub judge: &'a dyn Fn(&Snapshot, &Activity) -> Health,
    pub interval: Duration,
    pub sort: Column,
    /// Whether the snapshots are of this machine, so that its disks can be probed.
    pub is_live: bool,
}

impl Top<'_> {
    /// Returns when the user quits.
    pub fn run(&self) -> io::Result<()> {
        let mut screen = Screen::open()?;
        let (mut earlier, mut due) = ((self.read)(), Instant::now() + FIRST_WAIT);
        let (mut view, mut probe) = (View::new(self.sort, &earlier), None);
        let (diagnoses, mut loads) = (self.is_live.then(diagnoses), Vec::new());
        loop {
            let number = earlier.disks.get(view.disk_index()).map(|reading| reading.disk.number);
            if number != probe.as_ref().map(|(number, _)| *number) {
                probe = number.map(|number| (number, self.attach(number, &mut view.latency)));
            }
            if Instant::now() >= due {
                let now = (self.read)();
                let mut activity = Activity::between(&earlier, &now);
                let health = (self.judge)(&now, &activity);
                if let Some(latest) = diagnoses.iter().flat_map(Receiver::try_iter).last() {
                    (view.diagnosis, loads) = latest;
                }
                activity.add_units(&loads);
                view.update(&health, activity);
                if let Some(taken) =
                    probe.as_mut().and_then(|(_, probe)| probe.as_mut().map(LatencyProbe::take))
                {
                    view.latency = Latency::Measured(taken);
                }
                (earlier, due) = (now, Instant::now() + self.interval);
            }
            screen.draw(|buffer| view.draw(buffer))?;
            if let Some(key) =
                screen.key_within(due.saturating_duration_since(Instant::now()).min(FIRST_WAIT))?
                && !press(&mut view, key)
            {
                return Ok(());
            }
        }
    }

    fn attach(&self, DeviceNumber(major, minor): DeviceNumber, shown: &mut Latency) -> Option<LatencyProbe> {
        let probe = match (self.is_live, rustix::process::geteuid().is_root()) {
            (false, _) => Err("not in a copy".to_owned()),
            (_, false) => Err("shown with root".to_owned()),
            _ => LatencyProbe::attach(major, minor).map_err(|error| error.to_string()),
        };
        *shown = probe
            .as_ref()
            .map_or_else(|reason| Latency::Absent(reason.clone()), |_| Latency::Measured(Default::default()));
        probe.ok()
    }
}

/// Watches this machine until nobody listens any more.
fn diagnoses() -> Receiver<(String, Vec<UnitLoad>)> {
    let (sender, receiver) = mpsc::sync_channel(1);
    thread::spawn(move || {
        while let Ok(seen) = watch("/".as_ref(), DIAGNOSIS)
            && let Ok(diagnosis) = Diagnosis::of(&seen, None, false)
            && sender.send((diagnosis.in_one_line(), unit_loads(&seen))).is_ok()
        {}
    });
    receiver
}

/// Returns false to quit.
fn press(view: &mut View, key: KeyCode) -> bool {
    match key {
        KeyCode::Char('q' | 'Q') | KeyCode::Esc => return false,
        KeyCode::Char('s' | '>') | KeyCode::Right => view.turn_sort(1),
        KeyCode::Char('<') | KeyCode::Left => view.turn_sort(Column::ALL.len() - 1),
        KeyCode::Char('r') => view.is_reversed = !view.is_reversed,
        KeyCode::Char('d') | KeyCode::Tab => view.next_disk(),
        KeyCode::Down => view.scroll += 1,
        KeyCode::PageDown => view.scroll += PAGE,
        KeyCode::Up => view.scroll = view.scroll.saturating_sub(1),
        KeyCode::PageUp => view.scroll = view.scroll.saturating_sub(PAGE),
        _ => {}
    }
    true
}
