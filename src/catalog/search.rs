//! Ranked, forgiving search over the schema index.

use super::object::Kind;
use super::schema_index::{Description, Indexed, IndexedColumn, Name, SchemaIndex};
use super::words::words;
use crate::text::squash;

/// The most words of a pattern that count. Each takes one bit of a mask.
const MAX_WORDS: usize = 16;

pub struct Match<'a> {
    pub object: &'a Indexed,
    pub column: Option<&'a IndexedColumn>,
    rank: Rank,
}

/// Matches sort by these fields in turn, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    fit: Fit,
    is_copy: bool,
    is_column: bool,
    name_length: usize,
}

/// How well something matches the pattern, the best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Same,
    SameWords,
    AllWords,
    Fragment,
    /// Some words are in the column's name and the rest in its table's.
    WithTable,
    Description,
    Abbreviation,
    Typo,
}

/// Which of the pattern's words a word or a name has, with one bit for each.
#[derive(Clone, Copy, Default)]
struct Found {
    exactly: u16,
    /// Exactly or abbreviated.
    shortly: u16,
    roughly: u16,
}

/// How a name compares with the pattern.
#[derive(Clone, Copy)]
struct Score {
    found: Found,
    fit: Option<Fit>,
    name_length: usize,
}

struct Pattern {
    squashed: String,
    words: Vec<String>,
    /// The mask that has the bit of every word.
    all: u16,
}

/// Everything that matches, best first. `takes(object, is_column)` says whether to consider the
/// object itself, or its columns.
pub fn search<'a>(
    index: &'a SchemaIndex,
    pattern: &str,
    takes: impl Fn(&Indexed, bool) -> bool,
) -> Vec<Match<'a>> {
    let Some(pattern) = Pattern::new(pattern) else {
        return Vec::new();
    };
    let in_words: Vec<Found> = index
        .words
        .iter()
        .map(|word| pattern.found_in(word))
        .collect();
    let scores: Vec<Score> = index
        .names
        .iter()
        .map(|name| pattern.score(name, &in_words))
        .collect();

    let mut matches = Vec::new();
    for object in &index.objects {
        let of_table = scores[object.name.id as usize];
        if takes(object, false) {
            let by_description = pattern.fit_description(object.description.as_ref());
            if let Some(fit) = best([of_table.fit, by_description]) {
                matches.push(Match::new(object, None, fit, of_table.name_length));
            }
        }
        if !takes(object, true) {
            continue;
        }
        for column in &object.columns {
            let of_column = scores[column.name_id as usize];
            let with_table = pattern.fit_together(of_table.found, of_column.found);
            let by_description = pattern.fit_description(column.description.as_deref());
            if let Some(fit) = best([of_column.fit, with_table, by_description]) {
                matches.push(Match::new(object, Some(column), fit, of_column.name_length));
            }
        }
    }
    matches.sort_by_key(|found| found.rank);
    // Guesses are noise beside real matches.
    if matches.first().is_some_and(Match::is_certain) {
        matches.retain(|found| found.rank.fit != Fit::Typo);
    }
    // A view often spells out the name that its table abbreviates.
    if matches
        .iter()
        .any(|it| it.is_certain() && it.object.object.kind == Kind::Table)
    {
        matches.retain(|found| !found.is_abbreviation());
    }
    matches
}

fn best(fits: impl IntoIterator<Item = Option<Fit>>) -> Option<Fit> {
    fits.into_iter().flatten().min()
}

impl<'a> Match<'a> {
    fn new(
        object: &'a Indexed,
        column: Option<&'a IndexedColumn>,
        fit: Fit,
        name_length: usize,
    ) -> Self {
        let rank = Rank {
            fit,
            is_copy: object.is_copy,
            is_column: column.is_some(),
            name_length,
        };
        Self {
            object,
            column,
            rank,
        }
    }

    /// An entry of a plain listing.
    pub fn listed(object: &'a Indexed, column: Option<&'a IndexedColumn>) -> Self {
        let name = column.map_or(&object.name, |column| &column.name);
        Self::new(object, column, Fit::Same, name.squashed.len())
    }

    pub fn is_abbreviation(&self) -> bool {
        self.rank.fit == Fit::Abbreviation
    }

    /// Whether its name has the pattern's words, so that the search was not a miss.
    pub fn is_certain(&self) -> bool {
        self.rank.fit < Fit::Description
    }
}

impl Pattern {
    /// Returns `None` if the text has no words.
    fn new(text: &str) -> Option<Self> {
        let mut words = words(text);
        words.truncate(MAX_WORDS);
        if words.is_empty() {
            return None;
        }
        Some(Self {
            squashed: squash(text),
            all: u16::MAX >> (MAX_WORDS - words.len()),
            words,
        })
    }

    fn found_in(&self, word: &str) -> Found {
        let mut found = Found::default();
        for (bit, typed) in self.words.iter().enumerate() {
            let is_exact = word == typed || (typed.len() >= 3 && word.starts_with(typed.as_str()));
            if is_exact {
                found.exactly |= 1 << bit;
            }
            if is_exact || abbreviates(word, typed) {
                found.shortly |= 1 << bit;
            }
            if is_exact || is_typo(typed, word) {
                found.roughly |= 1 << bit;
            }
        }
        found
    }

    /// `in_words` holds what was found in each word of the index.
    fn score(&self, name: &Name, in_words: &[Found]) -> Score {
        let Name {
            squashed, words, ..
        } = name;
        let mut found = Found::default();
        for &word in words {
            found.exactly |= in_words[word].exactly;
            found.shortly |= in_words[word].shortly;
            found.roughly |= in_words[word].roughly;
        }
        let fit = if *squashed == self.squashed {
            Some(Fit::Same)
        } else if found.exactly == self.all && words.len() == self.words.len() {
            Some(Fit::SameWords)
        } else if found.exactly == self.all {
            Some(Fit::AllWords)
        } else if squashed.contains(&self.squashed) {
            Some(Fit::Fragment)
        } else if found.shortly == self.all {
            Some(Fit::Abbreviation)
        } else if found.roughly == self.all || is_typo(&self.squashed, squashed) {
            Some(Fit::Typo)
        } else {
            None
        };
        Score {
            found,
            fit,
            name_length: squashed.len(),
        }
    }

    /// The fit of a column whose name has the words that its table's name lacks.
    fn fit_together(&self, table: Found, column: Found) -> Option<Fit> {
        let completes =
            |column: u16, table: u16| column & !table != 0 && column | table == self.all;
        if completes(column.exactly, table.exactly) && completes(column.roughly, table.roughly) {
            Some(Fit::WithTable)
        } else if completes(column.shortly, table.shortly) {
            Some(Fit::Abbreviation)
        } else {
            completes(column.roughly, table.roughly).then_some(Fit::Typo)
        }
    }

    fn fit_description(&self, description: Option<&Description>) -> Option<Fit> {
        let description = &description?.lowered;
        let is_in_description = |word: &String| {
            // Without its y, `category` is also found in `categories`.
            let stem = word.strip_suffix('y').filter(|stem| stem.len() > 3);
            description.contains(stem.unwrap_or(word))
        };
        self.words
            .iter()
            .all(is_in_description)
            .then_some(Fit::Description)
    }
}

/// Whether a word is short for the typed one, as `cust` and `cstmr` are. So is one that is made of such parts of
/// three letters, as `cusmst` is.
fn abbreviates(word: &str, typed: &str) -> bool {
    const PART: usize = 3;
    let is_short = |short: &str| {
        let mut letters = typed.bytes();
        // Whoever leaves letters out of the middle drops the vowels.
        short.as_bytes()[0] == typed.as_bytes()[0]
            && (typed.starts_with(short) || !short[1..].contains(['a', 'e', 'i', 'o', 'u']))
            && short.bytes().all(|own| letters.any(|it| it == own))
    };
    if !word.is_ascii() || !(2..=8).contains(&word.len()) || typed.len() <= PART {
        return false;
    }
    let is_made_of_parts = word.len() >= 2 * PART - 1;
    (word.len() < typed.len() && is_short(word) && (word.len() >= PART || !typed.starts_with(word)))
        || (is_made_of_parts && (is_short(&word[..PART]) || is_short(&word[word.len() - PART..])))
}

fn is_typo(typed: &str, word: &str) -> bool {
    let allowed = match typed.len() {
        0..4 => return false,
        4..8 => 1,
        _ => 2,
    };
    // Cheap tests first: each edit changes the length by one at most, and brings or takes one
    // letter.
    let letters = |text: &str| text.bytes().fold(0u64, |set, byte| set | 1 << (byte % 64));
    typed.len().abs_diff(word.len()) <= allowed
        && (letters(typed) ^ letters(word)).count_ones() as usize <= 2 * allowed
        && !typed.bytes().all(|byte| byte.is_ascii_digit())
        && strsim::osa_distance(typed, word) <= allowed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(pattern: &str) -> Vec<String> {
        let index = SchemaIndex::sketch(&[
            "Customers: *CustomerID, Email, CompanyName",
            "order_lines: customer_id, unit_price, ship_address",
            "Categories: *id",
            "customerdemo: customertypeid",
            "客户订单: 客户编号",
        ]);
        let name = |found: &Match| {
            let table = &found.object.object.name;
            match found.column {
                Some(column) => format!("{table}.{}", column.name()),
                None => table.clone(),
            }
        };
        search(&index, pattern, |_, _| true)
            .iter()
            .map(name)
            .collect()
    }

    #[test]
    fn spelling_case_and_separators_are_forgiven() {
        assert_eq!(
            check("customer id"),
            ["Customers.CustomerID", "order_lines.customer_id"]
        );
        assert_eq!(check("category"), ["Categories"]);
        assert_eq!(check("customer email"), ["Customers.Email"]);
        assert_eq!(check("adress"), ["order_lines.ship_address"]);
        assert_eq!(check("unitprcie"), ["order_lines.unit_price"]);
        assert_eq!(check("订单"), ["客户订单"]);
        assert!(check("%").is_empty() && check("freight").is_empty());
    }

    #[test]
    fn abbreviations_are_found_where_no_table_has_the_word() {
        let index = SchemaIndex::sketch(&[
            "CUSMST_BAK: *CUST_ID",
            "CUSMST: *CUST_ID, CTRY_CD",
            "ORDHDR: *ORD_NO, TOT_AMT",
            "Cities: *id",
        ]);
        let check = |pattern| {
            let found = search(&index, pattern, |_, _| true).into_iter();
            let names = found.map(|it| it.column.map_or(&*it.object.object.name, |it| it.name()));
            names.collect::<Vec<_>>().join(" ")
        };
        assert_eq!(check("customer"), "CUSMST CUST_ID CUSMST_BAK CUST_ID");
        assert_eq!(check("order header"), "ORDHDR");
        assert_eq!(check("country code"), "CTRY_CD");
        assert_eq!(check("order amount"), "TOT_AMT");
        assert_eq!(check("city"), "Cities");
    }

    #[test]
    fn tables_rank_above_their_columns() {
        assert_eq!(
            check("customer")[..3],
            ["Customers", "customerdemo", "customerdemo.customertypeid"]
        );
    }
}
