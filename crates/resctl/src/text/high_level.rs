//! The few lines of `iocost-tune:high-level`.

use isobench_model::iocost::Model;
use isobench_model::tune::TuneResult;
use isobench_model::units::Bytes;
use isobench_report::text::{Page, percent, put};
use isobench_report::view::{JobView, tune};

const SOLUTIONS_A_LINE: usize = 4;

pub fn write(page: &mut Page, view @ JobView { job, .. }: &JobView<'_>, result: &TuneResult) {
    put!(
        page,
        "[iocost-tune result]{}",
        job.spec.id.as_ref().map_or_else(String::new, |id| format!(" {id:?}"))
    );
    page.gap();
    page.line(&tune::headline(result));
    let values = Model::NAMES.into_iter().zip(result.measured.base.model.values());
    put!(
        page,
        "base model:{}",
        values.map(|(name, value)| format!(" {name}={}", Bytes(value))).collect::<String>()
    );

    let scales: Vec<String> = (tune::in_order(result).into_iter())
        .map(|(name, solution)| format!("{name}={}%", percent(solution.scale_factor)))
        .collect();
    let mut lines = scales.chunks(SOLUTIONS_A_LINE).map(|line| line.join(" "));
    put!(page, "solutions : {}", lines.next().unwrap_or_else(|| "none".to_owned()));
    lines.for_each(|line| put!(page, "{:12}{line}", ""));
    for (label, note) in view.notes(result) {
        put!(page, "{label:10}: {note}");
    }
}
