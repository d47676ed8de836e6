//! Lists of allowed names, such as databases and connections.

use crate::text::same_name;

/// A list that is not set holds every name.
pub(super) fn is_among(name: &str, list: &Option<Vec<String>>) -> bool {
    list.as_ref()
        .is_none_or(|list| list.iter().any(|listed| same_name(listed, name)))
}

/// The names that both lists hold, as the second has them.
pub(super) fn common(
    first: &Option<Vec<String>>,
    second: &Option<Vec<String>>,
) -> Option<Vec<String>> {
    let Some(second) = second else {
        return first.clone();
    };
    let shared = second.iter().filter(|name| is_among(name, first));
    Some(shared.cloned().collect())
}
