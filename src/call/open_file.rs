//! Opens a file for a tool: on a thread of its own, within the call's deadline, and under the caller's masks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::WINDOWS_1252;
use tokio::time::timeout_at;

use super::Call;
use crate::config::Settings;
use crate::error::{Code, Error, Result};
use crate::files::folder;
use crate::files::import::{Heading, ImportError, Options, Reader, Sheet};

/// What the thread that reads a file works with.
pub struct Opener<'a> {
    path: &'a Path,
    reader: &'a Reader,
    settings: &'a Settings,
}

pub struct Opened {
    pub sheet: Sheet,
    /// For each heading, whether it matches one of the caller's masks.
    pub masked: Vec<bool>,
}

/// A plain name in the caller's folder.
pub async fn path_of(call: &Call, name: &str) -> Result<PathBuf> {
    let Some(folder) = call.files_folder().await? else {
        return Err(Error::new(
            Code::QueryRefused,
            "Files are turned off.",
            "Only the user can turn them on, by setting MSSQL_FILES_DIR for this server.",
        ));
    };
    Ok(folder::path_in(&folder, name)?)
}

pub async fn with_file<T: Send + 'static>(
    call: &Call,
    path: PathBuf,
    work: impl FnOnce(&Opener) -> Result<T> + Send + 'static,
) -> Result<T> {
    let settings: Arc<Settings> = call.snapshot.settings.clone();
    let reading = Reader::run(call.memory(), move |reader| {
        work(&Opener {
            path: &path,
            reader,
            settings: &settings,
        })
    });
    timeout_at(call.deadline(), reading)
        .await
        .unwrap_or_else(|_| {
            Err(Error::new(
                Code::Timeout,
                "The call's time ran out before the file had been read. Nothing was written.",
                "Give a longer `timeout`, or ask the user to split the file.",
            ))
        })
}

impl Opener<'_> {
    pub fn open(&self, options: &Options, is_column: &dyn Fn(&str) -> bool) -> Result<Opened> {
        let sheet = Sheet::open(self.path, self.reader, options, is_column)
            .map_err(|error| self.screened(error))?;
        if self.has_masks() {
            self.require_own_header(&sheet)?;
        }
        sheet
            .require_sure_header()
            .map_err(|error| self.screened(error))?;
        let masked = sheet.headings().iter().map(|it| self.hides(it));
        Ok(Opened {
            masked: masked.collect(),
            sheet,
        })
    }

    /// In a row that cannot be read, any text may belong to a masked column.
    pub fn screened(&self, error: ImportError) -> Error {
        Error::from(if self.has_masks() {
            error.without_text()
        } else {
            error
        })
    }

    pub fn has_masks(&self) -> bool {
        self.settings
            .connections
            .iter()
            .any(|it| it.policy.privacy.masks_columns())
    }

    fn is_masked(&self, heading: &str) -> bool {
        self.settings
            .connections
            .iter()
            .any(|it| it.policy.privacy.masks_heading(heading))
    }

    /// A repeated heading has a number after it, and an unknown separator leaves several in one.
    fn hides(&self, heading: &Heading) -> bool {
        let stem = heading.name.rsplit_once('_').map(|(stem, _)| stem);
        let parts = heading
            .name
            .split(|c: char| c.is_ascii_punctuation() && !"_-.".contains(c));
        let mut names = parts.chain(stem).chain([heading.name.as_str()]);
        heading.is_in_file && names.any(|name| self.is_masked(name))
    }

    /// Another range, separator or encoding could put a masked column's values under a harmless heading. So a masked heading
    /// is looked for without the caller's options, and the file must be read by the row that has it.
    fn require_own_header(&self, sheet: &Sheet) -> Result<()> {
        let read_as = sheet.read_as();
        let any_bytes = read_as.sheet.is_none().then_some(WINDOWS_1252);
        for encoding in [None, any_bytes, sheet.options.encoding] {
            let mut options = Options {
                sheet: read_as.sheet.clone(),
                encoding,
                ..Options::default()
            };
            let mut plain = self.by_masked_header(&options);
            if sheet.options.separator.is_some()
                && plain.as_ref().is_none_or(|it| it.headings().len() == 1)
            {
                options.separator = sheet.options.separator;
                plain = self.by_masked_header(&options).or(plain);
            }
            if let Some(plain) = plain.filter(|plain| !self.has_same_masks(sheet, plain)) {
                return Err(Error::new(
                    Code::QueryRefused,
                    format!(
                        "Row {} has a heading that matches a mask, so it must be the header.",
                        plain.header_row()
                    ),
                    "Give a `range` that starts with that row, and leave out `header` and `separator`.",
                ));
            }
        }
        Ok(())
    }

    /// The file as it is read by a header with a masked heading, if it has one.
    fn by_masked_header(&self, options: &Options) -> Option<Sheet> {
        let has_masked = |sheet: &Sheet| sheet.headings().iter().any(|it| self.hides(it));
        let usual = Sheet::open(self.path, self.reader, options, &|_| false).ok();
        if usual.as_ref().is_some_and(has_masked) {
            return usual;
        }
        // A title above a sure header may hold a masked word, and so may an address among the data.
        let sure = usual.filter(|it| it.require_sure_header().is_ok());
        let first_row = sure.map_or(0, |it| it.header_row());
        let is_heading = |name: &str| !name.contains('@') && self.is_masked(name);
        let other = Sheet::open(self.path, self.reader, options, &is_heading).ok();
        other.filter(|it| has_masked(it) && it.header_row() >= first_row)
    }

    fn has_same_masks(&self, sheet: &Sheet, plain: &Sheet) -> bool {
        let is_kept = |heading: &Heading| {
            let mut own = sheet.headings().iter();
            match own.find(|it| it.position == heading.position) {
                Some(same_place) => self.hides(same_place),
                None => !sheet.options.area.columns().contains(&heading.position),
            }
        };
        plain.header_row() == sheet.header_row()
            && plain.read_as().separator == sheet.read_as().separator
            && plain
                .headings()
                .iter()
                .filter(|it| self.hides(it))
                .all(is_kept)
    }
}
