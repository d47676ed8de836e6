//! Small helpers for text that people type.

/// The start of `text`, with an ellipsis if it is longer than `max_bytes`.
pub fn abbreviate(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
}

pub fn same_name(left: &str, right: &str) -> bool {
    left.chars()
        .flat_map(char::to_lowercase)
        .eq(right.chars().flat_map(char::to_lowercase))
}

/// One that is spelled exactly so wins over one in another letter case.
pub fn position_among<'a>(
    mut names: impl Iterator<Item = &'a str> + Clone,
    wanted: &str,
) -> Option<usize> {
    let exact = names.clone().position(|name| name == wanted);
    exact.or_else(|| names.position(|name| same_name(name, wanted)))
}

/// Lower-case letters and digits only, so that `Customer ID`, `customer_id` and `CustomerID` are
/// equal.
pub fn squash(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// Whether all of `name` fits a pattern in which `*` stands for any characters.
pub fn fits_glob(pattern: &str, name: &str) -> bool {
    let parts: Vec<&str> = pattern.split('*').collect();
    let [first, middle @ .., last] = &parts[..] else {
        return name == pattern;
    };
    let inside = name
        .strip_prefix(first)
        .and_then(|rest| rest.strip_suffix(last));
    let after = |rest, part: &&str| Some(str::split_once(rest, *part)?.1);
    inside.is_some_and(|inside| middle.iter().try_fold(inside, after).is_some())
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The candidates that `typed` most likely meant, best first.
pub fn nearest<T>(
    typed: &str,
    candidates: impl IntoIterator<Item = T>,
    name: impl Fn(&T) -> &str,
) -> Vec<T> {
    const MAX_SUGGESTIONS: usize = 5;
    const MAX_TYPED_BYTES: usize = 256;
    let typed = squash(&typed[..typed.floor_char_boundary(MAX_TYPED_BYTES)]);
    let mut close = Vec::new();
    for candidate in candidates {
        if let Some(distance) = distance(&typed, &squash(name(&candidate))) {
            close.push((distance, candidate));
        }
    }
    close.sort_by_key(|(distance, _)| *distance);
    close.truncate(MAX_SUGGESTIONS);
    close.into_iter().map(|(_, candidate)| candidate).collect()
}

/// How far apart two squashed names are, if one could be a typo for the other or a part of it.
fn distance(typed: &str, candidate: &str) -> Option<usize> {
    let typed_length = typed.chars().count();
    let allowed_edits = (typed_length / 3).max(1);
    let length_difference = candidate.chars().count().abs_diff(typed_length);
    if length_difference <= allowed_edits {
        let edits = strsim::osa_distance(typed, candidate);
        if edits <= allowed_edits {
            return Some(edits);
        }
    }
    let one_holds_the_other = typed.len().min(candidate.len()) >= 3
        && (candidate.contains(typed) || typed.contains(candidate));
    one_holds_the_other.then_some(length_difference)
}
/// "Did you mean …? ", or nothing when no name is close.
pub fn did_you_mean<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    suggestion(&nearest(typed, names, |name| name))
}

pub fn suggestion<S: std::borrow::Borrow<str>>(names: &[S]) -> String {
    if names.is_empty() {
        String::new()
    } else {
        format!("Did you mean {}? ", names.join(" or "))
    }
}

/// A size for people to read, such as `8 KB` or `1.5 GB`.
pub fn size(kilobytes: i64) -> String {
    let (scale, unit) = [(1 << 30, "TB"), (1 << 20, "GB"), (1 << 10, "MB")]
        .into_iter()
        .find(|(scale, _)| kilobytes >= *scale)
        .unwrap_or((1, "KB"));
    let amount = crate::json::rounded(kilobytes as f64 / scale as f64, 1);
    format!("{amount} {unit}")
}

/// How one text differs from another, line by line.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Diff {
    pub lines_added: usize,
    pub lines_removed: usize,
    /// In the unified form.
    pub diff: String,
}

impl Diff {
    /// Line ends count for nothing.
    pub fn of(old: &str, new: &str) -> Self {
        // Past this, the difference is still right but may not be the shortest.
        const PATIENCE: std::time::Duration = std::time::Duration::from_secs(1);
        let [old, new] = [old, new].map(|text| text.trim().replace("\r\n", "\n") + "\n");
        let diff = similar::TextDiff::configure()
            .timeout(PATIENCE)
            .diff_lines(&old, &new);
        let count = |tag| {
            diff.iter_all_changes()
                .filter(|change| change.tag() == tag)
                .count()
        };
        Self {
            lines_added: count(similar::ChangeTag::Insert),
            lines_removed: count(similar::ChangeTag::Delete),
            diff: diff.unified_diff().context_radius(2).to_string(),
        }
    }
}

/// Reads a file as UTF-8, or as the UTF-16 that its byte order mark announces.
pub fn read_file(path: &std::path::Path) -> std::io::Result<String> {
    read_all(std::fs::File::open(path)?)
}

/// The same, for any other source.
pub fn read_all(mut source: impl std::io::Read) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes)?;
    let (text, _encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(std::io::Error::new(
            std::io::ErrorKind::InvalidData,
            "it is not saved as UTF-8",
        ));
    }
    Ok(text.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearest_ranks_typos_and_fragments() {
        let columns = ["CustomerID", "CompanyName", "ContactName", "City"];
        let check = |typed| nearest(typed, columns, |name| name);
        assert_eq!(check("customer_id"), ["CustomerID"]);
        assert_eq!(check("CompnayName"), ["CompanyName"]);
        assert_eq!(check("name"), ["CompanyName", "ContactName"]);
        assert!(check("freight").is_empty());
    }

    #[test]
    fn abbreviation_keeps_whole_characters() {
        assert_eq!(abbreviate("aé", 2), "a…");
        assert_eq!(abbreviate("aé", 3), "aé");
    }
}
