//! The bundled fonts: measuring, wrapping and embedding.

use std::collections::BTreeMap;

use pdf_writer::types::{CidFontType, FontFlags, SystemInfo, UnicodeCmap};
use pdf_writer::{Finish, Name, Rect, Ref, Str};
use ttf_parser::{Face, GlyphId};

use super::file::File;

const IDENTITY: SystemInfo =
    SystemInfo { registry: Str(b"Adobe"), ordering: Str(b"Identity"), supplement: 0 };
/// A PDF measures glyphs in thousandths of the type size.
const EM: f32 = 1000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    Regular,
    Bold,
    Mono,
}

impl Weight {
    pub const ALL: [Self; 3] = [Self::Regular, Self::Bold, Self::Mono];

    /// The prefix of six capitals marks a subset of a font.
    pub fn name(self) -> Name<'static> {
        Name(match self {
            Self::Regular => b"ISOBEN+NotoSans-Regular",
            Self::Bold => b"ISOBEN+NotoSans-Bold",
            Self::Mono => b"ISOBEN+NotoSansMono-Regular",
        })
    }

    fn file(self) -> &'static [u8] {
        match self {
            Self::Regular => include_bytes!("../../fonts/NotoSans-Regular.ttf"),
            Self::Bold => include_bytes!("../../fonts/NotoSans-Bold.ttf"),
            Self::Mono => include_bytes!("../../fonts/NotoSansMono-Regular.ttf"),
        }
    }
}

pub struct Font {
    weight: Weight,
    face: Face<'static>,
    /// Each character gets a code of its own, so that one without a glyph can still be copied.
    codes: BTreeMap<char, u16>,
}

impl Font {
    pub fn new(weight: Weight) -> Self {
        let face = Face::parse(weight.file(), 0).expect("the bundled fonts are sound");
        Self { weight, face, codes: BTreeMap::new() }
    }

    fn glyph(&self, c: char) -> GlyphId {
        self.face.glyph_index(c).unwrap_or_default()
    }

    fn in_ems(&self, length: impl Into<f32>) -> f32 {
        length.into() / f32::from(self.face.units_per_em())
    }

    fn advance(&self, c: char) -> f32 {
        self.in_ems(self.face.glyph_hor_advance(self.glyph(c)).unwrap_or(0))
    }

    pub fn width(&self, text: &str, size: f32) -> f32 {
        size * text.chars().map(|c| self.advance(c)).sum::<f32>()
    }

    /// Breaks after a space, or within a word that is too long. The lines keep their last space.
    pub fn wrap<'t>(&self, mut text: &'t str, size: f32, width: f32) -> Vec<&'t str> {
        let mut lines = Vec::new();
        while !text.is_empty() {
            let (mut used, mut after_space, mut end) = (0.0, None, text.len());
            for (index, c) in text.char_indices() {
                used += size * self.advance(c);
                if c == ' ' {
                    after_space = Some(index + 1);
                } else if used > width + 0.01 && index > 0 {
                    end = after_space.unwrap_or(index);
                    break;
                }
            }
            let (line, rest) = text.split_at(end);
            lines.push(line);
            text = rest;
        }
        lines
    }

    pub fn encode(&mut self, text: &str) -> Vec<u8> {
        let code = |c| match u16::try_from(self.codes.len() + 1) {
            Ok(next) => *self.codes.entry(c).or_insert(next),
            Err(_) => self.codes.get(&c).copied().unwrap_or(0),
        };
        text.chars().map(code).flat_map(u16::to_be_bytes).collect()
    }

    /// Returns `None` if no text was set in this font.
    pub fn embed(&self, file: &mut File) -> Option<Ref> {
        let mut used: Vec<(u16, char)> = self.codes.iter().map(|(c, code)| (*code, *c)).collect();
        used.sort_unstable();
        used.first()?;
        let mut characters = UnicodeCmap::new(Name(b"Characters"), IDENTITY);
        used.iter().for_each(|(code, c)| characters.pair(*code, *c));
        let glyphs = [0].into_iter().chain(used.iter().map(|(_, c)| self.glyph(*c).0));
        let glyphs = file.stream(&glyphs.flat_map(u16::to_be_bytes).collect::<Vec<_>>());
        let (characters, outlines) = (file.stream(&characters.finish()), file.stream(self.weight.file()));

        let [font, descendant, descriptor] = [(); 3].map(|()| file.reserve());
        let (name, scaled) = (self.weight.name(), |length: i16| EM * self.in_ems(length));
        let mut outer = file.pdf.type0_font(font);
        outer
            .base_font(name)
            .encoding_predefined(Name(b"Identity-H"))
            .descendant_font(descendant)
            .to_unicode(characters);
        outer.finish();
        let mut inner = file.pdf.cid_font(descendant);
        inner.subtype(CidFontType::Type2).base_font(name).system_info(IDENTITY);
        inner.font_descriptor(descriptor).cid_to_gid_map_stream(glyphs);
        inner.widths().consecutive(1, used.iter().map(|(_, c)| EM * self.advance(*c)));
        inner.finish();
        let bounds = self.face.global_bounding_box();
        (file.pdf.font_descriptor(descriptor).name(name).flags(FontFlags::SYMBOLIC))
            .bbox(Rect::new(
                scaled(bounds.x_min),
                scaled(bounds.y_min),
                scaled(bounds.x_max),
                scaled(bounds.y_max),
            ))
            .italic_angle(0.0)
            .ascent(scaled(self.face.ascender()))
            .descent(scaled(self.face.descender()))
            .cap_height(scaled(self.face.capital_height().unwrap_or_default()))
            .stem_v(80.0)
            .font_file2(outlines);
        Some(font)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_loses_nothing_and_keeps_within_the_width() {
        for font in Weight::ALL.map(Font::new) {
            let text = "Größe of a very-long-word-without-any-space-in-it 磁盘 and µs";
            let lines = font.wrap(text, 10.0, 70.0);
            assert!(lines.len() > 3 && lines.concat() == text, "{lines:?}");
            assert!(lines.iter().all(|line| font.width(line.trim_end(), 10.0) <= 70.1), "{lines:?}");
        }
    }
}
