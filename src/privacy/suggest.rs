//! Rules that a database's column names, types and classifications suggest. No row is read.

use std::collections::HashSet;

use serde::Deserialize;

use crate::catalog::{Filtered, Indexed, Kind, SchemaIndex, Source, impl_row, words};
use crate::config::Mask;
use crate::text::squash;
use crate::tsql::quote;

/// Each term is a whole word of a name, or several in a row.
const KINDS: [(&str, Mask, &str); 8] = [
    (
        "a secret",
        Mask::Null,
        "password passwd pwd passphrase secret salt apikey accesskey privatekey accesstoken refreshtoken securitystamp cvv cvc pin",
    ),
    (
        "a card or an account",
        Mask::Last4,
        "cardnumber cardno creditcard iban accountnumber accountno bankaccount routingnumber",
    ),
    (
        "a personal number",
        Mask::Token,
        "ssn socialsecurity nationalid nationalinsurance passport taxid taxnumber driverslicense driverlicense licensenumber",
    ),
    ("an email address", Mask::Token, "email mail"),
    (
        "a phone number",
        Mask::Token,
        "phone telephone mobile cellphone fax",
    ),
    (
        "a date of birth",
        Mask::Year,
        "birthdate birthday dateofbirth dob born",
    ),
    (
        "a person's name or address",
        Mask::Token,
        "firstname lastname middlename surname givenname familyname fullname maidenname contactname address street ipaddress",
    ),
    (
        "pay or health",
        Mask::Null,
        "salary wage income payrate diagnosis",
    ),
];
/// A name that ends in one of these says something about the value, and is not the value.
const ABOUT_A_VALUE: [&str; 12] = [
    "id",
    "type",
    "count",
    "confirmed",
    "verified",
    "enabled",
    "status",
    "at",
    "date",
    "changed",
    "promotion",
    "format",
];

pub struct Suggestion {
    /// As MSSQL_MASK_COLUMNS takes it.
    pub rule: String,
    pub sql_type: String,
    pub reason: &'static str,
}

#[derive(Deserialize)]
struct Classified {
    object_id: i32,
    name: String,
}

impl_row!(Classified, about object_id);

/// The object id and the name of each classified column. `None` if the server does not say.
pub async fn classified(source: &impl Source) -> Option<HashSet<(i32, String)>> {
    let sql = "SELECT major_id AS object_id, COL_NAME(major_id, minor_id) AS name \
        FROM sys.sensitivity_classifications WHERE class = 1;";
    let fetched: Filtered = source.fetch(sql, &[]).await.ok()?.into();
    let rows: Vec<Classified> = fetched.sets.first()?.rows().ok()?;
    Some(
        rows.into_iter()
            .map(|row| (row.object_id, row.name))
            .collect(),
    )
}

pub fn rules(index: &SchemaIndex, classified: &HashSet<(i32, String)>) -> Vec<Suggestion> {
    let mut suggestions = Vec::new();
    for Indexed {
        object, columns, ..
    } in index
        .objects
        .iter()
        .filter(|it| it.object.kind == Kind::Table)
    {
        for column in columns {
            let is_classified = classified.contains(&(object.id, column.name().to_owned()));
            let by_label = is_classified.then_some(("classified as sensitive", Mask::Token));
            let Some((reason, mask)) = by_name(column.name(), &column.sql_type).or(by_label) else {
                continue;
            };
            let mut rule = [&object.schema, &object.name, column.name()]
                .map(part)
                .join(".");
            if mask != Mask::Token {
                rule += &format!(":{mask}");
            }
            suggestions.push(Suggestion {
                rule,
                sql_type: column.sql_type.to_string(),
                reason,
            });
        }
    }
    suggestions
}

fn by_name(name: &str, sql_type: &str) -> Option<(&'static str, Mask)> {
    let words = words(name);
    let squashed = squash(name);
    let mut runs = HashSet::new();
    for start in 0..words.len() {
        runs.extend((start..words.len()).map(|end| words[start..=end].concat()));
    }
    for (reason, mask, terms) in KINDS {
        // Some engines keep names in lower case, which hides where their words end.
        let is_in_name =
            |term: &&str| runs.contains(*term) || (term.len() > 4 && squashed.contains(term));
        let Some(term) = terms.split(' ').find(is_in_name) else {
            continue;
        };
        let is_about_it =
            !squashed.ends_with(term) && ABOUT_A_VALUE.iter().any(|end| squashed.ends_with(end));
        let suits_type = sql_type != "bit" && (mask == Mask::Year || !sql_type.contains("date"));
        if !is_about_it && suits_type {
            return Some((reason, mask));
        }
    }
    None
}

/// A comma would end the rule, so a wildcard stands for it.
fn part(name: &str) -> String {
    let name = name.replace(',', "*");
    if name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        name
    } else {
        quote(&name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_suggests_a_mask_unless_it_is_only_about_the_value() {
        for (name, sql_type, mask) in [
            ("EmailAddress", "nvarchar(50)", Some(Mask::Token)),
            ("homephone", "nvarchar(24)", Some(Mask::Token)),
            ("date_of_birth", "date", Some(Mask::Year)),
            ("PasswordHash", "varbinary(64)", Some(Mask::Null)),
            ("NationalID", "int", Some(Mask::Token)),
            ("CardNumber", "char(16)", Some(Mask::Last4)),
            ("EmailConfirmed", "bit", None),
            ("AddressID", "int", None),
            ("PasswordChangedAt", "datetime2(3)", None),
            ("Shipping", "nvarchar(10)", None),
        ] {
            assert_eq!(
                by_name(name, sql_type).map(|(_, mask)| mask),
                mask,
                "{name}"
            );
        }
    }
}
