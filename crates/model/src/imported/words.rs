//! Splits pasted text into commands and their words, as a shell would.

/// Quotes and brackets stand around words, and end no command.
const QUOTES: &str = "\"'`“”‘’()[]{}";
/// These end a command.
const SEPARATORS: [char; 2] = [';', '&'];
/// What follows these is a file or a program, and no longer a parameter.
pub(super) const REDIRECTIONS: [char; 3] = ['<', '>', '|'];

/// One command, or one line of a file's content.
pub(super) struct Command {
    pub line: usize,
    /// Whether the line before was broken off just before this command, and so may continue in it.
    pub may_continue: bool,
    /// Whether the command's line begins with `#`, which is a comment's mark and also root's prompt.
    pub is_marked: bool,
    /// Each of the [`REDIRECTIONS`] is a word of its own, and a `key = value` is one word.
    pub words: Vec<String>,
}

pub(super) fn commands(text: &str) -> Vec<Command> {
    let (mut all, mut joined, mut first_line) = (Vec::new(), String::new(), 1);
    for (line, text) in (1..).zip(text.split('\n').chain([""])) {
        let is_marked = joined.is_empty() && text.trim_start().starts_with('#');
        if let Some(start) = text.trim_end().strip_suffix('\\') {
            joined += start;
            continue;
        }
        joined += text;
        let is_marked = is_marked || joined.trim_start().starts_with('#');
        let (said, has_comment) = without_comment(joined.trim_start().trim_start_matches('#'));
        for (index, command) in said.split(SEPARATORS).chain(has_comment.then_some("")).enumerate() {
            all.push(Command {
                line: first_line,
                may_continue: index == 0,
                is_marked,
                words: words(command),
            });
        }
        (joined, first_line) = (String::new(), line + 1);
    }
    all
}

/// A `#` before any assignment is the end of a prompt.
fn without_comment(line: &str) -> (&str, bool) {
    let start = line.find('=').unwrap_or(line.len());
    let mut marks = line.match_indices('#').map(|(at, _)| at);
    match marks.find(|at| *at > start && line[..*at].ends_with(char::is_whitespace)) {
        Some(at) => (&line[..at], true),
        None => (line, false),
    }
}

fn words(command: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in command.replace("\\n", " ").chars() {
        match c {
            _ if REDIRECTIONS.contains(&c) => spaced.extend([' ', c, ' ']),
            _ if QUOTES.contains(c) || c == '\\' => spaced.push(' '),
            _ => spaced.push(c),
        }
    }
    let mut words: Vec<String> = Vec::new();
    for word in spaced.split_whitespace() {
        match words.last_mut() {
            Some(last) if word.starts_with('=') || (last.ends_with('=') && !word.contains('=')) => {
                *last += word
            }
            _ => words.push(word.to_owned()),
        }
    }
    words
}
