//! `io.cost.*` lines as tools print them and people paste them, among prompts, `echo` and quotes.

use std::collections::BTreeMap;

use super::values::{Values, parameter};
use super::{DiskMatch, ImportError, MODEL_ONLY, ParameterSet};

/// What a shell, a page or a chat puts around the words.
const AROUND: &str = "\"'`“”‘’<>|;&()\\";

/// Reads `MAJOR:MINOR`, also after a file's name, as grep prints it.
fn device_number(word: &str) -> Option<String> {
    let mut parts = word.rsplit(':').map(str::parse::<u32>);
    let (minor, major) = (parts.next()?.ok()?, parts.next()?.ok()?);
    parts.next().is_none_or(|before| before.is_err()).then(|| format!("{major}:{minor}"))
}

pub(super) fn read(text: &str) -> Result<Vec<ParameterSet>, ImportError> {
    // Each disk keeps the line on which it begins. A line without a disk number continues the one before.
    let (mut disks, mut current) = (BTreeMap::<Option<String>, (usize, Values)>::new(), None);
    for (line, text) in (1..).zip(text.split_terminator('\n')) {
        let (mut named, mut is_after_value) = (None, false);
        for word in text.split(|c: char| c.is_whitespace() || AROUND.contains(c)) {
            let word = word.trim_end_matches([',', '.']);
            if let Some((key, value)) = word.split_once('=') {
                if parameter(key).is_some() {
                    current = named.take().or(current);
                }
                let (_, values) = disks.entry(current.clone()).or_insert_with(|| (line, Values::default()));
                is_after_value = values.take(key, value).map_err(|cause| ImportError { line, cause })?;
            } else if is_after_value && is_rest_of_value(word) {
                let cause = format!(
                    "{word:.40} follows a value; write each as one plain number, with no unit or space"
                );
                return Err(ImportError { line, cause });
            } else {
                (named, is_after_value) = (device_number(word).or(named), false);
            }
        }
    }
    disks.retain(|_, (_, values)| !values.is_empty());
    if disks.is_empty() {
        disks.insert(None, (1, Values::default()));
    }
    let set = |(number, (line, values)): (Option<String>, (usize, Values))| {
        let (params, mut notes) = values.finish().map_err(|cause| ImportError { line, cause })?;
        // A person's own lines stay as they are written.
        notes.extend(params.qos.period_warning());
        let disk_match = number.map_or(DiskMatch::Unnamed, DiskMatch::Number);
        Ok(ParameterSet { notes, ..ParameterSet::lone(disk_match, MODEL_ONLY, params) })
    };
    disks.into_iter().map(set).collect()
}

/// Whether `word` continues a value, as in `520 000 000` or `5 ms`.
fn is_rest_of_value(word: &str) -> bool {
    let is_unit =
        ["k", "m", "g", "ms", "kb/s", "mb/s", "gb/s", "mib/s", "gib/s"].contains(&&*word.to_lowercase());
    is_unit || word.parse::<u64>().is_ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::iocost::{IocostParams, Model, Qos};

    const MODEL: &str = "rbps=9 rseqiops=8 rrandiops=7 wbps=6 wseqiops=5 wrandiops=4";
    const QOS: &str = "rpct=95.00 rlat=4000 wpct=0 wlat=9000 min=60 max=100.00";

    #[test]
    fn every_way_of_pasting_reads_the_same() {
        let clean = read(&format!("8:16 {MODEL}\n8:16 {QOS}")).unwrap();
        assert_eq!(clean[0].disk_match, DiskMatch::Number("8:16".to_owned()));
        assert_eq!(clean[0].solutions[0].1.model.to_string(), MODEL);
        for pasted in [
            format!(
                "# echo \"8:16 {MODEL}\">/sys/fs/cgroup/io.cost.model\r\n# echo '8:16 enable=1 {QOS}' | tee x\r\n"
            ),
            format!(
                "[root@db1 ~]# cat io.cost.*\n8:16 ctrl=user model=linear {MODEL}\n8:16 enable=1 ctrl=user {QOS}"
            ),
            format!("io.cost.model:8:16 {MODEL}\nio.cost.qos:8:16\u{a0}{QOS}"),
            format!(
                "12:30 $ LC_ALL=C sudo sh -c “echo 8:16 ctrl=user {} && echo 8:16 {QOS}”;",
                MODEL.replace(" w", " \\\n  w")
            ),
        ] {
            assert_eq!(read(&pasted).unwrap(), clean, "{pasted}");
        }
    }

    #[test]
    fn what_is_ambiguous_is_refused_with_its_cause() {
        for (text, cause) in [
            (MODEL.replace("=9", "=9,000"), "rbps is 9,000"),
            (MODEL.replace("=9", "=9 000"), "000 follows a value"),
            (MODEL.replace("=9", "=9M"), "no unit"),
            (MODEL.replace("=9", "=0"), "makes that IO free"),
            (MODEL.replace("wbps", "wbsp"), "lacks wbps"),
            (format!("{MODEL} rlat=5 ms"), "ms follows"),
            (format!("{MODEL} mxa=50"), "mxa is not a parameter"),
            (format!("{MODEL}\nrbps=10"), "line 2: rbps is 10 here and 9 above"),
            (format!("8:0 {MODEL}\n8:16 {QOS}"), "line 2: the model lacks"),
            ("cat io.cost.qos".to_owned(), "lacks rbps"),
        ] {
            let error = read(&text).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn a_missing_qos_is_pinned_and_a_partial_one_is_the_kernels() {
        let qos = |text: String| read(&text).unwrap()[0].solutions[0].1.qos;
        assert_eq!(qos(format!("{MODEL}\nenable=1")), Qos::PINNED);
        assert_eq!(qos(format!("{MODEL}\nrpct=95")), Qos { rpct: 95.0, ..Qos::OF_KERNEL });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn printed_lines_read_back_for_each_disk(models in prop::collection::vec(prop::array::uniform6(1u64..1 << 40), 1..4)) {
            let all = models.into_iter().map(|values| IocostParams { model: Model::from_values(values), qos: Qos::OF_KERNEL });
            let all: Vec<_> = all.collect();
            let models = all.iter().enumerate().map(|(minor, params)| format!("8:{minor} {}\n", params.model));
            let text: String = models.chain(all.iter().enumerate().map(|(minor, params)| format!("8:{minor} {}\n", params.qos))).collect();
            prop_assert_eq!(read(&text).unwrap().iter().map(|set| set.solutions[0].1).collect::<Vec<_>>(), all);
        }

        #[test]
        fn no_text_gives_parameters_that_the_kernel_would_refuse(tail in "( (min|max|rlat|rpct|8:0|é)=?[0-9.é-]{0,12}|\n){0,6}") {
            for set in read(&format!("{MODEL}{tail}")).unwrap_or_default() {
                prop_assert_eq!(set.solutions[0].1.flaw(), None);
            }
        }
    }
}
