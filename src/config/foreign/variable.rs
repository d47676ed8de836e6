//! One of another server's variables, and its reading.

use crate::config::section::{Setting, Values, insert};
use crate::config::variables::Variables;
use crate::error::Result;

/// A foreign variable that is set.
#[derive(Clone, Copy)]
pub(super) struct Variable<'a> {
    pub name: &'a str,
    pub text: &'a str,
}

impl<'a> Variable<'a> {
    /// Those of `names` that are set, in that order. Windows keeps names in any case.
    pub fn all(variables: &'a Variables, names: &[&str]) -> Vec<Self> {
        let is_set = |(_, text): &(&String, &String)| !text.trim().is_empty();
        let find = |wanted: &&str| {
            variables
                .iter()
                .filter(is_set)
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
        };
        names
            .iter()
            .filter_map(find)
            .map(|(name, text)| Self { name, text })
            .collect()
    }

    pub fn find(variables: &'a Variables, names: &[&str]) -> Option<Self> {
        Self::all(variables, names).first().copied()
    }

    /// Reads it as a setting of ours is read, so that a bad value gets the same error.
    pub fn read<T>(self, read: impl FnOnce(Setting) -> Result<Option<T>>) -> Result<Option<T>> {
        let value = config::Value::new(Some(&self.name.to_owned()), self.text);
        read(Setting::of(&value))
    }

    pub fn flag(self) -> Result<bool> {
        Ok(self.read(|setting| setting.flag())? == Some(true))
    }

    /// Gives `setting` this value, unless it has one.
    pub fn fill(self, values: &mut Values, setting: &str) -> Result<()> {
        self.fill_with(values, setting, self.text)
    }

    pub fn fill_with(self, values: &mut Values, setting: &str, text: &str) -> Result<()> {
        if values.contains_key(&crate::text::squash(setting)) {
            return Ok(());
        }
        insert(values, setting, self.name.to_owned(), text)
    }
}
