//! Conditions and values, from the operator that binds least to the one that binds most.

use super::nodes::{Call, Constant, Expr, Form, Operator, Test};
use super::reader::Reader;
use crate::tsql::tokens::TokenKind;

/// The reserved words that are values by themselves.
const VALUE_WORDS: &str = "DEFAULT USER CURRENT_USER SESSION_USER SYSTEM_USER CURRENT_DATE \
    CURRENT_TIME CURRENT_TIMESTAMP";
/// The reserved words that name functions.
const FUNCTION_WORDS: &str =
    "COALESCE NULLIF LEFT RIGHT CONVERT TRY_CONVERT IDENTITY UPDATE CONTAINS FREETEXT";

impl Reader<'_> {
    pub fn expression(&mut self) -> Option<Expr> {
        self.chain("OR", Form::Or, |reader| {
            reader.chain("AND", Form::And, Self::negation)
        })
    }

    fn chain(
        &mut self,
        keyword: &str,
        form: fn(Vec<Expr>) -> Form,
        term: impl Fn(&mut Self) -> Option<Expr>,
    ) -> Option<Expr> {
        let start = self.at;
        let first = term(self)?;
        if !self.sees(keyword) {
            return Some(first);
        }
        let mut terms = vec![first];
        while self.takes(keyword) {
            terms.push(term(self)?);
        }
        Some(self.since(start, form(terms)))
    }

    fn negation(&mut self) -> Option<Expr> {
        let start = self.at;
        if !self.takes("NOT") {
            return self.test();
        }
        let inner = self.deeper(Self::negation)?;
        Some(self.since(start, Form::Not(inner.into())))
    }

    fn test(&mut self) -> Option<Expr> {
        let start = self.at;
        let subject = self.value()?;
        let Some((mut operator, is_negated)) = self.operator() else {
            return Some(subject);
        };
        let mut operands = Vec::new();
        match operator {
            Operator::IsNull => {}
            Operator::In if self.sees_query() => operands.push(self.operand()?),
            Operator::In => operands = self.enclosed(|reader| reader.list(Self::value))?,
            Operator::Between => {
                operands.push(self.value()?);
                self.require("AND")?;
                operands.push(self.value()?);
            }
            Operator::Like => {
                operands.push(self.value()?);
                operands.extend(self.after(&["ESCAPE"], Self::value)?);
            }
            _ => {
                // `= ANY` is `IN`, and `<> ALL` is `NOT IN`.
                let quantifier = if is_negated { "ALL" } else { "ANY SOME" };
                if operator == Operator::Equal && self.sees(quantifier) {
                    operator = Operator::In;
                }
                self.takes("ANY SOME ALL");
                operands.push(self.value()?);
            }
        }
        let test = Test {
            subject,
            operator,
            is_negated,
            operands,
        };
        Some(self.since(start, Form::Test(test.into())))
    }

    /// With whether it is negated. The lexer gives `<=` as two symbols.
    fn operator(&mut self) -> Option<(Operator, bool)> {
        const OPERATORS: [(&[&str], Operator, bool); 19] = [
            (&["="], Operator::Equal, false),
            (&["<", ">"], Operator::Equal, true),
            (&["!", "="], Operator::Equal, true),
            (&["<", "="], Operator::LessOrEqual, false),
            (&["!", ">"], Operator::LessOrEqual, false),
            (&[">", "="], Operator::GreaterOrEqual, false),
            (&["!", "<"], Operator::GreaterOrEqual, false),
            (&["<"], Operator::Less, false),
            (&[">"], Operator::Greater, false),
            (&["IS", "NULL"], Operator::IsNull, false),
            (&["IS", "NOT", "NULL"], Operator::IsNull, true),
            (&["IS", "DISTINCT", "FROM"], Operator::Same, true),
            (&["IS", "NOT", "DISTINCT", "FROM"], Operator::Same, false),
            (&["IN"], Operator::In, false),
            (&["NOT", "IN"], Operator::In, true),
            (&["LIKE"], Operator::Like, false),
            (&["NOT", "LIKE"], Operator::Like, true),
            (&["BETWEEN"], Operator::Between, false),
            (&["NOT", "BETWEEN"], Operator::Between, true),
        ];
        if !self.sees("= < > ! IS IN NOT LIKE BETWEEN") {
            return None;
        }
        let mut operators = OPERATORS.into_iter();
        let (_, operator, is_negated) = operators.find(|(words, ..)| self.takes_all(words))?;
        Some((operator, is_negated))
    }

    /// An expression that is no condition.
    pub fn value(&mut self) -> Option<Expr> {
        self.arithmetic("+ - & | ^", |reader| {
            reader.arithmetic("* / %", Self::signed)
        })
    }

    #[inline(always)]
    fn arithmetic(
        &mut self,
        operators: &str,
        operand: impl Fn(&mut Self) -> Option<Expr>,
    ) -> Option<Expr> {
        let start = self.at;
        let first = operand(self)?;
        let mut rest = Vec::new();
        while self.takes(operators) {
            let operator = self.tokens.text(self.at - 1).chars().next()?;
            // It is the second half of `||`.
            self.takes("|");
            rest.push((operator, operand(self)?));
        }
        if rest.is_empty() {
            return Some(first);
        }
        Some(self.since(start, Form::Arithmetic(first.into(), rest)))
    }

    fn signed(&mut self) -> Option<Expr> {
        let start = self.at;
        if !self.takes("+ - ~") {
            let operand = self.operand()?;
            return self.suffixes(start, operand);
        }
        let sign = self.tokens.text(start);
        let operand = self.deeper(Self::signed)?;
        let form = match (sign, &operand.form) {
            ("+", _) => operand.form,
            ("-", Form::Constant(Constant::Number(digits))) if !digits.starts_with('-') => {
                Form::Constant(Constant::Number(format!("-{digits}")))
            }
            _ => Form::Call(Call::of(sign, vec![operand]).into()),
        };
        Some(self.since(start, form))
    }

    /// Any `COLLATE`, `AT TIME ZONE` and methods after an operand.
    fn suffixes(&mut self, start: usize, operand: Expr) -> Option<Expr> {
        if !self.sees("COLLATE . AT") {
            return Some(operand);
        }
        let call = if self.takes("COLLATE") {
            self.word()?;
            Call::of("COLLATE", vec![operand])
        } else if self.takes(".") {
            let name = self.alias()?;
            let mut arguments = vec![operand];
            if self.sees("(") {
                arguments.extend(self.call(&name)?.arguments);
            }
            Call::of(&format!(".{name}"), arguments)
        } else if self.takes_all(&["AT", "TIME", "ZONE"]) {
            Call::of("AT TIME ZONE", vec![operand, self.deeper(Self::operand)?])
        } else {
            return Some(operand);
        };
        let so_far = self.since(start, Form::Call(call.into()));
        self.deeper(|reader| reader.suffixes(start, so_far))
    }

    fn operand(&mut self) -> Option<Expr> {
        let (tokens, start) = (self.tokens, self.at);
        if self.is_done() {
            return None;
        }
        let form = if let Some(constant) = self.constant() {
            Form::Constant(constant)
        } else if self.sees_all(&["NEXT", "VALUE", "FOR"]) {
            self.at = tokens.dotted_name(start + 3).1;
            Form::Call(Call::of("NEXT VALUE FOR", Vec::new()).into())
        } else if self.sees_name() {
            self.named()?
        } else if self.sees_query() {
            Form::Subquery(self.enclosed(Self::query)?.into())
        } else if self.sees("(") {
            self.enclosed(Self::expression)?.form
        } else if self.takes("*") {
            Form::Star(Vec::new())
        } else if self.takes("EXISTS") {
            Form::Exists(self.enclosed(Self::query)?.into())
        } else if self.takes("CASE") {
            self.deeper(Self::case)?
        } else if self.takes(FUNCTION_WORDS) {
            self.function(tokens.text(start))?
        } else if self.takes_all(&["{", "d t ts guid fn"]) {
            let inside = self.deeper(Self::operand)?;
            self.require("}")?;
            inside.form
        } else {
            return None;
        };
        Some(self.since(start, form))
    }

    fn constant(&mut self) -> Option<Constant> {
        let (tokens, at) = (self.tokens, self.at);
        let constant = match tokens.kind(at)? {
            TokenKind::Text => Constant::Text(tokens.string(at)),
            // This is the start of `$action`, `$node_id` or `$IDENTITY`.
            TokenKind::Number if tokens.text(at) == "$" => return None,
            TokenKind::Number => Constant::Number(tokens.text(at).to_owned()),
            TokenKind::Variable => Constant::Variable(tokens.text(at)[1..].to_owned()),
            TokenKind::Placeholder => {
                Constant::Variable(format!("p{}", tokens.placeholder_number(at)))
            }
            _ if tokens.is(at, "NULL") => Constant::Null,
            _ if tokens.is(at, VALUE_WORDS) => Constant::Word(tokens.text(at).to_ascii_lowercase()),
            _ => return None,
        };
        self.at += 1;
        Some(constant)
    }

    /// `CASE x WHEN a … WHEN b …` gets the one condition `x IN (a, b)`.
    fn case(&mut self) -> Option<Form> {
        let subject = if self.sees("WHEN") {
            None
        } else {
            Some(self.value()?)
        };
        let mut conditions = Vec::new();
        let mut results = Vec::new();
        while self.takes("WHEN") {
            conditions.push(self.expression()?);
            self.require("THEN")?;
            results.push(self.value()?);
        }
        results.extend(self.after(&["ELSE"], Self::value)?);
        self.require("END")?;
        if let Some(subject) = subject {
            let span = subject.span;
            let test = Test {
                subject,
                operator: Operator::In,
                is_negated: false,
                operands: conditions,
            };
            let form = Form::Test(test.into());
            conditions = vec![Expr { span, form }];
        }
        Some(Form::Case(conditions, results))
    }
}
