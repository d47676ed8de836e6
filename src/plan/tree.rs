//! One statement's plan with every operator, for drawing.

use super::findings::Finding;
use super::operator::{Actual, Operator};
use super::xml::Element;

pub struct Tree {
    pub text: String,
    /// Each comes before those that feed it. A statement with no plan has none.
    pub nodes: Vec<Node>,
    pub findings: Vec<Finding>,
}

pub struct Node {
    pub id: i64,
    pub depth: usize,
    pub name: String,
    pub object: Option<String>,
    pub seek: Option<String>,
    pub predicate: Option<String>,
    pub output: String,
    /// Its own share of the statement's estimated cost.
    pub percent: f64,
    pub estimated_rows: f64,
    pub executions: f64,
    pub actual: Option<Actual>,
}

impl Tree {
    pub(super) fn of(
        statement: Element,
        operators: &[Operator],
        cost: f64,
        findings: Vec<Finding>,
    ) -> Self {
        let node = |operator: &Operator| Node {
            id: operator.id,
            depth: operator.depth,
            name: operator.name.clone(),
            object: operator.object(),
            seek: operator.seek(),
            predicate: operator.predicate(),
            output: operator.output().join(", "),
            percent: operator.percent_of(cost),
            estimated_rows: operator.estimated_rows,
            executions: operator.executions(),
            actual: operator.actual,
        };
        let text = statement.attribute("StatementText").unwrap_or_default();
        Self {
            text: text.trim().to_owned(),
            nodes: operators.iter().map(node).collect(),
            findings,
        }
    }
}

impl Node {
    /// The rows that it returned, or the estimate if the plan did not run.
    pub fn rows(&self) -> f64 {
        self.actual.map_or(self.estimated_rows, |it| it.rows)
    }
}
