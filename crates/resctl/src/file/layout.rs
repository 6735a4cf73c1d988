//! How JSON is laid out: indented by two, but with each sample and each distribution on one line,
//! since a line for every number would make a file ten times the size.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::Formatter;
use serde_json::value::RawValue;

/// A job's parts lie within a job, within the list of jobs.
const JOB_PART_DEPTH: usize = 2;

/// Rewrites a text, given its key, if it has one, and the text.
pub(crate) type Edit = fn(&str, &str) -> String;

/// A value as text, indented to stand directly inside a job.
pub(crate) fn job_part(value: &impl Serialize, edit: Option<Edit>) -> serde_json::Result<Box<RawValue>> {
    let mut text = Vec::new();
    let layout = Layout { depth: JOB_PART_DEPTH, edit, ..Layout::default() };
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut text, layout))?;
    RawValue::from_string(String::from_utf8(text).map_err(serde::ser::Error::custom)?)
}

#[derive(Default)]
struct Layout {
    depth: usize,
    /// Containers at this depth and below stay on one line.
    inline_from: Option<usize>,
    /// The key being written, or else the last one written.
    key: String,
    in_key: bool,
    has_items: bool,
    edit: Option<Edit>,
}

impl Layout {
    fn open<W: Write + ?Sized>(&mut self, out: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.depth += 1;
        self.has_items = false;
        if matches!(self.key.as_str(), "samples" | "trials" | "mem_stat" | "io_stat" | "vmstat") {
            self.inline_from.get_or_insert(self.depth + 1);
        }
        self.key.clear();
        out.write_all(bracket)
    }

    fn close<W: Write + ?Sized>(&mut self, out: &mut W, bracket: &[u8]) -> io::Result<()> {
        if self.has_items {
            self.break_line(out, self.depth - 1)?;
        }
        if self.inline_from == Some(self.depth + 1) {
            self.inline_from = None;
        }
        self.depth -= 1;
        self.has_items = true;
        self.key.clear();
        out.write_all(bracket)
    }

    fn item<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.has_items = true;
        self.key.clear();
        if !first {
            out.write_all(b",")?;
        }
        self.break_line(out, self.depth)
    }

    fn is_inline(&self) -> bool {
        self.inline_from.is_some_and(|from| self.depth >= from)
    }

    fn break_line<W: Write + ?Sized>(&self, out: &mut W, indent: usize) -> io::Result<()> {
        if self.is_inline() { Ok(()) } else { write!(out, "\n{:1$}", "", 2 * indent) }
    }
}

impl Formatter for Layout {
    fn begin_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, b"[")
    }

    fn end_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"]")
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.item(out, first)
    }

    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, b"{")
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"}")
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.in_key = true;
        self.item(out, first)
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.in_key = false;
        out.write_all(if self.is_inline() { b":" } else { b": " })
    }

    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        if self.in_key {
            self.key.push_str(fragment);
        } else if let Some(edit) = self.edit {
            return out.write_all(edit(&self.key, fragment).as_bytes());
        }
        out.write_all(fragment.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_sample_takes_one_line() {
        let value = json!({"empty": [], "samples": [{"at": 1, "vmstat": [1, 2]}, {"at": 2}], "z": [3]});
        let expected = r#"{
      "empty": [],
      "samples": [
        {"at":1,"vmstat":[1,2]},
        {"at":2}
      ],
      "z": [
        3
      ]
    }"#;
        assert_eq!(job_part(&value, None).unwrap().get(), expected);
    }
}
