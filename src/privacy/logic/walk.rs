//! One pass over an analysis, which gives each value its state and each use its verdict.

use std::collections::{BTreeSet, HashSet};

use super::kept::{self, Kept};
use super::lookups::value_of;
use super::sources::Sources;
use super::state::{Fault, State};
use crate::analysis::{Analysis, Call, How, Test, Use, Value, ValueId};
use crate::config::Mask;
use crate::driver::Param;
use crate::privacy::blocked::Need;
use crate::privacy::masks::Masked;
use crate::tsql::{Constant, Operator};

type Outcome<'m, T = ()> = Result<T, Fault<'m>>;

pub struct Walk<'m> {
    pub analysis: &'m Analysis,
    pub sources: &'m Sources<'m>,
    pub params: &'m [Param],
    /// The conditions that run on real values.
    pub lookups: HashSet<ValueId>,
    /// Whether the text is a view's, of whose logic a warning would tell the caller nothing.
    pub is_view: bool,
    pub states: Vec<State<'m>>,
    pub verdicts: Vec<Outcome<'m>>,
    pub warnings: BTreeSet<String>,
    pub notes: BTreeSet<String>,
}

impl<'m> Walk<'m> {
    pub fn new(analysis: &'m Analysis, sources: &'m Sources<'m>) -> Self {
        Self {
            analysis,
            sources,
            params: &[],
            lookups: HashSet::new(),
            is_view: false,
            states: Vec::new(),
            verdicts: Vec::new(),
            warnings: BTreeSet::new(),
            notes: BTreeSet::new(),
        }
    }

    /// Fails at the first use that would be wrong. A value that is wrong and has no use does no harm.
    pub fn run(&mut self) -> Outcome<'m> {
        let analysis = self.analysis;
        for id in 0..analysis.values.len() {
            let state = self.state_of(id).unwrap_or_else(State::Wrong);
            self.states.push(state);
        }
        self.judge_uses_before(analysis.uses.len());
        let mut verdicts = analysis.uses.iter().zip(&self.verdicts);
        verdicts.try_for_each(|(used, verdict)| match used.place.is_in_subquery {
            true => Ok(()),
            false => *verdict,
        })
    }

    pub fn any_of(&self, values: &[ValueId]) -> State<'m> {
        let states = values.iter().map(|&value| self.states[value]);
        states.fold(State::Null, State::or)
    }

    fn state_of(&mut self, id: ValueId) -> Outcome<'m, State<'m>> {
        let analysis = self.analysis;
        Ok(match &analysis.values[id] {
            Value::Constant(Constant::Null) => State::Null,
            Value::Constant(_) => State::Real,
            Value::Column {
                from: Some(from), ..
            } => self.states[*from],
            Value::Column { origin, .. } => {
                let masked = origin.and_then(|origin| self.sources.mask_at(origin));
                masked.map_or(State::Real, State::of)
            }
            Value::Choice {
                conditions,
                results,
            } => {
                self.require_real(conditions, Need::Filter)?;
                self.any_of(results)
            }
            Value::Unknown(values) => self.any_of(values).or(State::Real),
            Value::Cast(..) | Value::Arithmetic(..) => {
                self.require_real(&analysis.inputs(id), Need::Calculation)?;
                State::Real
            }
            Value::Call(call) => self.call(call)?,
            Value::Test(_) if self.lookups.contains(&id) => State::Real,
            Value::Test(test) => {
                self.test(test)?;
                State::Real
            }
            Value::Subquery { output, uses } => {
                self.judge_uses_before(uses.end);
                self.verdicts[uses.clone()].iter().try_for_each(|it| *it)?;
                output.map_or(State::Real, |output| self.states[output])
            }
        })
    }

    fn require_real(&self, values: &[ValueId], need: Need) -> Outcome<'m> {
        let mut states = values.iter().map(|&value| self.states[value]);
        states.try_for_each(|state| state.require_real(need))
    }

    fn call(&mut self, call: &Call) -> Outcome<'m, State<'m>> {
        for &key in &call.partition_by {
            self.states[key].require_distinct(Need::Grouping)?;
        }
        self.require_real(&call.order_by, Need::Sort)?;
        let all = self.any_of(&call.arguments);
        all.require_no_fault()?;
        let Some(masked) = all.masked() else {
            return Ok(State::Real);
        };
        let first = self.states[call.arguments[0]];
        match call.name.as_str() {
            "COUNT" | "COUNT_BIG" if !call.is_distinct => all.require_presence()?,
            "COUNT" | "COUNT_BIG" | "APPROX_COUNT_DISTINCT" => {
                all.require_distinct(Need::Grouping)?;
            }
            "GROUPING" | "GROUPING_ID" => {}
            // The earliest date has the earliest year.
            "MIN" | "MAX" if masked.mask == Mask::Year && matches!(all, State::Masked(_)) => {
                return Ok(all);
            }
            "FIRST_VALUE" | "LAST_VALUE" | "LAG" | "LEAD" => {
                self.require_real(
                    call.arguments.get(1..2).unwrap_or_default(),
                    Need::Calculation,
                )?;
                return Ok(first.or(self.any_of(call.arguments.get(2..).unwrap_or_default())));
            }
            // These only show their arguments, inside one text.
            "FOR" | "JSON_OBJECT" | "JSON_ARRAY" | "JSON_QUERY" if self.is_packing(call) => {
                return Ok(State::Mixed(masked));
            }
            _ => self.function(call)?,
        }
        Ok(State::Real)
    }

    /// With a path, `JSON_QUERY` looks inside its text.
    fn is_packing(&self, call: &Call) -> bool {
        call.name != "JSON_QUERY" || call.arguments.len() == 1
    }

    fn function(&mut self, call: &Call) -> Outcome<'m> {
        let constant_at = |position: usize| self.analysis.constant(*call.arguments.get(position)?);
        let word = match constant_at(0) {
            Some(Constant::Word(word)) => Some(word.as_str()),
            _ => None,
        };
        let number = match constant_at(1) {
            Some(Constant::Number(number)) => Some(number.as_str()),
            _ => None,
        };
        for &argument in &call.arguments {
            match self.states[argument] {
                State::Masked(masked) => {
                    let kept = kept::by_function(masked, &call.name, word, number);
                    self.require_kept(masked, kept, Need::Calculation)?;
                }
                state => state.require_real(Need::Calculation)?,
            }
        }
        Ok(())
    }

    fn require_kept(&mut self, masked: &'m Masked, kept: Kept, need: Need) -> Outcome<'m> {
        match kept {
            Kept::No => return Err(Fault { masked, need }),
            Kept::WhereShown => drop(self.notes.insert(kept::exception_for(masked))),
            Kept::Wholly => {}
        }
        Ok(())
    }

    fn test(&mut self, test: &Test) -> Outcome<'m> {
        let subject = self.states[test.subject];
        if test.operator == Operator::IsNull {
            return subject.require_presence();
        }
        let is_equality = matches!(
            test.operator,
            Operator::Equal | Operator::Same | Operator::In
        );
        for &operand in &test.operands {
            match (
                subject,
                self.states[operand],
                self.analysis.constant(operand),
            ) {
                (_, State::Null, _) => subject.require_presence()?,
                (State::Masked(masked), _, Some(constant)) => {
                    let kept = match value_of(constant, self.params) {
                        Some(serde_json::Value::Null) if masked.mask != Mask::Null => Kept::Wholly,
                        Some(serde_json::Value::String(text)) => {
                            kept::by_test(masked, test.operator, &text)
                        }
                        _ => Kept::No,
                    };
                    self.require_kept(masked, kept, Need::Filter)?;
                }
                (State::Masked(own), State::Masked(other), _)
                    if is_equality && own.mask == Mask::Token && own.agrees_with(other) =>
                {
                    self.notes.extend(own.note_on_equality());
                }
                (_, other, constant) => {
                    let need = match constant {
                        None if is_equality => Need::Join,
                        _ => Need::Filter,
                    };
                    subject.require_real(need)?;
                    other.require_real(need)?;
                }
            }
        }
        Ok(())
    }

    fn judge_uses_before(&mut self, end: usize) {
        let analysis = self.analysis;
        for used in analysis.uses.iter().take(end).skip(self.verdicts.len()) {
            let verdict = self.judge(used);
            self.verdicts.push(verdict);
        }
    }

    fn judge(&mut self, used: &Use) -> Outcome<'m> {
        let state = self.states[used.value];
        state.require_no_fault()?;
        let Some(masked) = state.masked() else {
            return Ok(());
        };
        let Masked { origin, mask, .. } = masked;
        let is_alike = matches!(state, State::Masked(_));
        match used.how {
            How::Shown => {}
            How::Grouped if is_alike && *mask != Mask::Token && !self.is_view => {
                self.warnings.insert(format!(
                    "{origin} is grouped by what its mask (:{mask}) shows, so rows whose real values differ may \
                     count as one. Group by an unmasked key too, to keep them apart."
                ));
            }
            How::Grouped | How::Matched => {
                state.require_distinct(Need::Grouping)?;
                self.notes.extend(masked.note_on_equality());
            }
            // A view's order reaches its reader only inside a text that `FOR XML` or `FOR JSON` makes.
            How::Ordered { picks_rows: false } if self.is_view => {
                if self.analysis.serializes {
                    state.require_real(Need::Sort)?;
                }
            }
            How::Ordered { picks_rows: false } => {
                self.warnings.insert(format!(
                    "The rows are in the order of the masked {origin}, which is not that of its real values. \
                     Sort by an unmasked column if the order matters."
                ));
            }
            How::Ordered { picks_rows: true } => state.require_real(Need::Sort)?,
            How::Filter(_) => state.require_real(Need::Filter)?,
            How::Passed => state.require_real(Need::Passing)?,
            How::Unsure => state.require_real(Need::Unsure)?,
        }
        Ok(())
    }
}
