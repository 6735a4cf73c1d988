//! The objects of a PDF file.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use pdf_writer::{Filter, Finish, Pdf, Ref};

pub struct File {
    pub pdf: Pdf,
    next: Ref,
}

impl File {
    pub fn new() -> Self {
        Self { pdf: Pdf::new(), next: Ref::new(1) }
    }

    pub fn reserve(&mut self) -> Ref {
        self.next.bump()
    }

    pub fn stream(&mut self, bytes: &[u8]) -> Ref {
        let (id, mut encoder) = (self.reserve(), ZlibEncoder::new(Vec::new(), Compression::default()));
        match encoder.write_all(bytes).and_then(|()| encoder.finish()) {
            Ok(packed) => self.pdf.stream(id, &packed).filter(Filter::FlateDecode).finish(),
            Err(_) => self.pdf.stream(id, bytes).finish(),
        }
        id
    }
}
