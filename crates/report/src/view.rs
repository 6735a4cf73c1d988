//! The ways to show a job, and the properties that choose among them.

use isobench_model::parse;
use isobench_model::spec::{JobSpec, Kind, SpecError};

const PDF: &str = "pdf";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Text(Detail),
    /// This and the next are for `iocost-tune` only.
    HighLevel,
    Hwdb {
        by_firmware: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Summary,
    Full {
        /// Whether each half of a sweep's probes is shown in full too.
        within_probes: bool,
        stats: KernelStats,
    },
}

/// How much of `memory.stat`, `io.stat` and `vmstat` to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelStats {
    None,
    Main,
    All,
}

impl Detail {
    /// A sweep keeps its kernel statistics within its probes, so asking for them opens those.
    pub fn full(stats: KernelStats) -> Self {
        Self::Full { within_probes: stats != KernelStats::None, stats }
    }

    /// For the storage and protection halves of a probe.
    pub(crate) fn of_probe(self) -> Self {
        if matches!(self, Self::Full { within_probes: true, .. }) { self } else { Self::Summary }
    }
}

impl View {
    pub const SUMMARY: Self = Self::Text(Detail::Summary);

    /// The file that `spec` wants a PDF in, which is empty if it names none.
    pub fn pdf_of(spec: &JobSpec) -> Option<&str> {
        spec.props.first()?.get(PDF).map(String::as_str)
    }

    /// What the properties of `spec` ask for, or else text with `detail`.
    pub fn from_spec(spec: &JobSpec, detail: Detail) -> Result<Self, SpecError> {
        let inconsistent = |text: &str| Err(SpecError::Inconsistent(text.to_owned()));
        if spec.later_groups().iter().any(|group| !group.is_empty()) {
            return inconsistent(
                "printing takes one group of properties; name the job by its kind and id alone",
            );
        }
        let choices: &[(&str, Self)] = match (spec.kind, detail) {
            (Kind::IocostQos, Detail::Full { stats, .. }) => {
                &[("sub-full", Self::Text(Detail::Full { within_probes: true, stats }))]
            }
            (Kind::IocostQos, Detail::Summary) => &[("sub-full", Self::SUMMARY)],
            (Kind::IocostTune, _) => &[
                ("high-level", Self::HighLevel),
                ("hwdb", Self::Hwdb { by_firmware: false }),
                ("hwdb-fwrev", Self::Hwdb { by_firmware: true }),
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
            [] if has_pdf => Ok(Self::SUMMARY),
            [] => Ok(Self::Text(detail)),
            [view] | [Self::Hwdb { .. }, view] => Ok(view),
            _ => inconsistent("choose one of high-level, hwdb and hwdb-fwrev"),
        }
    }
}
