//! The arguments that say how a file is read. Every tool that reads one takes the same.

use encoding_rs::Encoding;

use super::arguments::{Kind, arguments};
use crate::error::{Error, Result};
use crate::files::import::{Area, DateOrder, NO_SEPARATOR, Options};

arguments! {
    sheet: Option<String> = Kind::Text,
    /// Where the table is, with its header, such as A5:F15
    range: Option<String> = Kind::Text,
    /// Such as windows-1252. Default: UTF-8
    encoding: Option<String> = Kind::Text,
    /// One character, tab or none
    separator: Option<String> = Kind::Text,
    /// . or ,
    decimal_mark: Option<String> = Kind::Text,
    date_order: Option<String> = Kind::Choice(&["dmy", "mdy"]),
    /// The text that stands for NULL
    null_text: Option<String> = Kind::Text,
    /// False if there is none
    header: Option<bool> = Kind::Flag,
    /// True for a CSV that mssql_export wrote
    unescape: Option<bool> = Kind::Flag,
}

impl Arguments {
    pub fn is_any_given(&self) -> bool {
        let texts = [
            &self.sheet,
            &self.range,
            &self.encoding,
            &self.separator,
            &self.decimal_mark,
            &self.date_order,
            &self.null_text,
        ];
        texts.iter().any(|text| text.is_some()) || self.header.is_some() || self.unescape.is_some()
    }

    pub fn options(&self) -> Result<Options> {
        let area = parsed(
            "range",
            &self.range,
            "cells such as A5:F15, A5, A:F or 5:15",
            Area::parse,
        )?;
        Ok(Options {
            sheet: self.sheet.clone(),
            area: area.unwrap_or_default(),
            encoding: parsed(
                "encoding",
                &self.encoding,
                "a name such as utf-8, utf-16le, windows-1252 or shift_jis",
                encoding_of,
            )?,
            separator: parsed(
                "separator",
                &self.separator,
                "one ASCII character other than a quote, tab or none",
                separator_of,
            )?,
            decimal_mark: parsed(
                "decimal_mark",
                &self.decimal_mark,
                "a point or a comma",
                mark_of,
            )?,
            date_order: self.date_order.as_deref().map(|order| match order {
                "dmy" => DateOrder::DayFirst,
                _ => DateOrder::MonthFirst,
            }),
            null_text: self.null_text.as_deref().map(|text| text.trim().to_owned()),
            has_header: self.header,
            is_export: self.unescape,
            ..Options::default()
        })
    }
}

fn parsed<T>(
    name: &str,
    text: &Option<String>,
    takes: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let refusal = || {
        Error::invalid(
            format!("`{name}` takes {takes}."),
            "Correct it and call again.",
        )
    };
    text.as_deref()
        .map(|text| parse(text).ok_or_else(refusal))
        .transpose()
}

fn encoding_of(label: &str) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
}

fn separator_of(text: &str) -> Option<u8> {
    match text.to_ascii_lowercase().as_str() {
        "none" => Some(NO_SEPARATOR),
        "tab" | "\\t" => Some(b'\t'),
        "space" => Some(b' '),
        _ => match *text.as_bytes() {
            [byte] if !matches!(byte, b'"' | b'\r' | b'\n') => Some(byte),
            _ => None,
        },
    }
}

fn mark_of(text: &str) -> Option<char> {
    match text.trim() {
        "." | "point" => Some('.'),
        "," | "comma" => Some(','),
        _ => None,
    }
}
