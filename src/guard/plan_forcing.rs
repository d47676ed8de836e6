//! A text that only forces a plan in Query Store, or takes that back.

use crate::tsql::{Kind, Outline, Value};

/// Only its numbers are kept, so nothing else of the caller's text is ever sent.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PlanForcing {
    pub forces: bool,
    pub query_id: i64,
    pub plan_id: i64,
}

/// A longer text is not read twice to find out.
const LONGEST_BYTES: usize = 2_000;

impl PlanForcing {
    pub fn of(text: &str) -> Option<Self> {
        if text.len() > LONGEST_BYTES {
            return None;
        }
        let outline = Outline::of(text).ok()?;
        let [only] = outline.statements() else {
            return None;
        };
        let Kind::Exec(exec) = &only.kind else {
            return None;
        };
        let forces = match exec.system_name()?.as_str() {
            "sp_query_store_force_plan" => true,
            "sp_query_store_unforce_plan" => false,
            _ => return None,
        };
        if exec.arguments.len() != 2 || exec.has_options || exec.keeps_status {
            return None;
        }
        let id = |position, parameter| {
            let argument = exec.argument(position, parameter)?;
            match argument.value {
                Value::Constant => outline.text(argument.span).parse().ok(),
                _ => None,
            }
        };
        Some(Self {
            forces,
            query_id: id(0, "@query_id")?,
            plan_id: id(1, "@plan_id")?,
        })
    }

    pub fn sql(&self) -> String {
        let verb = if self.forces { "force" } else { "unforce" };
        format!(
            "EXEC sys.sp_query_store_{verb}_plan @query_id = {}, @plan_id = {};",
            self.query_id, self.plan_id
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_one_call_with_two_numbers() {
        let read = |text| PlanForcing::of(text).map(|it| (it.forces, it.query_id, it.plan_id));
        assert_eq!(
            read("EXEC sys.sp_query_store_force_plan @plan_id = 3, @query_id = 7; -- why"),
            Some((true, 7, 3))
        );
        assert_eq!(
            read("sp_query_store_unforce_plan 7, 3"),
            Some((false, 7, 3))
        );
        for other in [
            "EXEC sp_query_store_force_plan 7, 3; DROP TABLE t",
            "EXEC sp_query_store_force_plan 7, 3 DROP TABLE t",
            "EXEC sp_query_store_force_plan 7, 3, 1",
            "EXEC sp_query_store_force_plan 7, @id",
            "EXEC sp_query_store_force_plan 7, -3",
            "EXEC other.sys.sp_query_store_force_plan 7, 3",
            "EXEC sp_query_store_remove_plan 7, 3",
        ] {
            assert_eq!(read(other), None, "{other}");
        }
    }
}
