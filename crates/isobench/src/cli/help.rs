//! Says which shared flags each command takes, and fits its help to that. They parse on either side of the command.

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use isobench_model::parse::UsageError;

pub const GROUPS: [(&str, &[&str]); 9] = [
    ("On a running machine", &["why", "protect", "status"]),
    ("Go on from there", &["nice", "try", "top", "metrics", "restore"]),
    ("Learn", &["tour", "demo", "doc"]),
    ("Measure a drive or a machine", &["doctor", "tune", "verify", "micro"]),
    ("Set parameters alone", &["apply", "model"]),
    ("Read results", &["summary", "format", "report", "compare"]),
    ("Serve many machines", &["merge", "db", "image", "pack", "node"]),
    ("Work with single jobs", &["run", "study", "solve"]),
    ("Set up a shell", &["completions", "man"]),
];

const START: &str = "Start with `sudo isobench why` while a service is slow, or read `isobench doc guide`.\n\
                     `isobench COMMAND --help` shows a command's flags and an example, and `isobench doc reference` all flags.";

const ON_HOST: &str = "dir dev mem_profile no_mglru keep_mglru yes dry_run force";
const PROGRESS: &str = "verbose plain";
const IN_LAB: &str = "lab lab_disk lab_kernel lab_accel";
/// These flags say what a command acts on, so a command that ignored them would act on something else.
const TARGETING: [&str; 8] =
    ["result", "dir", "dev", "lab", "lab_disk", "lab_kernel", "lab_accel", "dry_run"];
/// resctl-bench's scripts give its flags to each of its commands.
const FROM_RESCTL_BENCH: [&str; 10] =
    ["run", "study", "solve", "format", "summary", "merge", "pack", "doc", "upload", "doctor"];
const TO_READ: &str = "The result to read; its name alone will do";
const TO_DEPLOY: &str = "A result, or a file of io.cost lines or hwdb entries";

pub struct Page {
    /// A command, or a command and its subcommand.
    pub name: &'static str,
    /// The ids of the shared flags that the command uses, separated by spaces.
    shared: &'static [&'static str],
    /// What `-r` means to the command.
    result: Option<&'static str>,
    pub examples: &'static [&'static str],
}

const fn page(
    name: &'static str,
    shared: &'static [&'static str],
    examples: &'static [&'static str],
) -> Page {
    Page { name, shared, result: None, examples }
}

impl Page {
    const fn with_result(self, meaning: &'static str) -> Self {
        Self { result: Some(meaning), ..self }
    }

    fn uses(&self, id: &str) -> bool {
        self.shared.iter().flat_map(|ids| ids.split(' ')).any(|used| used == id)
            || (id == "result" && self.result.is_some())
    }

    /// A result tells by itself that it is from the lab, so the lab's flags mislead no command that only reads one.
    fn tolerates(&self, id: &str) -> bool {
        (FROM_RESCTL_BENCH.contains(&self.name) && TARGETING[..3].contains(&id))
            || (self.result == Some(TO_READ) && id.starts_with("lab"))
    }
}

pub const PAGES: &[Page] = &[
    page("tour", &[ON_HOST, IN_LAB], &["isobench tour --lab --story", "isobench tour --lab"]),
    page("demo", &[ON_HOST, PROGRESS, IN_LAB, "json"], &["isobench demo --lab"])
        .with_result("The file for the result [default: isobench-demo.json.gz]"),
    page("doc", &["json"], &["isobench doc guide"]),
    page(
        "doctor",
        &["dir dev mem_profile no_mglru keep_mglru force json"],
        &["isobench doctor -d /srv/isobench"],
    ),
    page(
        "try",
        &[ON_HOST, PROGRESS, IN_LAB, "quick json"],
        &[
            "sudo isobench try --live --service mysql --background backup",
            "isobench try backup --lab --quick",
            "sudo isobench try fsync --p99 20ms -r isobench-tune.json.gz",
            "sudo isobench try --service ./server --http http://127.0.0.1:8080/ --neighbour ./backup",
            "sudo isobench try postgresql.toml",
        ],
    )
    .with_result("The file for the result, or a file of iocost's parameters to use"),
    page(
        "tune",
        &[ON_HOST, PROGRESS, IN_LAB, "quick solver json"],
        &["sudo isobench tune", "isobench tune --lab --lab-disk flash --quick"],
    )
    .with_result("The file for the result [default: isobench-tune.json.gz]"),
    page(
        "verify",
        &[ON_HOST, PROGRESS, IN_LAB, "quick solver large_files json"],
        &["sudo isobench verify -r isobench-tune.json.gz"],
    )
    .with_result(TO_DEPLOY),
    page(
        "micro",
        &[IN_LAB, "dir quick plain force json"],
        &["isobench micro -r host.json", "isobench micro fsync file-write --path /srv"],
    )
    .with_result("Save the result in this file"),
    page("micro serve", &["json"], &["isobench micro serve --listen 0.0.0.0"]),
    page(
        "protect",
        &["dev yes dry_run force solver large_files json"],
        &[
            "sudo isobench protect --adapt --service mysql --background backup --persist",
            "sudo isobench protect --adapt --service container:db --background container:backup",
            "sudo isobench protect -r isobench-tune.json.gz --service mysql --background backup",
            "sudo isobench protect --iops 3000 --bps 125M --service mysql --background backup",
            "sudo isobench protect --add --service nginx --memory-low nginx=512M",
            "isobench protect -r isobench-tune.json.gz --service nginx -o files",
        ],
    )
    .with_result(TO_DEPLOY),
    page(
        "apply",
        &["dev dry_run force solver large_files json"],
        &["sudo isobench apply -r isobench-tune.json.gz --persist"],
    )
    .with_result(TO_DEPLOY),
    page("nice", &[], &["isobench nice -- tar -czf /backup/home.tar.gz /home"]),
    page("node", &["dev force solver"], &["sudo isobench node --adapt --listen 0.0.0.0:9734"])
        .with_result(TO_DEPLOY),
    page("model", &["json"], &["isobench model --iops 3000 --bps 125M >volume.txt"]),
    page("restore", &["dry_run json"], &["isobench restore --dry-run", "sudo isobench restore"]),
    page(
        "why",
        &["json"],
        &["sudo isobench why", "sudo isobench why mariadb -o why.html", "sudo isobench why --since 12h"],
    ),
    page("status", &["dev json"], &["isobench status --check"]),
    page("top", &["dev json"], &["isobench top --sort wait"]),
    page("metrics", &["dev json"], &["isobench metrics --listen 9734"]),
    page("summary", &["large_files json"], &["isobench summary --answer -r isobench-tune.json.gz"])
        .with_result(TO_READ),
    page(
        "format",
        &["dev force large_files json"],
        &["isobench format -r isobench-tune.json.gz iocost-tune:hwdb"],
    )
    .with_result(TO_READ),
    page("report", &["large_files json"], &["isobench report -r isobench-tune.json.gz -o drive.pdf"])
        .with_result(TO_READ),
    page(
        "compare",
        &["large_files json"],
        &["isobench compare old.json.gz new.json.gz --fail-on-regression"],
    ),
    page(
        "merge",
        &["solver force large_files json"],
        &["isobench merge -r merged.json.gz run1.json.gz run2.json.gz"],
    )
    .with_result("The file for the merged result"),
    page("db", &[], &["isobench db fetch", "isobench db lookup"]),
    page("db add", &["force large_files json"], &["isobench db add database isobench-tune.json.gz"]),
    page("db build", &["solver force large_files json"], &["isobench db build database -o site"]),
    page("db fetch", &["solver json"], &["isobench db fetch"]),
    page("db lookup", &["dev solver force json"], &["isobench db lookup site -r mine.json.gz"])
        .with_result("Save the entries as a result that protect and apply take"),
    page("image", &["quick mem_profile force json"], &["isobench image -o isobench.img"]),
    page("pack", &["large_files json"], &["isobench pack -r isobench-tune.json.gz"]).with_result(TO_READ),
    page(
        "run",
        &[
            "dir dev mem_profile no_mglru keep_mglru dry_run force",
            PROGRESS,
            IN_LAB,
            "quick solver large_files json",
        ],
        &[
            "isobench run --lab -r disk.json iocost-params",
            "isobench run --lab -r disk.json iocost-qos::vrate=80:vrate=40",
        ],
    )
    .with_result("The result file, which is created or added to"),
    page("study", &["solver large_files json"], &["isobench study -r disk.json storage"])
        .with_result(TO_READ),
    page("solve", &["solver large_files json"], &["isobench solve -r disk.json iocost-tune:scale-max=80%"])
        .with_result(TO_READ),
    page("completions", &[], &["isobench completions bash >isobench.bash"]),
    page("man", &[], &["isobench man pages"]),
    page("upload", &[], &["isobench db add database isobench-tune.json.gz"]),
];

pub fn refuse_stray_flags(mut matches: &ArgMatches) -> Result<(), UsageError> {
    let mut names = Vec::new();
    while let Some((name, inner)) = matches.subcommand() {
        names.push(name);
        matches = inner;
    }
    let Some(page) = PAGES.iter().find(|page| page.name == names.join(" ")) else { return Ok(()) };
    let is_stray = |id: &&str| {
        matches.value_source(id) == Some(ValueSource::CommandLine) && !page.uses(id) && !page.tolerates(id)
    };
    let Some(id) = TARGETING.into_iter().find(is_stray) else { return Ok(()) };
    let (flag, name) = (id.replace('_', "-"), page.name);
    Err(UsageError(format!("{name} has no use for --{flag}; leave it out, or see `isobench {name} --help`")))
}

pub fn tailored(top: Command) -> Command {
    let shared: Vec<Arg> = top.get_arguments().filter(|flag| flag.is_global_set()).cloned().collect();
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}Options, which go before the command:\n{{options}}{{after-help}}",
        overview(&top)
    );
    let top = top.mut_args(|flag| if flag.get_id() == "logfile" { flag } else { flag.hide(true) });
    top.help_template(template).after_help(START).mut_subcommands(|command| fitted(command, "", &shared))
}

fn overview(top: &Command) -> String {
    let line = |name: &&str| {
        let about = top.find_subcommand(name).and_then(Command::get_about);
        format!("  {name:13}{}\n", about.map(ToString::to_string).unwrap_or_default())
    };
    GROUPS.map(|(task, names)| format!("{task}:\n{}\n", names.iter().map(line).collect::<String>())).concat()
}

/// clap hands a shared flag down only to a command that lacks it, so each gets a copy of its own first.
fn fitted(command: Command, parent: &str, shared: &[Arg]) -> Command {
    let name = format!("{parent}{}", command.get_name());
    let Some(page) = PAGES.iter().find(|page| page.name == name) else { return command };
    let flag_count = command.get_arguments().count();
    let copies = shared.iter().enumerate().map(|(index, flag)| {
        let copy = flag.clone().display_order(flag_count + index);
        match page.result.filter(|_| flag.get_id() == "result") {
            Some(meaning) => copy.help(meaning),
            None => copy.hide(!page.uses(flag.get_id().as_str())),
        }
    });
    let notes = command.get_after_help().map(|notes| format!("{notes}\n\n")).unwrap_or_default();
    let heading = if page.examples.len() == 1 { "Example" } else { "Examples" };
    let command =
        command.args(copies).after_help(format!("{notes}{heading}:\n  {}", page.examples.join("\n  ")));
    command.mut_subcommands(|inner| fitted(inner, &format!("{name} "), shared))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::definition;

    fn every_command(command: &Command, parent: &str) -> Vec<String> {
        let names = command.get_subcommands().flat_map(|inner| {
            let name = format!("{parent}{}", inner.get_name());
            every_command(inner, &format!("{name} ")).into_iter().chain([name])
        });
        names.collect()
    }

    #[test]
    fn every_command_has_a_page_and_a_group() {
        let top = definition();
        top.clone().debug_assert();
        for name in every_command(&top, "") {
            assert!(PAGES.iter().any(|page| page.name == name), "{name} has no page");
        }
        for command in top.get_subcommands().filter(|command| !command.is_hide_set()) {
            assert!(GROUPS.iter().any(|(_, names)| names.contains(&command.get_name())), "{command}");
        }
        for id in PAGES.iter().flat_map(|page| page.shared).flat_map(|ids| ids.split(' ')) {
            assert!(top.get_arguments().any(|flag| flag.get_id() == id && flag.is_global_set()), "{id}");
        }
    }

    #[test]
    fn the_top_help_opens_with_the_short_path_and_has_no_flag_of_single_jobs() {
        let help = definition().render_long_help().to_string();
        let listed = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        assert_eq!(listed.take(3).collect::<Vec<_>>(), ["why", "protect", "status"]);
        assert!(
            help.contains("--logfile") && !help.contains("--hashd") && !help.contains("--args"),
            "{help}"
        );
    }

    #[test]
    fn every_example_parses() {
        for example in PAGES.iter().flat_map(|page| page.examples) {
            let words =
                example.trim_start_matches("sudo ").split(' ').take_while(|word| !word.starts_with('>'));
            definition().try_get_matches_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }

    #[test]
    fn a_flag_that_is_not_shown_still_parses_on_either_side() {
        let help = definition().try_get_matches_from(["isobench", "compare", "-h"]).unwrap_err().to_string();
        assert!(help.contains("--json") && help.contains("Example:") && !help.contains("--lab"), "{help}");
        for line in
            ["isobench --quick db add a b", "isobench db --quick add a b", "isobench db add a b --quick"]
        {
            assert!(definition().try_get_matches_from(line.split(' ')).unwrap().get_flag("quick"), "{line}");
        }
    }
}
