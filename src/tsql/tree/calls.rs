//! Columns, and calls of functions with their windows.

use super::nodes::{Call, Constant, Expr, Form};
use super::reader::Reader;
use crate::tsql::clues::is_method;
use crate::tsql::keywords::listed;
use crate::tsql::span::Span;

/// Their first argument is a word such as `year`.
const TAKE_A_DATE_PART: &str =
    "DATEADD DATEDIFF DATEDIFF_BIG DATEPART DATENAME DATETRUNC DATE_BUCKET";

impl Reader<'_> {
    /// What starts with a name.
    pub fn named(&mut self) -> Option<Form> {
        let start = self.at;
        let (mut parts, end) = self.tokens.dotted_name(start);
        self.at = end;
        if parts.last()?.is_empty() {
            self.require("*")?;
            parts.pop();
            return Some(Form::Star(parts));
        }
        if self.takes("::") {
            let method = self.alias()?;
            return Some(Form::Call(self.call(&format!("::{method}"))?.into()));
        }
        if !self.sees("(") {
            return Some(Form::Column(parts));
        }
        if !is_method(&parts) {
            return self.function(&parts.join("."));
        }
        let mut call = self.call(&format!(".{}", parts.pop()?))?;
        let column = Expr {
            span: Span::of(start..end - 2),
            form: Form::Column(parts),
        };
        call.arguments.insert(0, column);
        Some(Form::Call(call.into()))
    }

    /// Reads on from the `(` after its name.
    pub fn function(&mut self, name: &str) -> Option<Form> {
        if listed(name, "CAST TRY_CAST PARSE TRY_PARSE") {
            return self.enclosed(|reader| {
                let value = reader.value()?;
                reader.require("AS")?;
                let sql_type = reader.type_name()?;
                reader.after(&["USING"], Self::value)?;
                Some(Form::Cast(value.into(), sql_type))
            });
        }
        if listed(name, "CONVERT TRY_CONVERT") {
            return self.enclosed(|reader| {
                let sql_type = reader.type_name()?;
                reader.require(",")?;
                let value = reader.value()?;
                reader.after(&[","], Self::value)?;
                Some(Form::Cast(value.into(), sql_type))
            });
        }
        let mut call = self.call(name)?;
        if listed(name, "IIF") && call.arguments.len() == 3 {
            let results = call.arguments.split_off(1);
            return Some(Form::Case(call.arguments, results));
        }
        Some(Form::Call(call.into()))
    }

    fn type_name(&mut self) -> Option<String> {
        let mut name = self.tokens.name(self.at);
        while self.word().is_some() || self.takes("DOUBLE NATIONAL VARYING .") {
            if self.tokens.follows(self.at, ".") {
                name = self.tokens.name(self.at);
            }
            if self.sees("USING") {
                break;
            }
        }
        self.skip_group();
        Some(name.to_ascii_lowercase())
    }

    pub fn call(&mut self, name: &str) -> Option<Call> {
        let mut call = Call::of(name, Vec::new());
        self.enclosed(|reader| reader.arguments(&mut call))?;
        self.takes_all(&["IGNORE RESPECT", "NULLS"]);
        if self.takes_all(&["WITHIN", "GROUP"]) {
            self.enclosed(|reader| reader.window(&mut call))?;
        }
        call.has_window = self.takes("OVER");
        if call.has_window && self.word().is_none() {
            self.enclosed(|reader| reader.window(&mut call))?;
        }
        Some(call)
    }

    fn arguments(&mut self, call: &mut Call) -> Option<()> {
        call.is_distinct = self.takes("DISTINCT");
        self.takes("ALL");
        if call.name == "TRIM" {
            self.takes("LEADING TRAILING BOTH");
            self.takes("FROM");
        }
        if listed(&call.name, TAKE_A_DATE_PART) {
            let start = self.at;
            let part = Constant::Word(self.alias()?.to_ascii_lowercase());
            call.arguments.push(self.since(start, Form::Constant(part)));
            self.require(",")?;
        }
        while !self.sees(")") {
            call.arguments.push(self.expression()?);
            self.takes_all(&["NULL ABSENT", "ON", "NULL"]);
            // `TRIM` and `JSON_OBJECT` have separators of their own.
            if !self.takes(", FROM :") {
                break;
            }
        }
        Some(())
    }

    /// What a window has in its parentheses.
    pub fn window(&mut self, call: &mut Call) -> Option<()> {
        if !self.sees("PARTITION ROWS RANGE") {
            // It builds on the window that has this name.
            self.word();
        }
        let partition_by = self.after(&["PARTITION", "BY"], |reader| reader.list(Self::value))?;
        call.partition_by.extend(partition_by.unwrap_or_default());
        call.order_by.extend(self.order_by()?);
        if self.sees("ROWS RANGE") {
            self.at = self.tokens.find_outermost(self.at..self.end, ")")?;
        }
        Some(())
    }

    pub fn order_by(&mut self) -> Option<Vec<Expr>> {
        let key = |reader: &mut Self| {
            let key = reader.value()?;
            reader.takes("ASC DESC");
            Some(key)
        };
        let keys = self.after(&["ORDER", "BY"], |reader| reader.list(key))?;
        Some(keys.unwrap_or_default())
    }
}
