//! `io.cost.*` lines as tools print them and people paste them, among prompts, `echo` and quotes.

use std::collections::BTreeMap;

use super::values::{Values, is_key, parameter};
use super::words::{self, Command, REDIRECTIONS};
use super::{DiskMatch, ImportError, MODEL_ONLY, ParameterSet};
use crate::iocost::Setting;

/// A command that names one of these is about another control, whose keys are partly the same.
const OTHER_CONTROLS: [&str; 5] = ["io.max", "io.latency", "io.weight", "riops=", "wiops="];
const UNITS: &str = "b k m g t kb mb gb tb kib mib gib tib kbps mbps gbps kbit mbit gbit bytes iops s sec seconds ms msec msecs \
                     milliseconds us usec usecs µs microseconds ns million thousand percent %";
const WRAPPED: &str = "if the line was wrapped, join its parts again";

/// Reads `MAJOR:MINOR`, also after a file's name, as grep prints it.
fn device_number(word: &str) -> Option<String> {
    let mut parts = word.rsplit(':').map(str::parse::<u32>);
    let (minor, major) = (parts.next()?.ok()?, parts.next()?.ok()?);
    parts.next().is_none_or(|before| before.is_err()).then(|| format!("{major}:{minor}"))
}

impl Command {
    fn sets_iocost(&self) -> bool {
        let is_other = |word: &String| OTHER_CONTROLS.iter().any(|mark| word.contains(mark));
        let has_key = |word: &String| word.split_once('=').is_some_and(|(key, _)| is_key(key));
        self.words.iter().any(has_key) && !self.words.iter().any(is_other)
    }

    fn runs_a_program(&self) -> bool {
        self.words.iter().any(|word| ["echo", "printf"].contains(&word.as_str()))
    }
}

/// Each disk keeps the line on which it begins. A line without a disk number continues the one before.
#[derive(Default)]
struct Reader {
    disks: BTreeMap<Option<String>, (usize, Values)>,
    current: Option<String>,
    /// The word before, if it was a key and its value.
    last_value: Option<String>,
    last_word: String,
}

impl Reader {
    fn read(&mut self, command: &Command) -> Result<(), String> {
        self.last_value.take_if(|_| !command.may_continue);
        if let Some(first) = command.words.first().filter(|_| command.may_continue) {
            self.check_line_break(first)?;
        }
        self.last_value = None;
        self.last_word = command.words.last().cloned().unwrap_or_default();
        let mut named = None;
        for word in command.words.iter().filter(|_| command.sets_iocost()) {
            let word = word.trim_end_matches([',', '.']);
            let (number, before) = (device_number(word), self.last_value.take());
            match (word.split_once('='), before) {
                (Some((key, value)), _) if is_key(key) => {
                    self.current = named.take().or(self.current.take());
                    let disk = self.disks.entry(self.current.clone());
                    disk.or_insert_with(|| (command.line, Values::default())).1.take(key, value)?;
                    self.last_value = Some(word.to_owned());
                }
                (Some((key, value)), before) if before.is_some() || is_like_parameter(key, value) => {
                    return Err(Values::unknown(key));
                }
                (None, Some(before)) if word.is_empty() => self.last_value = Some(before),
                (None, Some(before)) if number.is_none() && !word.starts_with(REDIRECTIONS) => {
                    return Err(format!(
                        "{word:.40} follows a value, {before:.40}; write each as one plain number, with no unit or space, and put remarks after a #"
                    ));
                }
                _ => named = number.or(named),
            }
        }
        Ok(())
    }

    /// Fails if the line before may have been broken within a key or a value, or before a value's unit.
    fn check_line_break(&self, first: &str) -> Result<(), String> {
        let unit = first.to_lowercase();
        let unit = unit.trim_end_matches([',', '.']).trim_end_matches("/s");
        let is_rest = UNITS.split(' ').any(|known| known == unit)
            || (first.starts_with(|c: char| c.is_ascii_digit() || c == '.')
                && device_number(first).is_none());
        if let Some(before) = self.last_value.as_ref().filter(|_| is_rest) {
            return Err(format!(
                "{first:.40} follows a value, {before:.40}; {WRAPPED}, and leave any unit out"
            ));
        }
        let joined = format!("{}{first}", self.last_word);
        match joined.split_once('=').and_then(|(key, _)| parameter(key)) {
            Some(name) if !self.last_word.is_empty() && !self.last_word.contains('=') => {
                Err(format!("{name} is broken in two; {WRAPPED}"))
            }
            _ => Ok(()),
        }
    }
}

/// A shell's variables are in capitals, and a program's options begin with a hyphen.
fn is_like_parameter(key: &str, value: &str) -> bool {
    key.chars().all(|c| c.is_ascii_lowercase()) && value.starts_with(|c: char| c.is_ascii_digit())
}

pub(super) fn read(text: &str) -> Result<Vec<ParameterSet>, ImportError> {
    let commands = words::commands(text);
    // A `#` is root's prompt only in front of a program, and only where no other line has parameters.
    let has_prompts =
        !text.starts_with("#!") && commands.iter().all(|command| command.is_marked || !command.sets_iocost());
    let (mut reader, mut skipped) = (Reader::default(), None);
    for command in &commands {
        if command.is_marked && !(has_prompts && command.runs_a_program()) {
            skipped = skipped.or(command.sets_iocost().then_some(command.line));
            (reader.last_value, reader.last_word) = Default::default();
        } else {
            reader.read(command).map_err(|cause| ImportError { line: command.line, cause })?;
        }
    }
    let mut disks = reader.disks;
    let has_figures = disks.values().any(|(_, values)| !values.is_empty());
    disks.retain(|_, (_, values)| !values.is_empty() || (values.is_enabled && !has_figures));
    if disks.is_empty() {
        let cause = match skipped {
            Some(_) => "its parameters are all in comments; take the # from the lines that are meant",
            None => "it has no parameters; give the whole line of io.cost.model, which begins with rbps=",
        };
        return Err(ImportError { line: skipped.unwrap_or(1), cause: cause.to_owned() });
    }
    // Beside another disk's model, a lone QoS more likely has a mistyped number.
    let is_automatic = disks.values().all(|(_, values)| !values.has_model());
    let set = |(number, (line, values)): (Option<String>, (usize, Values))| {
        let read = if is_automatic { values.with_kernels_model() } else { values.finish() };
        let (params, mut notes) = read.map_err(|cause| ImportError { line, cause })?;
        // A person's own lines stay as they are written.
        notes.extend(params.qos.period_warning());
        notes
            .extend(skipped.map(|line| format!("line {line} begins with #, so its parameters are left out")));
        let automatic = is_automatic
            .then(|| if values.is_empty() { Setting::Auto } else { Setting::AutoModel(params.qos) });
        let disk_match = number.map_or(DiskMatch::Unnamed, DiskMatch::Number);
        Ok(ParameterSet { notes, automatic, ..ParameterSet::lone(disk_match, MODEL_ONLY, params) })
    };
    disks.into_iter().map(set).collect()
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
            format!("8:16 {}\n8:16 {QOS} # as measured\n", MODEL.replace('=', " = ")),
            format!("Model: 8:16 {}.\nQoS: {QOS}\n\n2 disks are left.", MODEL.replace(' ', ", ")),
            format!(
                "echo 8:16 {MODEL} {QOS} >x; echo 8:16 rbps=max >a/io.max\n8:16 rbps=5 wbps=max riops=max wiops=max"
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
            (MODEL.replace("wbps", "wbsp"), "wbsp is not a parameter"),
            (MODEL.replace("=9", "=520 MB"), "MB follows a value, rbps=520"),
            (MODEL.replace("=9", "=520 (MB)"), "MB follows"),
            (format!("{MODEL}\n{QOS} and so on"), "line 2: and follows"),
            (format!("{MODEL}\n09"), "line 2: 09 follows a value, wrandiops=4; if the line was wrapped"),
            (format!("{MODEL} rlat=5\nmsec"), "msec follows"),
            (format!("{MODEL}\n8:0 ma\nx=50"), "max is broken in two"),
            (format!("#8:0 {MODEL}"), "all in comments"),
            (format!("#!/bin/sh\n# echo 8:0 {MODEL} >x"), "line 2: its parameters are all in comments"),
            (format!("{MODEL} rlat=5 ms"), "ms follows"),
            (format!("{MODEL} mxa=50"), "mxa is not a parameter"),
            (format!("{MODEL}\nrbps=10"), "line 2: rbps is 10 here and 9 above"),
            (format!("8:0 {MODEL}\n8:16 {QOS}"), "line 2: the model lacks"),
            ("cat io.cost.qos".to_owned(), "no parameters"),
            ("echo 8:0 enable=0".to_owned(), "no parameters"),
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

    #[test]
    fn a_comment_is_not_obeyed() {
        let set =
            read(&format!("8:0 {MODEL}\n# too strict:\n#8:0 {QOS}\n# echo 8:0 max=5 >x")).unwrap().remove(0);
        assert_eq!(set.solutions[0].1.qos, Qos::PINNED);
        assert!(set.notes.iter().any(|note| note.starts_with("line 3 begins with #")));
    }

    #[test]
    fn lines_without_a_model_get_the_kernels() {
        let automatic = |text: &str| read(text).unwrap()[0].automatic;
        assert_eq!(automatic("echo 8:0 enable=1 > io.cost.qos"), Some(Setting::Auto));
        assert_eq!(
            automatic("8:0 enable=1 max=120"),
            Some(Setting::AutoModel(Qos { max: 120.0, ..Qos::OF_KERNEL }))
        );
        assert_eq!(automatic(MODEL), None);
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
        fn wrapped_spaced_and_annotated_lines_are_read_rightly_or_refused(
            values in prop::array::uniform6(1u64..1 << 34), width in 8usize..200, before in "(echo |\\$ echo '|Set: |)",
            equals in " ?= ?", gap in "( |  |\t|, )", note in "( MB| msec| %| \\(ms\\)| 000| roughly| # fast|' >f||||)",
            place in 0usize..24,
        ) {
            let qos = Qos { rpct: 95.0, wpct: 90.5, min: 62.25, max: 125.0, ..Qos::PINNED };
            let params = IocostParams { model: Model::from_values(values), qos };
            let mut pairs: Vec<String> = format!("{} {qos}", params.model).split(' ').map(|pair| pair.replace('=', &equals)).collect();
            // A comment or a redirection ends its line, so it stands last.
            let place = if note.contains(['#', '>']) { 5 + place % 2 * 6 } else { place % 12 };
            pairs[place] += &note;
            let line = |pairs: &[String]| format!("{before}259:0 {}", pairs.join(&gap));
            let wrapped = |line: String| line.as_bytes().chunks(width).map(|part| String::from_utf8_lossy(part) + "\n").collect::<String>();
            let lines = [line(&pairs[..6]), line(&pairs[6..])];
            let is_stray = !note.is_empty() && !note.contains(['#', '>']);
            match read(&lines.clone().map(wrapped).concat()) {
                Ok(sets) => {
                    prop_assert_eq!(sets.iter().map(|set| set.solutions[0].1).collect::<Vec<_>>(), [params]);
                    prop_assert!(!is_stray || note == " roughly" || lines.iter().any(|line| line.len() > width));
                }
                Err(error) => prop_assert!(is_stray || lines.iter().any(|line| line.len() > width), "{error}"),
            }
        }

        #[test]
        fn no_text_gives_parameters_that_the_kernel_would_refuse(tail in "( (min|max|rlat|rpct|8:0|é)=?[0-9.é-]{0,12}|\n){0,6}") {
            for set in read(&format!("{MODEL}{tail}")).unwrap_or_default() {
                prop_assert_eq!(set.solutions[0].1.flaw(), None);
            }
        }
    }
}
