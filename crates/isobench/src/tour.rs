//! `tour`: finds the chapter to start at, runs the tour, and says how to go on.

use anyhow::{Result, bail, ensure};
use isobench_experiments::{Session, tour_calibration};
use isobench_model::extension::Origin;
use isobench_model::parse::UsageError;
use isobench_model::rig::RequiredFeatures;
use isobench_model::units::Seconds;
use isobench_report::NextCommand;
use isobench_runner::{ApprovedRun, Forecast, Measuring};
use isobench_tour::Book;
use isobench_tui::{Progress, screen};

use crate::output::{self, Format};

/// The forecast allows about a minute for each chapter. The tour lasts as long as the reader likes.
const USUAL_TIME: Seconds = Seconds(600.0);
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
    let advice = "the tour needs a terminal for its keys; `isobench demo` runs one scene without any";
    ensure!(
        is_dry_run || (screen::has_terminal() && !request.console.is_plain),
        UsageError(advice.to_owned())
    );

    let forecast = Forecast { features: FEATURES, time: USUAL_TIME, generating: Seconds(0.0), wbps: None };
    let (approved, mut progress) = (
        ApprovedRun::approve(request, request.machine.origin()?, &forecast)?,
        Progress::plain(request.console),
    );
    approved.run(&progress.logger(), None, |rig| {
        isobench_tui::log("Preparing the tour, which takes about half a minute.");
        let calibration =
            tour_calibration::survey(&mut Session::new(rig, &mut progress, approved.options.clone()))?;
        Ok(isobench_tour::run(rig, calibration, &book, label(&approved.options.origin), &mut chapter_index)?)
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

fn label(origin: &Origin) -> &'static str {
    if origin.provenance.is_stand_in() { "emulated disk" } else { "this machine" }
}
