//! Accepts `summary FILE`, as people type it, for `summary -r FILE`.

use std::ffi::OsString;
use std::path::Path;

use clap::Command;
use clap::error::ErrorKind;

/// The commands that work on one result that already exists.
const COMMANDS: [&str; 9] =
    ["summary", "format", "report", "solve", "study", "pack", "verify", "apply", "protect"];

/// Puts `-r` in front of a result that stands where a job or a solution would, unless `-r` is given.
pub fn with_flag(definition: Command, args: Vec<OsString>) -> Vec<OsString> {
    let is_result = |word: &OsString| {
        let (path, text) = (Path::new(word), word.to_string_lossy());
        let is_named_so = path
            .extension()
            .is_some_and(|end| ["json", "gz", "hwdb", "txt", "yaml", "sh"].iter().any(|known| end == *known));
        !text.starts_with('-') && (isobench_store::holds_data(path) || (is_named_so && !text.contains(':')))
    };
    let has_flag = args
        .iter()
        .map(|word| word.to_string_lossy())
        .any(|word| word.starts_with("-r") || word.starts_with("--result"));
    let command = args.iter().position(|word| COMMANDS.iter().any(|command| word == command));
    let Some(command) = command.filter(|_| !has_flag) else { return args };
    let flagged = (command + 1..args.len()).filter(|index| is_result(&args[*index])).map(|index| {
        let mut flagged = args.clone();
        flagged.insert(index, "-r".into());
        flagged
    });
    // A `-r` in front of another flag's value makes no valid command line.
    let is_valid = |flagged: &Vec<OsString>| match definition.clone().try_get_matches_from(flagged) {
        Ok(matches) => matches.subcommand_name().is_some_and(|name| COMMANDS.contains(&name)),
        Err(error) => error.kind() == ErrorKind::DisplayHelp,
    };
    let found = flagged.into_iter().find(is_valid);
    found.unwrap_or(args)
}
