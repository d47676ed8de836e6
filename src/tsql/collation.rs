//! Which names some collation could take for one. The database's own is not known here.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// The most letters that one character can stand for, as `ﬃ` does.
const WIDEST_CHARACTER: usize = 3;
/// SQL Server takes no longer name.
const LONGEST_NAME: usize = 128;

/// A letter, or `None` for a character that may be ignored or taken for other letters.
type Unit = Option<char>;

/// It errs towards yes.
pub fn may_be_same(left: &str, right: &str) -> bool {
    let left = left.trim_end();
    let right = right.trim_end();
    let is_plain = |name: &str| name.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    if is_plain(left) && is_plain(right) {
        let same = |(a, b): (u8, u8)| ascii_unit(a.into()) == ascii_unit(b.into());
        return left.len() == right.len() && left.bytes().zip(right.bytes()).all(same);
    }
    let lacks_mark_of =
        |name: &str, other: &str| name.starts_with(is_ordinary) && other.starts_with(['#', '@']);
    if lacks_mark_of(left, right) || lacks_mark_of(right, left) {
        return false;
    }
    let is_name = |name: &str| name.chars().count() <= LONGEST_NAME;
    is_name(left) && is_name(right) && can_match(&units(left), &units(right))
}

/// For a name such as `@mcp_key`. No letter of another script passes for its punctuation, so names
/// in those scripts stay free.
pub fn may_be_reserved(name: &str, reserved: &str) -> bool {
    let mut marks = reserved.chars().filter(char::is_ascii_punctuation);
    may_be_same(name, reserved) && marks.all(|mark| name.nfkd().any(|own| own == mark))
}

/// For comparing a name with the language's own words, which are ASCII: it loses its width, its accents,
/// its case and whatever a collation may ignore.
pub fn fold(name: &str) -> String {
    let kept = name
        .nfkd()
        .filter(|c| c.is_ascii_alphanumeric() || *c == '_');
    kept.map(|c| c.to_ascii_lowercase()).collect()
}

/// Whether no collation ignores the character, or takes it for a `#` or an `@`.
pub fn is_ordinary(c: char) -> bool {
    let is_common_letter = c.is_alphabetic()
        && matches!(c, 'À'..='ɏ' | 'Α'..='ӿ' | 'א'..='ת' | 'ぁ'..='ヶ' | '一'..='龥' | '가'..='힣' | 'Ａ'..='ｚ');
    c.is_ascii_alphanumeric() || c == '_' || (is_common_letter && !is_combining_mark(c))
}

/// Finnish and Swedish collations take w for an accented v.
fn ascii_unit(c: char) -> char {
    match c.to_ascii_lowercase() {
        'w' => 'v',
        other => other,
    }
}

fn units(name: &str) -> Vec<Unit> {
    let mut units = Vec::new();
    for c in name.chars() {
        let letters = c.nfkd().filter(|&part| !is_combining_mark(part));
        let letters: Vec<char> = letters
            .flat_map(char::to_lowercase)
            .map(as_hiragana)
            .collect();
        if matches!(c, ' '..='~' | '！'..='～') {
            units.extend(letters.into_iter().map(|letter| Some(ascii_unit(letter))));
        } else if !letters.is_empty() && letters.iter().all(|&letter| has_own_weight(letter)) {
            units.extend(letters.into_iter().map(Some));
        } else {
            units.extend([None; WIDEST_CHARACTER]);
        }
    }
    units
}

fn as_hiragana(c: char) -> char {
    match c {
        'ァ'..='ン' => char::from_u32(u32::from(c) - 0x60).unwrap_or(c),
        _ => c,
    }
}

/// The basic letters of other scripts, which no collation ignores or confuses.
fn has_own_weight(c: char) -> bool {
    let is_variant = "ςぁぃぅぇぉっゃゅょゎךםןףץةى".contains(c);
    let is_basic = matches!(c, 'α'..='ω' | 'а'..='я' | 'א'..='ת' | 'ا'..='غ' | 'ف'..='ي' | 'ก'..='ฮ')
        || matches!(c, 'あ'..='ん' | '一'..='龥' | '\u{1100}'..='\u{11ff}');
    is_basic && !is_variant
}

/// Each `None` matches one unit or nothing.
fn can_match(left: &[Unit], right: &[Unit]) -> bool {
    // Whether what has been read of `left` can match each start of `right`.
    let mut row = vec![true; right.len() + 1];
    for (at, unit) in right.iter().enumerate() {
        row[at + 1] = row[at] && unit.is_none();
    }
    for own in left {
        let mut next = vec![row[0] && own.is_none(); right.len() + 1];
        for (at, other) in right.iter().enumerate() {
            let pairs_up = row[at] && (own.is_none() || other.is_none() || own == other);
            next[at + 1] =
                pairs_up || (row[at + 1] && own.is_none()) || (next[at] && other.is_none());
        }
        row = next;
    }
    row[right.len()]
}

#[cfg(test)]
mod tests {
    use super::may_be_same;

    #[test]
    fn case_accents_width_and_ignorable_characters_make_no_difference() {
        for (left, right) in [
            ("Email", "EMAIL  "),
            ("Email", "Émaíl"),
            ("Email", "Ｅｍａｉｌ"),
            ("Email", "Em\u{200d}ail"),
            ("Email", "Emaiłሀ"),
            ("Straße", "STRASSE"),
            ("Waage", "våge"),
            ("メール", "ﾒｰﾙ"),
            ("Имя", "ИМЯ"),
        ] {
            assert!(may_be_same(left, right), "{left} {right}");
            assert!(may_be_same(right, left), "{right} {left}");
        }
        for (left, right) in [
            ("Email", "Emails"),
            ("Email", "Größe"),
            ("Email", "客户"),
            ("电话", "客户"),
            ("Имя", "Год"),
            ("ét", "#t"),
        ] {
            assert!(!may_be_same(left, right), "{left} {right}");
        }
    }
}
