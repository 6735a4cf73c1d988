//! A4 pages with vector charts and text that can be selected.

mod assemble;
mod blocks;
mod canvas;
mod file;
mod font;
mod strip;
mod table;

use self::assemble::Bookmark;
use self::blocks::{SMALL, Typesetter};
use self::canvas::{Canvas, PAGE, Type};
use self::file::File;
use self::font::Weight;
use self::strip::Strip;
use crate::block::{Document, Tone};
use crate::drawing::{Anchor, Ink, Shape, at};
use crate::text::Text;

pub const SIGNATURE: &str = "/Producer (isobench)";
const MARGIN: f32 = 42.0;
const WIDTH: f32 = PAGE.x - 2.0 * MARGIN;
const BOTTOM: f32 = PAGE.y - 52.0;
const TITLE: Type = Type::new(Weight::Bold, 19.0, Ink::Text);
const SECTION: Type = Type::new(Weight::Bold, 13.0, Ink::Text);

impl Document {
    pub fn pdf(&self) -> Vec<u8> {
        let mut canvas = Canvas::new();
        let setter = Typesetter(&canvas);
        let banner =
            self.banner.as_ref().map_or_else(Strip::default, |text| setter.note(Tone::Warning, text));
        let byline = self.byline.iter().map(ToString::to_string).collect::<Vec<_>>().join("  ·  ");
        let mut strips =
            vec![setter.line(&self.title, TITLE), setter.line(&byline, Type { size: 9.5, ..SMALL })];
        let mut titles = Vec::new();
        for section in &self.sections {
            titles.push((strips.len(), &section.title));
            let mut title = Strip::default();
            title.behind(Shape::rule(at(0.0, 10.0), at(WIDTH, 10.0), Ink::Grid, 0.8));
            title.text(&canvas, blocks::FULL, 16.0, &section.title, SECTION);
            strips.push(title.padded(6.0).leading_on());
            strips.extend(section.blocks.iter().flat_map(|block| setter.block(block)));
        }

        let places = paginate(&mut canvas, &banner, &strips);
        let bookmark = |(strip, title): (usize, &Text)| Bookmark {
            title: title.clone(),
            page: places[strip].0,
            top: places[strip].1,
        };
        let count = canvas.pages.len();
        for page in 0..count {
            canvas.page = page;
            let baseline = PAGE.y - 28.0;
            let footer = canvas.wrap(&self.footer, SMALL, WIDTH - 50.0).first().copied().unwrap_or_default();
            canvas.text(at(MARGIN, baseline), footer, Anchor::Start, SMALL);
            canvas.text(
                at(MARGIN + WIDTH, baseline),
                &format!("{} of {count}", page + 1),
                Anchor::End,
                SMALL,
            );
        }
        File::assemble(&self.title, canvas, &titles.into_iter().map(bookmark).collect::<Vec<_>>())
    }
}

/// Returns the page and the top of each strip.
fn paginate(canvas: &mut Canvas, banner: &Strip, strips: &[Strip]) -> Vec<(usize, f32)> {
    let put = |canvas: &mut Canvas, strip: &Strip, top: f32| {
        strip.draw(canvas, at(MARGIN, top));
        top + strip.height
    };
    let first_top = put(canvas, banner, MARGIN);
    let (mut top, mut places) = (first_top, Vec::new());
    for (index, strip) in strips.iter().enumerate() {
        let bound = strips[index..].iter().take_while(|strip| strip.leads_on).count() + 1;
        let together: f32 = strips[index..].iter().take(bound).map(|strip| strip.height).sum();
        let needed = if first_top + together > BOTTOM { strip.height } else { together };
        if top + needed > BOTTOM && top > first_top {
            canvas.add_page();
            top = put(canvas, banner, MARGIN);
            top = strip.head.as_ref().map_or(top, |head| put(canvas, head, top));
        }
        places.push((canvas.page, top));
        top = put(canvas, strip, top);
    }
    places
}
