//! The words that a name is made of.

/// The stemmed words of `CustomerID`, `customer_ids` or `XMLFile2`.
pub fn words(name: &str) -> Vec<String> {
    let chars: Vec<char> = name.chars().collect();
    let mut words = Vec::new();
    let mut word = String::new();
    for (at, &c) in chars.iter().enumerate() {
        let before = chars[at.saturating_sub(1)];
        let after = chars.get(at + 1).copied().unwrap_or(' ');
        // The F of `XMLFile` starts a word, but the D of `IDs` does not.
        let starts_word =
            c.is_uppercase() && (before.is_lowercase() || (after.is_lowercase() && after != 's'));
        if !c.is_alphanumeric() || starts_word || c.is_numeric() != before.is_numeric() {
            words.push(std::mem::take(&mut word));
        }
        word.extend(c.to_lowercase().filter(|c| c.is_alphanumeric()));
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words.iter().map(|word| singular(word)).collect()
}

pub(super) fn singular(word: &str) -> String {
    let endings = [
        ("ies", "y"),
        ("sses", "ss"),
        ("xes", "x"),
        ("ches", "ch"),
        ("ss", "ss"),
        ("us", "us"),
        ("s", ""),
    ];
    for (plural, singular) in endings {
        if let Some(stem) = word.strip_suffix(plural)
            && stem.len() >= 2
        {
            return stem.to_owned() + singular;
        }
    }
    word.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_split_into_singular_words() {
        assert_eq!(
            words("XMLFile2_orderIDs"),
            ["xml", "file", "2", "order", "id"]
        );
        assert_eq!(
            words("Categories Addresses status"),
            ["category", "address", "status"]
        );
    }
}
