//! Explains each term of the trade once, where it first appears.

use isobench_document::{Block, Document};

const TERMS: [(&str, &str); 8] = [
    ("Footprint", "is the memory that the service uses, of which the disk holds what does not fit."),
    ("scale", "is the share of the disk's measured peak speed that iocost lets it run at."),
    (
        "MOF",
        "is the memory offload factor: how many times its memory a service can grow to, with the disk holding the rest.",
    ),
    ("aMOF", "is the adjusted MOF: the same for the largest service that also stays protected beside a hog."),
    (
        "isol",
        "is isolation: the share of its request rate that the service keeps beside a hog. isol-05 is its 5th percentile.",
    ),
    ("hog", "is the noisy neighbour: a process that leaks memory and so floods the disk with swapping."),
    ("lat-imp", "is the latency impact: how much slower the service's requests are beside a hog."),
    ("work-csv", "is work conservation: the share of the disk's time that throttling does not waste."),
];

fn uses(text: &str, term: &str) -> bool {
    text.match_indices(term).any(|(start, _)| {
        let after = text[start + term.len()..].strip_prefix('s').unwrap_or(&text[start + term.len()..]);
        !text[..start].ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric)
    })
}

pub fn explain(document: &mut Document) {
    let mut unexplained = TERMS.to_vec();
    for section in &mut document.sections {
        for block in std::mem::take(&mut section.blocks) {
            let mut terms = Vec::new();
            // A meaning may use another term.
            while let Some(index) = unexplained.iter().position(|(term, _)| {
                block.words().iter().any(|text| uses(text, term))
                    || terms.iter().any(|(_, meaning): &(_, &str)| uses(meaning, term))
            }) {
                terms.push(unexplained.remove(index));
            }
            let terms =
                terms.into_iter().map(|(term, meaning)| (term.into(), meaning.into())).collect::<Vec<_>>();
            let terms = (!terms.is_empty()).then_some(Block::Terms(terms));
            // Terms go before a tall block, since after it they would be out of sight.
            let pair = match block {
                Block::Table(_) | Block::Figures(_) | Block::Facts(_) => [terms, Some(block)],
                _ => [Some(block), terms],
            };
            section.blocks.extend(pair.into_iter().flatten());
        }
    }
}

#[cfg(test)]
mod tests {
    use isobench_document::Section;

    use super::*;

    #[test]
    fn a_term_is_explained_once_and_only_as_a_whole_word() {
        let texts = ["isolation at several scales", "aMOF at that scale"];
        let sections = texts.map(|text| Section::new("", vec![Block::paragraph(text)])).into();
        let mut document = Document { sections, ..Document::default() };
        explain(&mut document);
        let explained = |section: &Section| match &section.blocks[1] {
            Block::Terms(terms) => {
                terms.iter().map(|(term, _)| term.to_string()).collect::<Vec<_>>().join(" ")
            }
            other => panic!("{other:?}"),
        };
        assert_eq!(document.sections.iter().map(explained).collect::<Vec<_>>(), ["scale", "aMOF MOF hog"]);
    }
}
