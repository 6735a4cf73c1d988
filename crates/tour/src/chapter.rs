//! The pages, which are data: see `chapters.toml`.

use serde::{Deserialize, Serialize};

use crate::knobs::{Knob, Knobs};

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Book {
    pub chapters: Vec<Chapter>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Chapter {
    pub name: String,
    pub title: String,
    pub text: String,
    /// How the knobs stand when the chapter begins.
    #[serde(skip_serializing)]
    pub(crate) scene: Knobs,
    pub(crate) keys: Vec<Knob>,
}

impl Book {
    pub fn open() -> Result<Self, toml::de::Error> {
        toml::from_str(include_str!("../chapters.toml"))
    }

    /// `typed` is a chapter's name, or its number from 1.
    pub fn index_of(&self, typed: &str) -> Option<usize> {
        let is_meant = |(index, chapter): (usize, &Chapter)| {
            chapter.name.eq_ignore_ascii_case(typed.trim()) || typed.trim().parse() == Ok(index + 1)
        };
        self.chapters.iter().enumerate().position(is_meant)
    }
}
