//! The tables of a cgroup's use of resources, and of the kernel's statistics.

use isobench_model::dist::Dist;
use isobench_model::records::ResourceStat;
use isobench_report::KernelStats;
use isobench_report::text::{Page, dist_head, dist_row, put};
use isobench_report::view::resources::{Row, kernel_tables, overview};

/// The tables of each named part, such as `ROOT`, all in the same columns.
pub fn write(page: &mut Page, title: &str, parts: &[(&str, &ResourceStat)], stats: KernelStats) {
    let mut tables = Vec::new();
    for (name, stat) in parts {
        tables.push((format!("[{name}]"), overview(stat)));
        tables.extend(
            kernel_tables(stat, stats).into_iter().map(|(file, rows)| (format!("[{name} - {file}]"), rows)),
        );
    }
    let width = match stats {
        KernelStats::None => 11,
        KernelStats::Main => 25,
        KernelStats::All => 31,
    };
    page.line(title);
    page.gap();
    for (head, rows) in tables {
        put!(page, "{head:width$}{}", dist_head());
        for Row { label, dist, show } in rows {
            let is_idle = dist.0.values().all(|value| *value == 0.0);
            put!(
                page,
                "{label:width$}{}",
                if is_idle { dist_row(&Dist::default(), show) } else { dist_row(&dist, show) }
            );
        }
        page.gap();
    }
}
