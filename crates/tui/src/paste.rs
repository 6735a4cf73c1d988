//! Makes the commands in a message work where isobench is not on the `PATH`.

use std::env;
use std::io::IsTerminal;

use isobench_report::quoted;

const NAME: &str = "isobench";
/// What stands before a command, as opposed to the program's name in a sentence.
const OPENINGS: [&str; 3] = ["`", "sudo ", "\n  "];

/// On a terminal, its commands call the program as the user did. Files and pipes keep the plain name.
pub fn pasteable(text: &str, output: &impl IsTerminal) -> String {
    let called = env::args_os().next().and_then(|called| called.into_string().ok());
    match called.filter(|called| called.contains('/') && output.is_terminal()) {
        Some(called) => calling(&quoted(&called), text),
        None => text.to_owned(),
    }
}

fn calling(program: &str, text: &str) -> String {
    OPENINGS.iter().fold(text.to_owned(), |text, opening| {
        text.replace(&format!("{opening}{NAME} "), &format!("{opening}{program} "))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_change_and_sentences_and_files_do_not() {
        let text =
            "isobench will run `isobench doctor`:\n  sudo isobench -r isobench-tune.json\n  isobench top";
        assert_eq!(
            calling("./iso", text),
            "isobench will run `./iso doctor`:\n  sudo ./iso -r isobench-tune.json\n  ./iso top"
        );
    }
}
