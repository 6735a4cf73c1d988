//! A comparison of controls as a page.

use isobench_analysis::control_comparison::{Conclusion, Standing, Tally};
use isobench_document::chart::{Chart, Figure, Layer, Plot, Scale, Xy};
use isobench_document::{Block, Cell, Document, Ink, Section, Table, Tone, Unit};
use isobench_model::control_comparison::{Configuration, Second, Stage, Window};

use super::view::ControlComparisonView;
use crate::visual::{FOOTER, banner_of_origins, sentence};

/// A configuration's index here picks its colour.
const DRAWN: [Configuration; 6] = [
    Configuration::Iocost,
    Configuration::None,
    Configuration::IoMax,
    Configuration::IoLatency,
    Configuration::Bfq,
    Configuration::Alone,
];

/// Each second's p99. A second in which no request ended has no point.
fn course<'a>(seconds: impl Iterator<Item = &'a Second>) -> Vec<Xy> {
    let point = |(second, number): (&Second, u32)| {
        Some((f64::from(number), second.latencies.percentile(99.0)?.seconds().0))
    };
    seconds.zip(1..).filter_map(point).collect()
}

impl ControlComparisonView<'_> {
    pub fn document(&self) -> Document {
        let tone = match self.verdict {
            Conclusion::NothingNeeded | Conclusion::WeightsSuffice | Conclusion::Winner(_) => Tone::Good,
            Conclusion::Nearest(_) | Conclusion::CouldNotTell | Conclusion::Unfinished => Tone::Warning,
            Conclusion::NoControlHelps => Tone::Bad,
        };
        let conclusion = self.conclusion();
        let mut opening =
            vec![Block::Lead(tone, (&conclusion[0]).into()), Block::paragraph(conclusion[1..].join(" "))];
        opening.extend(self.target().map(|target| Block::paragraph(format!("The target is {target}."))));
        opening.extend([self.main_table(), Block::paragraph(self.legend())]);
        let skipped =
            self.table.rows.iter().filter_map(|row| Some((row.configuration, row.figures.as_ref().err()?)));
        opening.extend(
            skipped.map(|(name, reason)| {
                Block::Note(Tone::Plain, format!("{name} is skipped: {reason}.").into())
            }),
        );
        opening.extend(
            self.warnings().iter().map(|warning| Block::Note(Tone::Warning, sentence(warning).into())),
        );

        let details = self.details().into_iter().map(|row| row.map(Cell::new).to_vec());
        let costs = vec![Table::figures(Self::DETAIL_HEAD, details), Block::paragraph(Self::DETAIL_LEGEND)];
        let mut sections = vec![
            Section::new("The verdict", opening),
            Section::new(
                "Charts",
                vec![
                    Block::Figures(vec![self.trade_off()]),
                    Block::Figures(vec![self.over_time(), self.burst()]),
                ],
            ),
            Section::new("Waste and bursts", costs),
        ];
        sections.extend(self.deployment().map(|(command, settings)| {
            Section::new(
                "Deploying it",
                vec![
                    Block::Commands(self.deployment_lead().into(), vec![command.to_string().into()]),
                    Block::facts(settings),
                ],
            )
        }));
        sections.push(Section::new("What was tried", vec![Block::facts(self.facts())]));
        let day = self
            .comparison
            .windows
            .last()
            .map(|window| format!("Measured by isobench, {}", window.start.format("%Y-%m-%d")));
        Document {
            title: self.title().into(),
            byline: day.into_iter().map(Into::into).collect(),
            banner: banner_of_origins([self.comparison.origin.provenance.name()]),
            links: Vec::new(),
            sections,
            footer: FOOTER.into(),
        }
    }

    fn main_table(&self) -> Block {
        let rows = self.table.rows.iter().filter_map(|row| {
            let figures = row.figures.as_ref().ok()?;
            let [p50, p99, rate, kept] =
                self.cells(row.configuration, figures).map(|(value, range)| Cell::new(value).over(range));
            let name = Cell::new(row.configuration.to_string());
            let name = if self.verdict.choice() == Some(row.configuration) {
                name.over("chosen").toned(Tone::Good)
            } else {
                name
            };
            Some(vec![
                name,
                p50,
                p99.toned(if figures.standing == Standing::Missed { Tone::Bad } else { Tone::Plain }),
                rate,
                kept,
            ])
        });
        Table::figures(self.head(), rows)
    }

    /// A chart of p99 with the target, and a layer or more for each configuration.
    fn chart(
        &self,
        title: &str,
        about: &str,
        across: Scale,
        plots: impl Fn(Configuration) -> Vec<Plot>,
    ) -> Figure {
        let target = self.table.target.map(|target| Layer::new("target", Ink::Muted, Plot::Level(target)));
        let for_configuration = |(index, configuration): (usize, Configuration)| {
            plots(configuration).into_iter().map(move |plot| {
                let name = match plot {
                    Plot::Curve(_) => String::new(),
                    Plot::Crosses(_) => format!("{configuration}, not chosen"),
                    _ => configuration.to_string(),
                };
                Layer::new(name, Ink::Series(index), plot)
            })
        };
        let layers =
            target.into_iter().chain(DRAWN.into_iter().enumerate().flat_map(for_configuration)).collect();
        Chart {
            title: title.into(),
            about: about.into(),
            across,
            up: Scale::log("p99", Unit::Seconds),
            layers,
        }
        .into()
    }

    fn trade_off(&self) -> Figure {
        let point = |windows: &[&Window]| {
            let tally = Tally::of(windows);
            (tally.throughput(&self.comparison.options.pair) / self.table.throughput, tally.latency(99.0))
        };
        let plots = |configuration: Configuration| {
            let is_tuning = |window: &&Window| {
                window.spec.configuration == configuration && matches!(window.spec.stage, Stage::Tuning(_))
            };
            let chosen = self
                .table
                .get(configuration)
                .map(|figures| (figures.control, (figures.kept.value, figures.p99.value)));
            let others = self
                .comparison
                .windows
                .iter()
                .filter(is_tuning)
                .filter(|window| chosen.is_none_or(|(control, _)| control != window.spec.control));
            let others: Vec<Xy> = others.map(|window| point(&[window])).collect();
            let chosen = Vec::from_iter(chosen.map(|(_, point)| point));
            let mut all = [&others[..], &chosen].concat();
            all.sort_by(|one, other| one.0.total_cmp(&other.0));
            vec![Plot::Curve(all), Plot::Crosses(others), Plot::Points(chosen)]
        };
        let across = Scale::linear("throughput that the neighbour kept", Unit::Share).including([0.0, 1.0]);
        self.chart(
            "p99 against the neighbour's throughput",
            "Each mark is a control's chosen setting, and each cross another that was tried. Lower and further right is better.",
            across,
            plots,
        )
    }

    fn over_time(&self) -> Figure {
        let plots = |configuration| {
            vec![Plot::Trace(course(
                self.comparison.rounds(configuration).into_iter().flat_map(|window| &window.seconds),
            ))]
        };
        let across = Scale::linear("second, with the rounds end to end", Unit::Whole);
        self.chart(
            "Latency over time",
            "Each second's p99, with each control as it was tuned.",
            across,
            plots,
        )
    }

    fn burst(&self) -> Figure {
        let plots = |configuration| {
            vec![Plot::Trace(course(
                self.comparison
                    .window(Stage::Burst, configuration)
                    .into_iter()
                    .flat_map(|window| &window.seconds),
            ))]
        };
        let across = Scale::linear("second of the burst", Unit::Whole);
        self.chart("After a burst", "Each second's p99, once an idle service has its load.", across, plots)
    }
}
