//! Puts the pages, fonts and bookmarks into a file.

use pdf_writer::{Rect, Ref, TextStr};

use super::canvas::{Canvas, FAINT, PAGE};
use super::file::File;
use super::font::Weight;
use crate::drawing::Shape;
use crate::text::Text;

/// An entry of a viewer's table of contents.
pub struct Bookmark {
    pub title: Text,
    pub page: usize,
    pub top: f32,
}

impl File {
    pub fn assemble(title: &str, canvas: Canvas, bookmarks: &[Bookmark]) -> Vec<u8> {
        let mut file = Self::new();
        let [catalog, tree, info, faint] = [(); 4].map(|()| file.reserve());
        // The document's information comes first, so that the file begins with its signature.
        file.pdf.document_info(info).producer(TextStr("isobench")).title(TextStr(title));
        let fonts = canvas.fonts.each_ref().map(|font| font.embed(&mut file));
        file.pdf.ext_graphics(faint).non_stroking_alpha(Shape::FAINT);

        let mut pages = Vec::new();
        for content in canvas.pages {
            let (id, contents) = (file.reserve(), file.stream(&content.finish()));
            let mut page = file.pdf.page(id);
            page.parent(tree).media_box(Rect::new(0.0, 0.0, PAGE.x, PAGE.y)).contents(contents);
            let mut resources = page.resources();
            resources
                .fonts()
                .pairs(Weight::ALL.iter().zip(fonts).filter_map(|(weight, id)| Some((weight.name(), id?))));
            resources.ext_g_states().pair(FAINT, faint);
            pages.push(id);
        }
        file.pdf.pages(tree).kids(pages.iter().copied()).count(pages.len() as i32);
        let outline = file.outline(bookmarks, &pages);
        file.pdf.catalog(catalog).pages(tree).outlines(outline).lang(TextStr("en"));
        file.pdf.finish()
    }

    fn outline(&mut self, bookmarks: &[Bookmark], pages: &[Ref]) -> Ref {
        let root = self.reserve();
        let ids: Vec<Ref> = bookmarks.iter().map(|_| self.reserve()).collect();
        for (index, Bookmark { title, page, top }) in bookmarks.iter().enumerate() {
            let mut item = self.pdf.outline_item(ids[index]);
            item.title(TextStr(title)).parent(root);
            if let Some(previous) = ids[..index].last() {
                item.prev(*previous);
            }
            if let Some(next) = ids.get(index + 1) {
                item.next(*next);
            }
            item.dest().page(pages[*page]).xyz(0.0, PAGE.y - top, None);
        }
        let mut outline = self.pdf.outline(root);
        if let (Some(first), Some(last)) = (ids.first(), ids.last()) {
            outline.first(*first).last(*last).count(ids.len() as i32);
        }
        root
    }
}
