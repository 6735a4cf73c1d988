//! Writes `docs/reference.md` from the flags. `make reference` updates the page, and a test holds it current.

use std::path::Path;

use clap::{Arg, Command, CommandFactory};

use super::help::{GROUPS, PAGES};
use super::{Cli, definition};

const OPENING: &str = "\
# Reference

`make reference` generates this page from the program's flags. `isobench COMMAND --help` shows one command's part, with examples.

Results go to stdout, and progress and notices go to stderr. The exit code is 0 when a command is done, 2 for bad usage, and 1 for
a failure, which includes a `tune` that can recommend nothing and a failed `verify`.

Sizes are binary however they are spelt, so `10M`, `10MB` and `10 MiB` are equal. Counts take `k` for a thousand and `M` for a million.
A time needs a unit, as in `45m` or `1h30m`. Names of solvers and jobs may be in any case.
";

fn name(flag: &Arg) -> String {
    let values = flag.get_value_names().filter(|_| flag.get_action().takes_values());
    let value = values.map(|names| names[0].to_string());
    let switches =
        [flag.get_short().map(|short| format!("-{short}")), flag.get_long().map(|long| format!("--{long}"))];
    let switches = switches.into_iter().flatten().collect::<Vec<_>>().join(", ");
    format!("`{}`", format!("{switches} {}", value.unwrap_or_default()).trim())
}

fn table<'a>(flags: impl Iterator<Item = &'a Arg>) -> String {
    let row = |flag: &Arg| {
        let mut meaning = flag.get_help().unwrap_or_else(|| panic!("{flag:?} has no help")).to_string();
        if flag.get_action().takes_values() {
            let choices: Vec<_> =
                flag.get_possible_values().iter().map(|choice| choice.get_name().to_owned()).collect();
            meaning.extend((!choices.is_empty()).then(|| format!(": {}", choices.join(", "))));
            meaning.extend(
                flag.get_default_values().iter().map(|value| format!(" [default: {}]", value.display())),
            );
        }
        format!("| {} | {} |\n", name(flag), meaning.replace('<', "\\<"))
    };
    let rows: String = flags.filter(|flag| !flag.is_hide_set()).map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

fn section(top: &Command, name: &str) -> String {
    let command = name.split(' ').fold(top, |outer, word| outer.find_subcommand(word).unwrap());
    let flags = table(command.get_arguments().filter(|flag| !flag.is_global_set()));
    format!("\n## {name}\n\n{}.\n{flags}", command.get_about().unwrap())
}

fn page() -> String {
    let (plain, top) = (Cli::command(), definition());
    let flags =
        |is_shared| table(plain.get_arguments().filter(move |flag| flag.is_global_set() == is_shared));
    let commands = GROUPS.iter().flat_map(|(_, names)| names.iter());
    let pages =
        commands.flat_map(|name| PAGES.iter().filter(move |page| page.name.split(' ').next() == Some(name)));
    format!(
        "{OPENING}\n## Shared flags\n\nThese go before or after the command, whose `--help` lists those that it uses. It refuses any other that names a file, a disk, the lab or a dry run.\n{}\nThese go before it.\n{}{}",
        flags(true),
        flags(false),
        pages.map(|page| section(&top, page.name)).collect::<String>()
    )
}

#[test]
fn the_reference_is_that_of_the_flags() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference.md");
    if std::env::var_os("ISOBENCH_WRITE_REFERENCE").is_some() {
        std::fs::write(&path, page()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page(), "run `make reference`");
}
