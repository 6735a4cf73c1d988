//! The short story that needs no keys: a backup slows the service, `why` names it, and protection goes on.

use isobench_experiments::tour_calibration::TourCalibration;
use isobench_model::request_latency::Latencies;
use isobench_model::rig::{Rig, RigError, RigEvent};
use isobench_model::sample::{Group, Sample};
use isobench_model::units::Seconds;
use isobench_report::Unit;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;
use ratatui::widgets::Widget;

use crate::calibrated::{Calibrated, Serials};
use crate::chart::Bars;
use crate::knobs::{Knob, Knobs, Scale};
use crate::state::Second;

const ACT_SECONDS: usize = 20;
/// The queue of the act before takes a moment to empty. Those seconds are drawn, and are in no figure.
const SETTLE_SECONDS: usize = 2;
const WATCH: Seconds = Seconds(10.0);
const CHART: Rect = Rect::new(0, 0, 3 * ACT_SECONDS as u16 + 7, 12);

struct Story<'a> {
    rig: &'a mut dyn Rig,
    calibrated: Calibrated,
    serials: Serials,
    seconds: Vec<Second>,
}

/// `say` gets each paragraph as it happens.
pub fn play(
    rig: &mut dyn Rig,
    calibration: TourCalibration,
    origin: &str,
    say: &mut dyn FnMut(&str),
) -> Result<(), RigError> {
    let mut story =
        Story { rig, calibrated: Calibrated(calibration), serials: Serials::default(), seconds: Vec::new() };
    let mut knobs = Knobs { scale: Scale::Full, ..Knobs::default() }.with_protection(false);

    say(&format!("1. A database answers {} requests a second ({origin}).", story.calibrated.rate()));
    story.set(&knobs)?;
    // The service's own start is no part of the story.
    (0..SETTLE_SECONDS).try_for_each(|_| story.next_sample().map(drop))?;
    say(&story.watch(None)?);

    say("2. A backup starts on the same disk. `isobench why` watches for ten seconds:");
    knobs.turn(Knob::Backup);
    story.set(&knobs)?;
    say(&story
        .rig
        .diagnose(WATCH)?
        .lines()
        .map(|line| format!("   {line}").trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n"));
    say(&story.watch(Some(Knob::Backup))?);

    say("3. The database gets iocost and the weights of `isobench protect`. Nothing is restarted.");
    knobs.turn(Knob::Protection);
    story.set(&knobs)?;
    say(&story.watch(Some(Knob::Protection))?);
    say(&story.chart());
    Ok(())
}

impl Story<'_> {
    fn set(&mut self, knobs: &Knobs) -> Result<(), RigError> {
        self.serials.round += 1;
        self.rig.request(&self.calibrated.scenario(knobs, self.serials))?;
        loop {
            if let RigEvent::Answered(_, answer) = self.rig.next_event()? {
                return answer.map(drop);
            }
        }
    }

    fn next_sample(&mut self) -> Result<Sample, RigError> {
        loop {
            let RigEvent::Sample(sample) = self.rig.next_event()? else { continue };
            return match sample.deaths.first() {
                Some(death) => Err(RigError::Failed(format!("the {} died: {}", death.workload, death.cause))),
                None => Ok(*sample),
            };
        }
    }

    /// Returns the act's figures in a sentence.
    fn watch(&mut self, knob: Option<Knob>) -> Result<String, RigError> {
        let mut samples: Vec<Sample> = Vec::new();
        while samples.len() < ACT_SECONDS {
            let sample = self.next_sample()?;
            let mark = knob.filter(|_| samples.is_empty()).map(|knob| knob.key_and_label().0);
            self.seconds.push(Second::of(&sample, mark));
            samples.push(sample);
        }
        let settled = &samples[SETTLE_SECONDS..];
        let requests = || settled.iter().filter_map(|sample| sample.requests.as_ref());
        let all = Latencies::sum(
            requests().map(|each| &each.ended).chain(requests().next_back().map(|last| &last.waiting)),
        );
        let p99 =
            all.percentile(99.0).ok_or_else(|| RigError::Failed("the service made no request".to_owned()))?;
        let moved = |sample: &Sample| {
            ["rbytes", "wbytes"].map(|key| sample.groups[Group::SYSTEM].io(key)).iter().sum::<u64>()
        };
        let bps = settled.iter().map(|sample| sample.per_second(moved(sample) as f64)).sum::<f64>()
            / settled.len() as f64;
        let backup = knob.map(|_| format!(", and the backup moves {}", Unit::BytesPerSecond.show(bps)));
        Ok(format!("   Its p99 is {}{}.", Unit::Seconds.show(p99.seconds().0), backup.unwrap_or_default()))
    }

    fn chart(&self) -> String {
        let p99 = |second: &Second| second.p99.map_or(0.0, |p99| p99.0);
        let top = self.seconds.iter().map(p99).fold(f64::MIN_POSITIVE, f64::max);
        let bars = Bars {
            title: "Each second's p99. The backup starts at b, and the protection at p.".to_owned(),
            seconds: self.seconds.iter().map(|second| (p99(second) / top, second.mark)).collect(),
            coming: None,
            labels: [0.5, 1.0].map(|height| (height, format!("{:.0}ms", 1e3 * height * top))).into(),
            target: None,
            colour: Color::Reset,
        };
        let mut buffer = Buffer::empty(CHART);
        bars.render(CHART, &mut buffer);
        let rows = buffer.content.chunks(CHART.width.into());
        let rows =
            rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned());
        rows.collect::<Vec<_>>().join("\n")
    }
}
