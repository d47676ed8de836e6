//! Which of a workbook's sheets is meant.

use serde::Serialize;

use super::error::{ImportError, Result};
use super::header::Header;
use super::options::Options;
use crate::text::position_among;

const LISTED_HEADINGS: usize = 12;

#[derive(Clone, Serialize)]
pub struct Listed {
    pub name: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    hidden: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    empty: bool,
    /// The first few.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headings: Vec<String>,
}

impl Listed {
    pub fn could_be_meant(&self) -> bool {
        !self.hidden && !self.empty
    }

    pub(super) fn of(name: String, hidden: bool, header: Option<&Header>) -> Self {
        let headings = header
            .iter()
            .flat_map(|header| &header.headings)
            .take(LISTED_HEADINGS);
        Self {
            name,
            hidden,
            empty: header.is_none(),
            headings: headings.map(|heading| heading.name.clone()).collect(),
        }
    }
}

/// The named one, or else the visible one that names the most columns of the table. Another is as likely if all its
/// headings are columns.
pub fn choose(sheets: &[Listed], headers: &[Option<Header>], options: &Options) -> Result<usize> {
    let names = sheets.iter().map(|sheet| sheet.name.as_str());
    if let Some(name) = &options.sheet {
        return position_among(names.clone(), name).ok_or_else(|| ImportError::NoSuchSheet {
            name: name.clone(),
            known: names.map(str::to_owned).collect(),
        });
    }
    let with_header = headers.iter().enumerate();
    let candidates = with_header
        .filter_map(|(at, header)| Some((at, header.as_ref().filter(|_| !sheets[at].hidden)?)));
    let most = candidates
        .clone()
        .map(|(_, header)| header.known_names)
        .max();
    let is_likely = |header: &Header| {
        Some(header.known_names) == most || header.known_names == header.headings.len()
    };
    let likely = candidates.filter(|(_, header)| is_likely(header));
    let best: Vec<usize> = likely.map(|(at, _)| at).collect();
    match best[..] {
        [] => Err(ImportError::Empty),
        [only] => Ok(only),
        [first, ..] if options.takes_first_sheet => Ok(first),
        _ => Err(ImportError::SeveralSheets(
            best.iter().map(|&at| sheets[at].name.clone()).collect(),
        )),
    }
}
