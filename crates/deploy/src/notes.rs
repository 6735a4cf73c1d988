//! What a user should hear of, whether or not the step that noted it succeeds.

#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Note {
    #[display("warning: {_0}")]
    Warning(String),
    Info(String),
}

#[derive(Debug, Default)]
pub struct Notes(pub Vec<Note>);

impl Notes {
    pub(crate) fn warn(&mut self, text: impl Into<String>) {
        self.0.push(Note::Warning(text.into()));
    }

    pub(crate) fn info(&mut self, text: String) {
        self.0.push(Note::Info(text));
    }

    pub(crate) fn warn_once(&mut self, text: &str) {
        if !self.0.contains(&Note::Warning(text.to_owned())) {
            self.warn(text);
        }
    }

    /// Several disks that get the same parameters have the same notes.
    pub(crate) fn dedup(&mut self) {
        for note in std::mem::take(&mut self.0) {
            if !self.0.contains(&note) {
                self.0.push(note);
            }
        }
    }

    /// Takes over the notes about one of several disks.
    pub(crate) fn add_about(&mut self, subject: &str, notes: Self) {
        for Note::Warning(text) | Note::Info(text) in notes.0 {
            self.warn(format!("{subject}: {text}"));
        }
    }
}
