//! Text for a `varchar` loses, without an error, each character that its code page lacks. Only the
//! server knows which.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::column::{Column, collate_clause};
use super::row::{Filtered, impl_row};
use super::source::Source;
use super::sql_type::SqlType;
use crate::driver::{Param, ParamValue};
use crate::error::{Error, Result};

/// A text as a `varchar` would keep it.
#[derive(Deserialize)]
struct Stored {
    position: usize,
    text: String,
    bytes: usize,
}

impl_row!(Stored, about nothing);

/// Each item is what the value is for, its type and collation, and the value.
pub async fn check_code_pages(
    source: &impl Source,
    values: &[(&str, &SqlType, Option<&str>, &Param)],
) -> Result<()> {
    let mut at_risk = Vec::new();
    let mut texts = Vec::new();
    for &(subject, sql_type, collation, param) in values {
        if let ParamValue::Text(text) = &param.value
            && !text.is_ascii()
            && matches!(sql_type.base(), "char" | "varchar" | "text")
        {
            at_risk.push((subject, sql_type, text));
            texts.push((text.clone(), collation));
        }
    }
    for stored in store(source, &texts).await? {
        let (subject, sql_type, text) = at_risk[stored.position];
        let message = format!(
            "The value for {subject} does not fit {}.",
            sql_type.declaration()
        );
        if stored.text != *text {
            let hint = "Its code page lacks some of these characters. They need an nvarchar.";
            return Err(Error::invalid(message, hint));
        }
        if sql_type.length().is_some_and(|most| stored.bytes > most) {
            let hint = format!("In its code page this text takes {} bytes.", stored.bytes);
            return Err(Error::invalid(message, hint));
        }
    }
    Ok(())
}

/// The characters beyond ASCII that some rows have for each of their `varchar` columns.
#[derive(Clone, Default)]
pub struct ForeignCharacters(Vec<Narrow>);

#[derive(Clone)]
struct Narrow {
    /// Its position in a row.
    position: usize,
    collation: Option<String>,
    characters: BTreeSet<char>,
}

impl ForeignCharacters {
    pub fn of(columns: &[&Column]) -> Self {
        let narrow = |(position, column): (usize, &&Column)| {
            matches!(column.sql_type.base(), "char" | "varchar" | "text").then(|| Narrow {
                position,
                collation: column.collation.clone(),
                characters: BTreeSet::new(),
            })
        };
        Self(columns.iter().enumerate().filter_map(narrow).collect())
    }

    pub fn note(&mut self, row: &[ParamValue]) {
        for column in &mut self.0 {
            if let Some(text) = row[column.position]
                .as_text()
                .filter(|text| !text.is_ascii())
            {
                column
                    .characters
                    .extend(text.chars().filter(|c| !c.is_ascii()));
            }
        }
    }

    /// Keeps those that their columns' code pages lack.
    pub async fn lost(mut self, source: &impl Source) -> Result<Self> {
        self.0.retain(|column| !column.characters.is_empty());
        // Line feeds keep them apart, since one character may come back as two.
        let listed = |column: &Narrow| column.characters.iter().flat_map(|&c| [c, '\n']).collect();
        let texts: Vec<_> = self
            .0
            .iter()
            .map(|column| (listed(column), column.collation.as_deref()))
            .collect();
        for stored in store(source, &texts).await? {
            let mut kept = stored.text.split('\n');
            self.0[stored.position]
                .characters
                .retain(|sent| kept.next() != Some(&sent.to_string()));
        }
        self.0.retain(|column| !column.characters.is_empty());
        Ok(self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The position of the first value that has one of them.
    pub fn first_in(&self, row: &[ParamValue]) -> Option<usize> {
        let has_one = |column: &&Narrow| {
            row[column.position]
                .as_text()
                .is_some_and(|text| text.contains(|c| column.characters.contains(&c)))
        };
        self.0.iter().find(has_one).map(|column| column.position)
    }
}

/// Converts each text to the code page of its collation, and back.
async fn store(source: &impl Source, texts: &[(String, Option<&str>)]) -> Result<Vec<Stored>> {
    if texts.is_empty() {
        return Ok(Vec::new());
    }
    let mut sql = String::new();
    let mut params = Vec::new();
    for (position, (text, collation)) in texts.iter().enumerate() {
        let collate = collate_clause(*collation);
        let narrow = format!("CAST(@v{position}{collate} AS varchar(max))");
        sql += &format!(
            "SELECT {position} AS position, CAST({narrow} AS nvarchar(max)) AS text, DATALENGTH({narrow}) AS bytes;"
        );
        params.push(Param::text(&format!("v{position}"), text));
    }
    let fetched: Filtered = source.fetch(&sql, &params).await?.into();
    let mut stored = Vec::new();
    for set in &fetched.sets {
        stored.extend(set.rows()?);
    }
    Ok(stored)
}
