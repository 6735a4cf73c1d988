//! One page that needs nothing else. The templates escape every string.

use askama::Template;

use crate::block::{Block, Document, Tone};
use crate::chart::legend;
use crate::drawing::{Anchor, At, Drawing, Ink, Shape};

pub const SIGNATURE: &str = r#"<meta name="generator" content="isobench">"#;

#[derive(Template)]
#[template(path = "page.html", whitespace = "minimize")]
struct Page<'a> {
    document: &'a Document,
    style: &'a str,
    script: &'a str,
}

/// The shapes of a drawing, for an `svg` element.
#[derive(Template)]
#[template(path = "shapes.html", whitespace = "minimize")]
struct Shapes<'a> {
    drawing: &'a Drawing,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for part in parts %}{% if loop.index % 2 == 0 %}<code>{{ part }}</code>{% else %}{{ part }}{% endif %}{% endfor %}"
)]
struct Prose<'a> {
    parts: Vec<&'a str>,
}

/// A sentence as escaped HTML, with what stands between backticks as code.
pub fn prose(text: &str) -> String {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    Prose { parts: if is_paired { text.split('`').collect() } else { vec![text] } }.to_string()
}

impl Document {
    pub fn html(&self) -> String {
        let (style, script) = (include_str!("../templates/page.css"), include_str!("../templates/page.js"));
        format!("{}\n", Page { document: self, style, script })
    }
}

impl Drawing {
    fn svg(&self) -> Shapes<'_> {
        Shapes { drawing: self }
    }
}

impl Tone {
    fn class(&self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Warning => "warning",
            Self::Bad => "bad",
        }
    }
}

impl Anchor {
    fn name(&self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Middle => "middle",
            Self::End => "end",
        }
    }
}

impl Ink {
    fn css(&self) -> String {
        match self {
            Self::Text => "var(--text)".to_owned(),
            Self::Muted => "var(--muted)".to_owned(),
            Self::Grid => "var(--grid)".to_owned(),
            Self::Accent => "var(--good)".to_owned(),
            Self::Series(index) => format!("var(--s{})", index % Self::SERIES.len()),
            Self::Fixed([red, green, blue]) => format!("#{red:02x}{green:02x}{blue:02x}"),
        }
    }
}

/// Rounds to a tenth, which is finer than a screen shows.
fn short(length: &f32) -> f32 {
    (length * 10.0).round() / 10.0
}

fn coordinates(points: &[At]) -> String {
    points.iter().map(|At { x, y }| format!("{},{}", short(x), short(y))).collect::<Vec<_>>().join(" ")
}

fn lengths(dashes: &[f32]) -> String {
    dashes.iter().map(f32::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn backticks_mark_code_and_all_else_stays_text() {
    assert_eq!(prose("run `a <b>` now"), "run <code>a &#60;b&#62;</code> now");
    assert_eq!(prose("a lone ` <i>"), "a lone ` &#60;i&#62;");
}
