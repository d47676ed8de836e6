//! The notes below a table. A line that could be one is held back, until a later row shows that it is data or the file ends.

use super::cell::Cell;
use super::line::Line;

/// More lines than this in a row are data.
const MOST_LINES: usize = 50;
/// Fewer words may as well be a name.
const WORDS_OF_SENTENCE: usize = 4;
const OPENINGS: [&str; 9] = ["source", "note", "quelle", "*", "#", "©", "†", "(", "["];
const TOTALS: [&str; 8] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "totaal",
];

pub struct Footer {
    /// How many cells a whole line has, where lines may not be short.
    whole_width: Option<usize>,
    is_one_column: bool,
    held: Vec<Held>,
    follows_blank: bool,
    /// For each position, whether the data has values there, and none of them prose.
    has_only_values: Vec<Option<bool>>,
}

struct Held {
    line: Line,
    follows_blank: bool,
}

impl Footer {
    pub fn new(whole_width: Option<usize>, is_one_column: bool) -> Self {
        Self {
            whole_width,
            is_one_column,
            held: Vec::new(),
            follows_blank: false,
            has_only_values: Vec::new(),
        }
    }

    pub fn pass_blank(&mut self) {
        self.follows_blank = true;
    }

    /// Holds the line back, or adds it to `data` after those that were held.
    pub fn offer(&mut self, line: Line, data: &mut impl Extend<Line>) {
        let follows_blank = std::mem::take(&mut self.follows_blank);
        if self.held.len() < MOST_LINES && self.may_be_note(&line, follows_blank) {
            self.held.push(Held {
                line,
                follows_blank,
            });
            return;
        }
        self.note_first_cell(&line);
        data.extend(self.held.drain(..).map(|held| held.line).chain([line]));
    }

    /// At the end of the file, parts the lines that are held into data and notes.
    pub fn finish(&mut self) -> (Vec<Line>, Vec<Line>) {
        let start = self.held.iter().position(|held| self.starts_notes(held));
        let mut data: Vec<Line> = self.held.drain(..).map(|held| held.line).collect();
        let notes = data.split_off(start.unwrap_or(data.len()));
        (data, notes)
    }

    fn may_be_note(&self, line: &Line, follows_blank: bool) -> bool {
        let mut filled = line.filled();
        let (Some((_, first)), is_alone) = (filled.next(), filled.next().is_none()) else {
            return false;
        };
        if self.is_one_column {
            return is_count(first) || !self.held.is_empty();
        }
        let is_cut_by_commas = self.is_short(line) && (follows_blank || !self.held.is_empty());
        (is_alone || is_cut_by_commas) && first.is_prose()
    }

    fn starts_notes(
        &self,
        Held {
            line,
            follows_blank,
        }: &Held,
    ) -> bool {
        let Some((position, first)) = line.filled().next() else {
            return false;
        };
        let texts: Vec<String> = line.filled().map(|(_, cell)| cell.to_text()).collect();
        let text = texts.join(" ").to_lowercase();
        let opens_as_note = OPENINGS.iter().any(|opening| text.starts_with(opening));
        let is_sentence = opens_as_note || text.split_whitespace().count() >= WORDS_OF_SENTENCE;
        let signs = [
            *follows_blank,
            self.is_short(line),
            is_sentence,
            opens_as_note && text.contains(':'),
            self.has_only_values.get(*position) == Some(&Some(true)),
        ];
        // A few short cells are rather a row that was cut off.
        let may_be_note = texts.len() == 1 || is_sentence;
        is_count(first) || (may_be_note && signs.into_iter().filter(|&sign| sign).count() >= 2)
    }

    fn is_short(&self, line: &Line) -> bool {
        self.whole_width.is_some_and(|width| line.width < width)
    }

    /// Notes start in the table's first column, so only that is worth watching.
    fn note_first_cell(&mut self, line: &Line) {
        let Some((position, cell)) = line.filled().next() else {
            return;
        };
        if self.has_only_values.len() <= *position {
            self.has_only_values.resize(position + 1, None);
        }
        let known = &mut self.has_only_values[*position];
        *known = Some(*known != Some(false) && !cell.is_prose());
    }
}

pub fn is_count(cell: &Cell) -> bool {
    matches!(cell, Cell::Text(text) if is_count_text(text))
}

/// As sqlcmd and SSMS print it.
pub fn is_count_text(text: &str) -> bool {
    text.starts_with('(') && text.trim_end().ends_with(" affected)")
}

/// The label of a row that seems to add up the others.
pub fn label_of_total(line: &Line) -> Option<&str> {
    let (_, Cell::Text(text)) = line.filled().next()? else {
        return None;
    };
    let label = text.trim().trim_end_matches(':');
    TOTALS
        .iter()
        .any(|word| word.eq_ignore_ascii_case(label))
        .then_some(label)
}
