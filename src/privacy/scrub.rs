//! Takes the values out of other people's SQL, and out of plans.

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, Writer};

use crate::error::{Error, Result};
use crate::tsql::{Word, listed, redacted};

const VALUE: &str = "?";
pub const HIDDEN_NAME: &str = "[hidden]";
/// The attributes of a plan that hold SQL or a value.
const WITH_SQL: &str = "StatementText ParameterizedText ScalarString Expression RemoteQuery";
const WITH_A_VALUE: &str = "ConstValue ParameterCompiledValue ParameterRuntimeValue";

/// The text with a `?` for each string and number, and without its comments.
pub(super) fn without_values(text: &str, is_hidden: impl Fn(Word) -> bool) -> String {
    let shown = |text| {
        redacted(text, Some(VALUE), |word| {
            is_hidden(word).then_some(HIDDEN_NAME)
        })
    };
    shown(text).unwrap_or_else(|| {
        // It was cut short, perhaps inside a string or a comment.
        let safe_start = &text[..text.find(['\'', '"', '/', '-']).unwrap_or(0)];
        shown(safe_start).unwrap_or_default() + "…"
    })
}

/// The plan without its literals and parameter values, of which the mask key is one.
pub fn plan_without_values(xml: &str, key: &str) -> Result<String> {
    let unreadable = || Error::internal("The plan's values could not be taken out.");
    let mut reader = Reader::from_str(xml);
    let mut writer = Writer::new(Vec::new());
    loop {
        let event = match reader.read_event().map_err(|_| unreadable())? {
            Event::Start(tag) => Event::Start(tag_without_values(&tag).ok_or_else(unreadable)?),
            Event::Empty(tag) => Event::Empty(tag_without_values(&tag).ok_or_else(unreadable)?),
            Event::Eof => break,
            other => other,
        };
        writer.write_event(event).map_err(|_| unreadable())?;
    }
    let plan = String::from_utf8(writer.into_inner()).map_err(|_| unreadable())?;
    // A later version may show a value in an attribute that is not known here.
    Ok(plan.replace(key, VALUE))
}

fn tag_without_values(tag: &BytesStart) -> Option<BytesStart<'static>> {
    let mut clean = tag.to_owned();
    clean.clear_attributes();
    for attribute in tag.attributes() {
        let attribute = attribute.ok()?;
        let name: &str = attribute.key.as_ref();
        if listed(name, WITH_A_VALUE) {
            clean.push_attribute((name, VALUE));
        } else if listed(name, WITH_SQL) {
            let sql = quick_xml::escape::unescape(&attribute.value).unwrap_or_default();
            clean.push_attribute((name, without_values(&sql, |_| false).as_str()));
        } else {
            clean.push_attribute(attribute);
        }
    }
    Some(clean)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sql_keeps_its_shape_and_loses_its_values() {
        let scrubbed = |text| without_values(text, |word| word.name() == "Payroll");
        assert_eq!(
            scrubbed(
                "SELECT a /* ann */ FROM [Payroll] WHERE b = N'ann' OR c = 0x41 OR d = \"ann\" OR e = 42"
            ),
            "SELECT a FROM [hidden] WHERE b = ? OR c = ? OR d = ? OR e = ?"
        );
        assert_eq!(
            scrubbed("UPDATE t SET pin = 1234, mail = 'ann@exa"),
            "UPDATE t SET pin = ?, mail =…"
        );
    }

    #[test]
    fn a_plan_loses_its_literals_its_parameters_and_the_key() {
        let plan = r#"<A StatementText="SELECT &apos;ann&apos;" Cost="1.5"><B ScalarString="[c]&gt;(42)" New="KEY"/><C ConstValue="N&apos;ann&apos;" ParameterCompiledValue="(7)"/></A>"#;
        assert_eq!(
            plan_without_values(plan, "KEY").unwrap(),
            r#"<A StatementText="SELECT ?" Cost="1.5"><B ScalarString="[c]&gt;(?)" New="?"/><C ConstValue="?" ParameterCompiledValue="?"/></A>"#
        );
    }
}
