//! What a document is made of.

use crate::chart::Figure;
use crate::text::Text;

#[derive(Clone, Debug, Default)]
pub struct Document {
    pub title: Text,
    /// Short facts under the title.
    pub byline: Vec<Text>,
    /// The banner is what no reader may miss. It heads the page, and every page of a PDF.
    pub banner: Option<Text>,
    /// The name and relative address of each other page of a site. A PDF leaves these links out.
    pub links: Vec<(Text, Text)>,
    pub sections: Vec<Section>,
    pub footer: Text,
}

#[derive(Clone, Debug)]
pub struct Section {
    pub title: Text,
    pub blocks: Vec<Block>,
    /// Whether a page shows only its title until that is clicked.
    pub is_folded: bool,
}

/// Colour only ever repeats what the words say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Warning,
    Bad,
}

#[derive(Clone, Debug)]
pub enum Block {
    /// The conclusion, in large type.
    Lead(Tone, Text),
    Heading(Text),
    Paragraph(Text),
    Note(Tone, Text),
    Tiles(Vec<Tile>),
    /// The commands' purpose, and the shell's lines. A PDF continues a long line with a backslash.
    Commands(Text, Vec<Text>),
    /// Terms, each with its meaning.
    Terms(Vec<(Text, Text)>),
    /// Names, each with its value.
    Facts(Vec<(Text, Text)>),
    Table(Table),
    /// Figures that share one legend.
    Figures(Vec<Figure>),
}

/// One figure in large type.
#[derive(Clone, Debug)]
pub struct Tile {
    pub label: Text,
    pub value: Text,
    pub detail: Text,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub head: Vec<Text>,
    /// A row's first cell names the row.
    pub rows: Vec<Vec<Cell>>,
    /// Whether the cells after the first are sentences rather than figures.
    pub is_prose: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub text: Text,
    /// A second line, in small type.
    pub detail: Text,
    pub tone: Tone,
}

impl Section {
    pub fn new(title: impl Into<Text>, blocks: Vec<Block>) -> Self {
        Self { title: title.into(), blocks, is_folded: false }
    }

    pub fn folded(self) -> Self {
        Self { is_folded: true, ..self }
    }
}

impl Tile {
    pub fn new(label: impl Into<Text>, value: impl Into<Text>, detail: impl Into<Text>) -> Self {
        Self { label: label.into(), value: value.into(), detail: detail.into() }
    }
}

impl Table {
    pub fn figures(
        head: impl IntoIterator<Item: Into<Text>>,
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Block {
        Block::Table(Self::new(head, rows, false))
    }

    pub fn prose(
        head: impl IntoIterator<Item: Into<Text>>,
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Block {
        Block::Table(Self::new(head, rows, true))
    }

    fn new(
        head: impl IntoIterator<Item: Into<Text>>,
        rows: impl IntoIterator<Item = Vec<Cell>>,
        is_prose: bool,
    ) -> Self {
        Self { head: head.into_iter().map(Into::into).collect(), rows: rows.into_iter().collect(), is_prose }
    }
}

impl Cell {
    pub fn new(text: impl Into<Text>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn over(self, detail: impl Into<Text>) -> Self {
        Self { detail: detail.into(), ..self }
    }

    pub fn toned(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }
}

impl Block {
    pub fn paragraph(text: impl Into<Text>) -> Self {
        Self::Paragraph(text.into())
    }

    pub fn facts(facts: impl IntoIterator<Item = (impl Into<Text>, impl Into<Text>)>) -> Self {
        Self::Facts(facts.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    /// Its prose, for a glossary to search.
    pub fn words(&self) -> Vec<&Text> {
        match self {
            Self::Lead(_, text)
            | Self::Heading(text)
            | Self::Paragraph(text)
            | Self::Note(_, text)
            | Self::Commands(text, _) => vec![text],
            Self::Tiles(tiles) => {
                tiles.iter().flat_map(|tile| [&tile.label, &tile.value, &tile.detail]).collect()
            }
            Self::Terms(pairs) | Self::Facts(pairs) => {
                pairs.iter().flat_map(|(name, text)| [name, text]).collect()
            }
            Self::Table(table) => {
                let cells = table.rows.iter().flatten().flat_map(|cell| [&cell.text, &cell.detail]);
                table.head.iter().chain(cells).collect()
            }
            Self::Figures(figures) => figures.iter().flat_map(|figure| &figure.words).collect(),
        }
    }
}
