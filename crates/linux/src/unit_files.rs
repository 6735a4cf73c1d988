//! What a unit's files set, read in systemd's order. This needs neither root nor a running systemd.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use isobench_telemetry::pseudo_file::{self, entries, name_of, under};

/// The folders of `systemd.unit(5)`. Of two files of one name, that in the earlier folder counts.
const FOLDERS: [&str; 13] = [
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/run/systemd/generator.late",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// The path is absolute, and lies under the root.
    pub file: PathBuf,
    pub is_drop_in: bool,
    pub key: String,
    pub value: String,
}

/// `db@.service` for `db@main.service`.
pub fn template_of(unit: &str) -> Option<String> {
    let ((prefix, _), (_, kind)) = (unit.split_once('@')?, unit.rsplit_once('.')?);
    Some(format!("{prefix}@.{kind}"))
}

/// The unit's own name, its template's, and each prefix that ends at a hyphen, the longest first.
fn names_of(unit: &str) -> Vec<String> {
    let (stem, kind) = unit.rsplit_once('.').unwrap_or((unit, ""));
    let stem = stem.split('@').next().unwrap_or(stem);
    let prefixes = stem.rmatch_indices('-').map(|(end, _)| format!("{}.{kind}", &stem[..=end]));
    [unit.to_owned()].into_iter().chain(template_of(unit)).chain(prefixes).collect()
}

/// Every assignment in the unit's file and its drop-ins. A later one overrides an earlier.
pub fn assignments(root: &Path, unit: &str) -> Vec<Assignment> {
    let in_each_folder = |name: String| FOLDERS.map(|folder| Path::new(folder).join(&name));
    let mut own_files = [unit.to_owned()].into_iter().chain(template_of(unit)).flat_map(in_each_folder);
    let main = own_files.find(|file| fs::symlink_metadata(under(root, file)).is_ok());

    let names = names_of(unit);
    let by_name = FOLDERS
        .iter()
        .flat_map(|folder| names.iter().map(move |name| Path::new(folder).join(format!("{name}.d"))));
    let by_kind = in_each_folder(format!("{}.d", unit.rsplit('.').next().unwrap_or_default()));
    let mut drop_ins = BTreeMap::new();
    for folder in by_name.chain(by_kind) {
        for name in entries(&under(root, &folder))
            .iter()
            .map(|file| name_of(file))
            .filter(|name| name.ends_with(".conf"))
        {
            drop_ins.entry(name.clone()).or_insert_with(|| folder.join(name));
        }
    }
    let mut all = Vec::new();
    for (file, is_drop_in) in
        main.into_iter().map(|file| (file, false)).chain(drop_ins.into_values().map(|file| (file, true)))
    {
        let text = pseudo_file::read(under(root, &file)).unwrap_or_default();
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            all.push(Assignment {
                file: file.clone(),
                is_drop_in,
                key: key.trim().to_owned(),
                value: value.trim().to_owned(),
            });
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drop_ins_count_by_their_names_whichever_folder_they_are_in() {
        let root = tempfile::tempdir().unwrap();
        for (file, value) in [
            ("usr/lib/systemd/system/a-b@.service", "1"),
            ("run/systemd/system.control/a-b@c.service.d/50-IOWeight.conf", "3"),
            ("etc/systemd/system/a-.service.d/10-all.conf", "2"),
            ("usr/lib/systemd/system/a-b@c.service.d/override.conf", "hidden"),
            ("etc/systemd/system/a-b@.service.d/override.conf", "4"),
            ("etc/systemd/system/a-b@.service.d/override.conf~", "backup"),
            ("etc/systemd/system/service.d/z.conf", "5"),
        ] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), format!("[Service]\r\nIOWeight = {value}\r\n")).unwrap();
        }
        let values: Vec<String> =
            assignments(root.path(), "a-b@c.service").into_iter().map(|each| each.value).collect();
        assert_eq!(values, ["1", "2", "3", "4", "5"]);
    }
}
