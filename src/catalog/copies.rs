//! The tables that their names show to be backup copies of others, such as `Orders_bak_2019`.

use std::collections::HashSet;

use super::object::{Kind, Object};
use super::words::words;
use crate::tsql::listed;

const MARKS: &str =
    "bak bk bkp bkup backup old copy tmp temp save saved orig original archive arch prev z zz zzz";

/// For each object, whether it is one.
pub fn find(objects: &[Object]) -> Vec<bool> {
    let names: Vec<Vec<String>> = objects.iter().map(|it| words(&it.name)).collect();
    let is_set_aside = |object: &Object| listed(&object.schema, MARKS);
    let mut originals = HashSet::new();
    for (object, name) in objects.iter().zip(&names) {
        if object.kind == Kind::Table && !is_set_aside(object) {
            originals.insert(name.concat());
        }
    }
    let is_copy = |(object, name): (&Object, &Vec<String>)| {
        let stem = without_marks(name).or(is_set_aside(object).then_some(name));
        object.kind == Kind::Table && stem.is_some_and(|stem| originals.contains(&stem.concat()))
    };
    objects.iter().zip(&names).map(is_copy).collect()
}

/// `None` if it has no mark. A short number is none, since `Address2` is a table of its own.
fn without_marks(name: &[String]) -> Option<&[String]> {
    let is_number = |word: &String| word.bytes().all(|byte| byte.is_ascii_digit());
    let is_stem = |word: &String| !listed(word, MARKS) && !is_number(word);
    let start = name.iter().position(is_stem)?;
    let end = name.iter().rposition(is_stem)? + 1;
    let mut others = name[..start].iter().chain(&name[end..]);
    others
        .any(|word| !is_number(word) || word.len() >= 4)
        .then(|| &name[start..end])
}
