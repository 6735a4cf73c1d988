//! The properties that choose how a job is shown.

use isobench_model::parse;
use isobench_model::spec::{JobSpec, Kind, SpecError};
use isobench_report::{Detail, Layout};

const PDF: &str = "pdf";

/// The file that `spec` wants a PDF in, which is empty if it names none.
pub fn pdf_file(spec: &JobSpec) -> Option<&str> {
    spec.props.first()?.get(PDF).map(String::as_str)
}

/// What the properties of `spec` ask for, or else text with `detail`.
pub fn layout(spec: &JobSpec, detail: Detail) -> Result<Layout, SpecError> {
    let inconsistent = |text: &str| Err(SpecError::Inconsistent(text.to_owned()));
    if spec.later_groups().iter().any(|group| !group.is_empty()) {
        return inconsistent("printing takes one group of properties; name the job by its kind and id alone");
    }
    let choices: &[(&str, Layout)] = match (spec.kind, detail) {
        (Kind::IocostQos, Detail::Full { stats, .. }) => {
            &[("sub-full", Layout::Text(Detail::Full { within_probes: true, stats }))]
        }
        (Kind::IocostQos, Detail::Summary) => &[("sub-full", Layout::SUMMARY)],
        (Kind::IocostTune, _) => &[
            ("high-level", Layout::HighLevel),
            ("hwdb", Layout::Hwdb { by_firmware: false, force: false }),
            ("hwdb-fwrev", Layout::Hwdb { by_firmware: true, force: false }),
        ],
        (Kind::IocostParams, _) => &[
            ("hwdb", Layout::Hwdb { by_firmware: false, force: false }),
            ("hwdb-fwrev", Layout::Hwdb { by_firmware: true, force: false }),
        ],
        _ => &[],
    };
    let (mut reader, mut chosen) = (spec.first_group(), Vec::new());
    for (key, view) in choices {
        if reader.get(key, parse::boolean)? == Some(true) {
            chosen.push(*view);
        }
    }
    let has_pdf = spec.kind == Kind::IocostTune && reader.get(PDF, |_| Ok(()))?.is_some();
    reader.finish()?;
    match chosen[..] {
        // The graphs go into the PDF.
        [] if has_pdf => Ok(Layout::SUMMARY),
        [] => Ok(Layout::Text(detail)),
        [view] | [Layout::Hwdb { .. }, view] => Ok(view),
        _ => inconsistent("choose one of high-level, hwdb and hwdb-fwrev"),
    }
}
