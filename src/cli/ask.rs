//! Questions in a terminal. With nobody to ask, each takes its default, or fails and names its flag.

use std::io::{IsTerminal, Write};

use crate::config::Secret;
use crate::error::{Error, Result};
use crate::files::table::printable;
use crate::text::read_all;

pub(super) fn has_person() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// The text may come from another program's file, so it cannot steer the terminal.
pub(super) fn tell(text: &str) {
    for line in text.lines() {
        let _ = writeln!(std::io::stderr(), "{}", printable(line));
    }
}

pub(super) struct Question<'a> {
    pub words: &'a str,
    /// What answers it on the command line.
    pub flag: &'a str,
}

impl Question<'_> {
    /// With no default, it is asked until it has an answer.
    pub fn text(&self, default: Option<&str>) -> Result<String> {
        if !has_person() {
            return default.map(str::to_owned).ok_or_else(|| self.unanswered());
        }
        let shown = default.filter(|it| !it.is_empty());
        let shown = shown.map(|it| format!(" [{it}]")).unwrap_or_default();
        loop {
            let _ = write!(std::io::stderr(), "{}{shown}: ", printable(self.words));
            let mut line = String::new();
            if !matches!(std::io::stdin().read_line(&mut line), Ok(1..)) {
                return Err(self.unanswered());
            }
            match (line.trim(), default) {
                ("", None) => {}
                ("", Some(answer)) | (answer, _) => return Ok(answer.to_owned()),
            }
        }
    }

    pub fn yes_or_no(&self, default: bool) -> Result<bool> {
        loop {
            let answer = self.text(Some(if default { "yes" } else { "no" }))?;
            match answer.to_lowercase().as_str() {
                "y" | "yes" => return Ok(true),
                "n" | "no" => return Ok(false),
                _ => tell("Answer yes or no."),
            }
        }
    }

    /// The position of the choice.
    pub fn one_of(&self, choices: &[String]) -> Result<usize> {
        if !has_person() {
            return Err(self.unanswered());
        }
        tell(&numbered(choices));
        loop {
            match self.text(Some("1"))?.parse() {
                Ok(number) if (1..=choices.len()).contains(&number) => return Ok(number - 1),
                _ => tell("Answer with one of the numbers."),
            }
        }
    }

    fn unanswered(&self) -> Error {
        let message = format!("Nobody answered this question: {}", self.words);
        Error::invalid(
            message,
            format!("Run this in a terminal, or pass {}.", self.flag),
        )
    }
}

pub(super) fn numbered(choices: &[String]) -> String {
    let lines = choices.iter().zip(1..);
    let lines = lines.map(|(choice, number)| format!("{number:>3}  {}", printable(choice)));
    lines.collect::<Vec<_>>().join("\n")
}

pub(super) fn password(is_piped: bool) -> Result<Secret> {
    let hint = "Type it in a terminal, or pipe it in with --password-stdin.";
    let read = if is_piped {
        read_all(std::io::stdin())
    } else if has_person() {
        rpassword::prompt_password("Password: ")
    } else {
        Ok(String::new())
    };
    let text =
        read.map_err(|error| Error::invalid(format!("No password was read: {error}."), hint))?;
    match text.trim_end_matches(['\r', '\n']) {
        "" => Err(Error::invalid("No password was given.", hint)),
        password => Ok(password.into()),
    }
}
