//! The text of `merge-info`: each merged group, and what became of each source.

use isobench_model::records::{MergeId, MergeRecord, SourceFate};
use isobench_report::text::{Page, put};

pub fn write(page: &mut Page, record: &MergeRecord) {
    let verdicts = record.all_verdicts();
    let write_verdicts = |page: &mut Page, group| {
        for SourceFate { file, id, fate, reason, .. } in
            verdicts.iter().filter(|verdict| verdict.group == group)
        {
            let id = id.as_ref().map_or_else(String::new, |id| format!(" {id:?}"));
            put!(page, "  {:9}{file}{id}", fate.name());
            put!(page, "  {:9}{reason}", "");
        }
        page.gap();
    };
    for (group, entry) in record.merges.iter().enumerate() {
        put!(page, "[{group:02}] {}", describe(&entry.mid));
        write_verdicts(page, Some(group));
    }
    if verdicts.iter().any(|verdict| verdict.group.is_none()) {
        page.line("Left out:");
        write_verdicts(page, None);
    }
}

fn describe(id: &MergeId) -> String {
    let quoted = |key, value: &Option<String>| value.as_ref().map(|value| format!("{key}={value:?}"));
    let fields = [
        Some(id.kind.to_string()),
        quoted("id", &id.id),
        quoted("model", &id.storage_model),
        quoted("firmware", &id.storage_fwver),
        Some(format!("mem_profile={}", id.mem_profile.unwrap_or(0))),
        id.versions.as_ref().map(|[bench, ..]| format!("version={bench}")),
        quoted("sweep", &id.classifier),
    ];
    fields.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
