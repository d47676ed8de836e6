//! Text that a spreadsheet would run as a formula, and the marks that keep it text in a CSV file.

pub const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// Where Excel splits at semicolons or tabs, it sees no quotes around a later field, and starts a cell
/// after each of these.
pub const CELL_BREAKS: [char; 4] = [';', '\t', '\r', '\n'];
/// Stands before a formula inside a text. Unlike a plain apostrophe, which is common there in code, an
/// import can take it off again.
const INNER_MARK: char = '\u{2bc}';

/// Whether a spreadsheet might run the text. Some skip the spaces before a formula.
pub fn is_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(FORMULA_STARTS)
}

/// Whether it has apostrophes before a formula. An export adds one more, so that an import can always take one off.
pub fn looks_escaped(text: &str) -> bool {
    text.starts_with('\'') && is_formula(text.trim_start_matches('\''))
}

/// The text as a CSV file has it, without its quotes. `None` if that is the text itself.
pub fn escaped(text: &str) -> Option<String> {
    let marked = with_inner_marks(text);
    if is_formula(text) || looks_escaped(text) {
        return Some(format!("'{}", marked.as_deref().unwrap_or(text)));
    }
    marked
}

/// `None` if the text needs no mark.
pub fn with_inner_marks(text: &str) -> Option<String> {
    // Most texts that need quotes have only a comma, and bytes are tested faster than characters.
    if !text.bytes().any(|byte| CELL_BREAKS.contains(&byte.into())) {
        return None;
    }
    let mut marked = String::new();
    let mut copied = 0;
    for start in inner_formulas(text) {
        marked.push_str(&text[copied..start]);
        marked.push(INNER_MARK);
        copied = start;
    }
    (copied > 0).then(|| marked + &text[copied..])
}

pub fn without_inner_marks(text: String) -> String {
    if !text.contains(INNER_MARK) {
        return text;
    }
    let mut plain = String::new();
    let mut copied = 0;
    for start in inner_formulas(&text) {
        let before = &text[copied..start];
        plain.push_str(before.strip_suffix(INNER_MARK).unwrap_or(before));
        copied = start;
    }
    plain + &text[copied..]
}

/// The offset of each formula that follows a break. One that has a mark counts too, so that a text
/// which had a mark of its own keeps it through an export and an import.
fn inner_formulas(text: &str) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut is_at_cell_start = false;
    for (offset, character) in text.char_indices() {
        if is_at_cell_start && FORMULA_STARTS.contains(&character) {
            starts.push(offset);
        }
        let is_skipped = character.is_whitespace() || matches!(character, '"' | INNER_MARK);
        is_at_cell_start = CELL_BREAKS.contains(&character) || (is_at_cell_start && is_skipped);
    }
    starts
}
