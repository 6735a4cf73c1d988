//! `tour`: finds the chapter to start at, runs the tour, and says how to go on.

use anyhow::{Result, bail, ensure};
use isobench_experiments::Session;
use isobench_experiments::tour_calibration::{self, TourCalibration};
use isobench_model::extension::Origin;
use isobench_model::parse::UsageError;
use isobench_model::rig::{RequiredFeatures, Rig};
use isobench_model::units::Seconds;
use isobench_report::NextCommand;
use isobench_runner::{ApprovedRun, Forecast, Measuring};
use isobench_tour::Book;
use isobench_tui::{Progress, screen};

use crate::output::{self, Format};

/// The forecast allows about a minute for each chapter. The tour lasts as long as the reader likes.
const USUAL_TIME: Seconds = Seconds(600.0);
const STORY_TIME: Seconds = Seconds(100.0);
const FEATURES: RequiredFeatures =
    RequiredFeatures { model: false, service: true, iocost: true, tuning: false, comparison: true };

pub fn tour(chapter: Option<&str>, request: &Measuring, format: Format) -> Result<()> {
    let book = Book::open()?;
    let Some(mut chapter_index) = chapter.map_or(Some(0), |typed| book.index_of(typed)) else {
        let names: Vec<&str> = book.chapters.iter().map(|chapter| chapter.name.as_str()).collect();
        bail!(UsageError(format!(
            "there is no chapter {:?}; give a number from 1 to {}, or one of {}",
            chapter.unwrap_or_default(),
            names.len(),
            names.join(", ")
        )));
    };
    let is_dry_run = request.is_dry_run();
    if format == Format::Json && !is_dry_run {
        return output::print(&output::to_json(&book)?);
    }
    let advice = "the tour needs a terminal for its keys; `--story` plays one scene without any";
    ensure!(
        is_dry_run || (screen::has_terminal() && !request.console.is_plain),
        UsageError(advice.to_owned())
    );

    calibrated(request, USUAL_TIME, |rig, calibration, origin| {
        Ok(isobench_tour::run(rig, calibration, &book, origin, &mut chapter_index)?)
    })?;
    let (lead, next) = match (
        book.chapters.get(chapter_index).filter(|_| chapter_index + 1 < book.chapters.len()),
        &request.machine.lab,
    ) {
        (Some(chapter), Some(_)) => {
            ("To go on from here", NextCommand::new(format!("tour --lab {}", chapter.name)))
        }
        (Some(chapter), None) => {
            ("To go on from here", NextCommand::new(format!("tour {}", chapter.name)).as_root())
        }
        (None, _) => ("To protect a service of your own, read the guide", NextCommand::new("doc guide")),
    };
    output::print(&format!("{lead}:\n  {}", next.for_terminal()))
}

pub fn story(request: &Measuring, format: Format) -> Result<()> {
    ensure!(
        format != Format::Json || request.is_dry_run(),
        UsageError("the story is text; leave --json out".to_owned())
    );
    calibrated(request, STORY_TIME, |rig, calibration, origin| {
        let mut printed = Ok(());
        isobench_tour::play(rig, calibration, origin, &mut |text| {
            if printed.is_ok() {
                printed = output::print(&format!("{text}\n\n"));
            }
        })?;
        printed
    })?;
    output::print(&format!(
        "To do the same for a service of your own:\n  {}",
        NextCommand::new("why").as_root().for_terminal()
    ))
}

fn calibrated(
    request: &Measuring,
    time: Seconds,
    mut show: impl FnMut(&mut dyn Rig, TourCalibration, &str) -> Result<()>,
) -> Result<()> {
    let forecast = Forecast { features: FEATURES, time, generating: Seconds(0.0), wbps: None };
    let (approved, mut progress) = (
        ApprovedRun::approve(request, request.machine.origin()?, &forecast)?,
        Progress::plain(request.console),
    );
    approved.run(&progress.logger(), None, |rig| {
        isobench_tui::log("Preparing the tour, which takes about half a minute.");
        let calibration =
            tour_calibration::survey(&mut Session::new(rig, &mut progress, approved.options.clone()))?;
        show(rig, calibration, label(&approved.options.origin))
    })
}

fn label(origin: &Origin) -> &'static str {
    if origin.provenance.is_stand_in() { "emulated disk" } else { "this machine" }
}
