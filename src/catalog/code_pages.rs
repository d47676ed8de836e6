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

/// For each column, those of the characters that its code page lacks.
pub async fn lost_characters(
    source: &impl Source,
    columns: &[(&Column, BTreeSet<char>)],
) -> Result<Vec<BTreeSet<char>>> {
    let mut texts = Vec::new();
    for (column, characters) in columns {
        // Line feeds keep them apart, since one character may come back as two.
        let listed: String = characters.iter().flat_map(|&c| [c, '\n']).collect();
        texts.push((listed, column.collation.as_deref()));
    }
    let mut lost = vec![BTreeSet::new(); columns.len()];
    for stored in store(source, &texts).await? {
        let (_, sent) = &columns[stored.position];
        for (sent, kept) in sent.iter().zip(stored.text.split('\n')) {
            if sent.to_string() != kept {
                lost[stored.position].insert(*sent);
            }
        }
    }
    Ok(lost)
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
