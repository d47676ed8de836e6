use serde_json::{Value, json};

use super::*;
use crate::call::{Reply, Rows};
use crate::driver::{self, Column, Output, ResultSet};

const PAGE_BYTES: usize = 4_000;

/// A reply's pages, by cursor.
struct Book(HashMap<String, Value>);

impl Book {
    fn of(body: impl serde::Serialize) -> Self {
        let Reply::Document(document) = Reply::new(body) else {
            unreachable!()
        };
        let pages = match whole(&document, PAGE_BYTES) {
            Some(page) => vec![(FIRST.to_owned(), page)],
            None => split(&document, PAGE_BYTES, Ok(&"i".repeat(32))),
        };
        let parse = |(name, page): Page| {
            assert!(page.len() <= PAGE_BYTES, "{} bytes", page.len());
            (name, serde_json::from_str(&page).unwrap())
        };
        Self(pages.into_iter().map(parse).collect())
    }

    fn at(&self, cursor: &Value) -> Option<&Value> {
        Some(&self.0[cursor.as_str()?.split_once('.')?.1])
    }

    fn pages(&self) -> Vec<&Value> {
        std::iter::successors(Some(&self.0[FIRST]), |page| self.at(&page["cursor"])).collect()
    }

    /// The value with each cut text made whole by following its cursor.
    fn restored(&self, value: &Value) -> Value {
        match value {
            Value::Array(items) => items.iter().map(|item| self.restored(item)).collect(),
            _ if value["cut"] == true => {
                let pages = std::iter::successors(self.at(&value["cursor"]), |page| {
                    self.at(&page["cursor"])
                });
                let rest: String = pages.map(|page| page["text"].as_str().unwrap()).collect();
                let text = format!("{}{rest}", value["start"].as_str().unwrap());
                if let Some(length) = value.get("length") {
                    assert_eq!(*length, text.chars().count());
                }
                text.into()
            }
            _ => value.clone(),
        }
    }
}

fn joined<'a>(objects: impl IntoIterator<Item = &'a Value>, key: &str) -> Value {
    let lists = objects
        .into_iter()
        .filter_map(|object| object[key].as_array());
    lists.flatten().cloned().collect()
}

fn random_text(random: &mut fastrand::Rng, most: usize) -> String {
    let characters = ['a', '"', '\n', '\\', 'u', '\u{1}', '中', '😀', ','];
    (0..random.usize(..most))
        .map(|_| random.choice(characters).unwrap())
        .collect()
}

fn random_set(random: &mut fastrand::Rng) -> ResultSet {
    let columns = (0..random.usize(1..150)).map(|id| Column::named(&format!("c{id}")));
    let columns = columns.collect();
    let mut row = |id| {
        let most = if id % 16 == 5 { 6_000 } else { 90 };
        let mut text = || driver::Value::Text(random_text(random, most));
        vec![driver::Value::Integer(id), text(), text()]
    };
    ResultSet {
        columns,
        rows: (0..40).map(&mut row).collect(),
        truncated: false,
    }
}

#[test]
fn pages_hold_everything_once_and_in_order() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..40 {
        let output = Output {
            sets: (0..3).map(|_| random_set(&mut random)).collect(),
            ..Output::default()
        };
        let definition = random_text(&mut random, 9_000);
        let mut body = json!(Rows::of(&output));
        body["definition"] = definition.clone().into();
        let book = Book::of(body);
        let pages = book.pages();

        assert_eq!(
            book.restored(&joined(pages.clone(), "rows")),
            json!(output.sets[0].rows)
        );
        let more = joined(pages.clone(), "more_results");
        for number in [2, 3] {
            let parts = || {
                more.as_array()
                    .unwrap()
                    .iter()
                    .filter(|part| part["result"] == number)
            };
            let set = &output.sets[number - 1];
            assert_eq!(book.restored(&joined(parts(), "rows")), json!(set.rows));
            assert_eq!(joined(parts(), "columns"), json!(set.columns));
        }
        let text: String = pages
            .iter()
            .filter_map(|page| page["definition"].as_str())
            .collect();
        assert_eq!(text, definition);
        assert!(pages.iter().all(|page| page["row_count"] == 40));
    }
}

#[test]
fn a_row_too_long_for_a_page_keeps_its_short_values_and_marks_the_rest() {
    let quotes = "\"".repeat(9_000);
    let beyond_the_limit = driver::Value::Cut("x".repeat(9_000));
    let book = Book::of(json!({"rows": [[1, "short", quotes, beyond_the_limit]]}));
    let [page] = book.pages()[..] else {
        panic!("one page")
    };
    let row = &page["rows"][0];
    assert_eq!(page["notice"], CUT_VALUES);
    assert_eq!(row[1], "short");
    assert_eq!(row[2]["length"], 9_000);
    assert!(row[3]["start"].as_str().unwrap().len() > 1_500);
    assert_eq!(row[3].get("length"), None);
    assert_eq!(book.at(&row[3]["cursor"]).unwrap()["truncated"], true);
    assert_eq!(
        book.restored(row),
        json!([1, "short", quotes, "x".repeat(9_000)])
    );
}

#[test]
fn a_row_of_too_many_values_is_marked_as_a_whole() {
    let row = json!(vec![123_456; 1_000]);
    let book = Book::of(json!({"rows": [row]}));
    assert_eq!(book.restored(&book.pages()[0]["rows"][0]), row.to_string());
}

#[test]
fn pages_that_cannot_be_kept_have_no_cursor_and_say_so() {
    let body = json!({"rows": [["x".repeat(9_000)], ["y".repeat(3_000)]]});
    let Reply::Document(document) = Reply::new(body) else {
        unreachable!()
    };
    let too_large = StoreError::TooLarge { bytes: 2, room: 1 };
    let page: Value =
        serde_json::from_str(&split(&document, PAGE_BYTES, Err(&too_large))[0].1).unwrap();
    assert_eq!(page.get("cursor"), None);
    assert_eq!(page["rows"][0][0].get("cursor"), None);
    assert!(
        page["notice"]
            .as_str()
            .unwrap()
            .contains("too large to keep")
    );
}
