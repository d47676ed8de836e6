//! Bad values, by row and column.

use crate::catalog::Column;
use crate::driver::ParamValue;
use crate::error::{Error, Result};

const LISTED_PROBLEMS: usize = 12;

#[derive(Default)]
pub struct Problems {
    listed: Vec<String>,
    count: usize,
}

impl Problems {
    pub fn add(&mut self, row: u32, column: &Column, problem: &str) {
        self.count += 1;
        if self.listed.len() < LISTED_PROBLEMS {
            self.listed
                .push(format!("Row {row}: {} {problem}.", column.name));
        }
    }

    /// The value, or NULL in place of a bad one.
    pub fn take(
        &mut self,
        row: u32,
        column: &Column,
        value: Result<ParamValue, String>,
    ) -> ParamValue {
        match value {
            // The server fills in an identity that is left empty.
            Ok(ParamValue::Null) if !column.is_nullable && !column.is_identity => {
                self.add(row, column, "does not take null");
            }
            Ok(value) => return value,
            Err(problem) => self.add(row, column, &problem),
        }
        ParamValue::Null
    }

    pub fn require_none(&self) -> Result<()> {
        let hint = "Nothing was written. mssql_describe_table shows each column's type.";
        self.in_words()
            .map_or(Ok(()), |message| Err(Error::invalid(message, hint)))
    }

    pub fn in_words(&self) -> Option<String> {
        let mut message = match self.count {
            0 => return None,
            1 => "One value does not fit.".to_owned(),
            count if count > self.listed.len() => {
                format!("{count} values do not fit. These are the first.")
            }
            count => format!("{count} values do not fit."),
        };
        message.extend(self.listed.iter().map(|problem| format!(" {problem}")));
        Some(message)
    }
}
