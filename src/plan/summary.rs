//! A plan in the few lines that say why it is slow.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::error::PlanError;
use super::operator::Operator;
use super::problem::Problem;
use super::tree::Tree;
use super::xml::{Element, each_element};
use super::{MissingIndex, findings};
use crate::json::{compact, rounded, text_or_start};
use crate::text::one_line;

const TOP_OPERATORS: usize = 5;
const TOP_WAITS: usize = 3;
const TREE_LINES: usize = 40;
const MAX_INDENT: usize = 20;
const EVIDENCE_LINES: usize = 8;
const TEXT_CHARACTERS: usize = 300;

#[derive(Default)]
pub struct Summary {
    pub statements: Vec<Statement>,
    /// One for each statement, if they were asked for.
    pub trees: Option<Vec<Tree>>,
    /// The costliest few operators of each statement.
    costliest: Vec<CostlyOperator>,
    evidence: BTreeMap<Problem, Vec<String>>,
    suggestions: Vec<IndexSuggestion>,
}

pub struct Statement {
    pub cost: f64,
    pub described: Value,
}

struct CostlyOperator {
    cost: f64,
    described: Value,
}

struct IndexSuggestion {
    index: MissingIndex,
    /// The number of its statement, counted from 1.
    statement: usize,
    /// The percentage of that statement's cost which the index would save.
    impact: f64,
}

/// A statement as the reply shows it. Here and below, `compact` leaves out the empty fields.
#[derive(Default, Serialize)]
struct StatementReply<'a> {
    statement: usize,
    #[serde(rename = "type")]
    statement_type: Option<&'a str>,
    text: Option<Value>,
    estimated_cost: Option<Value>,
    estimated_rows: Option<Value>,
    elapsed_ms: Option<Value>,
    cpu_ms: Option<Value>,
    waits: Vec<String>,
    not_parallel: Option<&'a str>,
    tree: Vec<String>,
}

#[derive(Serialize)]
struct OperatorReply<'a> {
    operator: &'a str,
    statement: usize,
    node: i64,
    cost: Value,
    percent: Value,
    object: Option<String>,
    seek: Option<String>,
    predicate: Option<String>,
    estimated_rows: Value,
    actual_rows: Option<Value>,
    elapsed_ms: Option<Value>,
}

#[derive(Serialize)]
struct WarningReply<'a> {
    #[serde(rename = "type")]
    problem: Problem,
    evidence: &'a [String],
    /// How many lines of evidence were left out.
    more: Option<usize>,
    why: &'static str,
    #[serde(rename = "try")]
    remedy: &'static str,
}

#[derive(Serialize)]
struct SuggestionReply<'a> {
    create: String,
    database: Option<&'a str>,
    statement: usize,
    impact_percent: Value,
}

impl Summary {
    pub fn with_trees() -> Self {
        Self {
            trees: Some(Vec::new()),
            ..Self::default()
        }
    }

    /// Adds every statement in the text, which may hold several showplan documents.
    pub fn read(&mut self, xml: &str) -> Result<(), PlanError> {
        let known_statements = self.statements.len();
        each_element(xml, |element| {
            if is_statement(element) {
                self.add_statement(element);
            }
        })?;
        if self.statements.len() == known_statements {
            return Err(PlanError::NoStatements);
        }
        Ok(())
    }

    fn add_statement(&mut self, statement: Element) {
        let plans: Vec<_> = statement
            .walk(|inner| inner.name() == "QueryPlan" || is_statement(inner))
            .filter(|inner| inner.name() == "QueryPlan")
            .collect();
        if plans.is_empty() {
            // DECLARE, SET, PRINT and the like have no plan.
            let reply = StatementReply {
                statement: self.statements.len() + 1,
                statement_type: statement.attribute("StatementType"),
                text: text_of(statement, TEXT_CHARACTERS / 4),
                ..StatementReply::default()
            };
            self.statements.push(Statement {
                cost: 0.0,
                described: compact(json!(reply)),
            });
            if let Some(trees) = &mut self.trees {
                trees.push(Tree::of(statement, &[], 0.0, Vec::new()));
            }
        }
        for plan in plans {
            self.add_plan(statement, plan);
        }
    }

    fn add_plan(&mut self, statement: Element, plan: Element) {
        let number = self.statements.len() + 1;
        let operators = Operator::all_in(plan);
        let root_cost = operators
            .first()
            .and_then(|root| root.element.number("EstimatedTotalSubtreeCost"));
        let cost = statement
            .number("StatementSubTreeCost")
            .or(root_cost)
            .unwrap_or(0.0);

        let findings = findings::of_plan(statement, plan, &operators);
        for finding in &findings {
            let line = match finding.node {
                Some(node) => format!("Statement {number}, node {node}: {}", finding.evidence),
                None => format!("Statement {number}: {}", finding.evidence),
            };
            self.evidence.entry(finding.problem).or_default().push(line);
        }
        if let Some(trees) = &mut self.trees {
            trees.push(Tree::of(statement, &operators, cost, findings));
        }
        for group in plan.own("MissingIndexGroup") {
            for index in group.children() {
                self.suggestions.push(IndexSuggestion {
                    index: MissingIndex::of(index),
                    statement: number,
                    impact: group.number("Impact").unwrap_or(0.0),
                });
            }
        }
        let mut by_cost: Vec<&Operator> = operators.iter().collect();
        by_cost.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        for operator in by_cost.iter().take(TOP_OPERATORS) {
            self.costliest.push(CostlyOperator {
                cost: operator.cost,
                described: describe(operator, number, cost),
            });
        }

        let least_cost_shown = by_cost
            .get(TREE_LINES - 1)
            .map_or(0.0, |operator| operator.cost);
        let milliseconds = |name| Some(rounded(plan.child("QueryTimeStats")?.number(name)?, 0));
        let waits = plan.children_of("WaitStats").take(TOP_WAITS);
        let reply = StatementReply {
            statement: number,
            statement_type: statement.attribute("StatementType"),
            text: text_of(statement, TEXT_CHARACTERS),
            estimated_cost: Some(rounded(cost, 6)),
            estimated_rows: statement
                .number("StatementEstRows")
                .map(|rows| rounded(rows, 1)),
            elapsed_ms: milliseconds("ElapsedTime"),
            cpu_ms: milliseconds("CpuTime"),
            waits: waits.filter_map(wait_line).collect(),
            not_parallel: plan.attribute("NonParallelPlanReason"),
            tree: tree(&operators, least_cost_shown, cost),
        };
        self.statements.push(Statement {
            cost,
            described: compact(json!(reply)),
        });
    }

    pub fn cost(&self) -> f64 {
        self.statements.iter().map(|statement| statement.cost).sum()
    }

    /// The operators with the highest cost of their own, over all statements.
    pub fn top_operators(&self) -> Vec<&Value> {
        let mut all: Vec<_> = self.costliest.iter().collect();
        all.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        all.truncate(TOP_OPERATORS);
        all.into_iter()
            .map(|operator| &operator.described)
            .collect()
    }

    /// One warning for each kind of problem found, worst first.
    pub fn warnings(&self) -> impl Iterator<Item = Value> {
        self.evidence.iter().map(|(&problem, evidence)| {
            let advice = problem.advice();
            let (shown, left_out) = evidence.split_at(evidence.len().min(EVIDENCE_LINES));
            let reply = WarningReply {
                problem,
                evidence: shown,
                more: Some(left_out.len()).filter(|&count| count > 0),
                why: advice.why,
                remedy: advice.remedy,
            };
            compact(json!(reply))
        })
    }

    /// Each suggested index once, starting with the one that saves most.
    pub fn missing_indexes(&self) -> Vec<Value> {
        let saving = |suggestion: &IndexSuggestion| {
            self.statements[suggestion.statement - 1].cost * suggestion.impact
        };
        let mut suggestions: Vec<_> = self.suggestions.iter().collect();
        suggestions.sort_by(|a, b| saving(b).total_cmp(&saving(a)));

        let mut seen = HashSet::new();
        let mut replies = Vec::new();
        for suggestion in suggestions {
            let reply = SuggestionReply {
                create: suggestion.index.statement(),
                database: suggestion.index.table.database.as_deref(),
                statement: suggestion.statement,
                impact_percent: rounded(suggestion.impact, 1),
            };
            let is_new = seen.insert((reply.database, reply.create.clone()));
            if is_new {
                replies.push(json!(reply));
            }
        }
        replies
    }
}

fn is_statement(element: Element) -> bool {
    element.name().starts_with("Stmt")
}

fn text_of(statement: Element, characters: usize) -> Option<Value> {
    let text = statement.attribute("StatementText")?;
    Some(text_or_start(&one_line(text), characters))
}

fn wait_line(wait: Element) -> Option<String> {
    let wait_type = wait.attribute("WaitType")?;
    let milliseconds = wait.attribute("WaitTimeMs")?;
    Some(format!("{wait_type} {milliseconds} ms"))
}

fn describe(operator: &Operator, statement: usize, total_cost: f64) -> Value {
    let actual = operator.actual.as_ref();
    let milliseconds = actual.and_then(|actual| actual.milliseconds);
    let reply = OperatorReply {
        operator: &operator.name,
        statement,
        node: operator.id,
        cost: rounded(operator.cost, 6),
        percent: rounded(operator.percent_of(total_cost), 1),
        object: operator.object(),
        seek: operator.seek(),
        predicate: operator.predicate(),
        estimated_rows: rounded(operator.estimated_rows, 1),
        actual_rows: actual.map(|actual| rounded(actual.rows, 0)),
        elapsed_ms: milliseconds.map(|time| rounded(time, 0)),
    };
    compact(json!(reply))
}

/// A line for each operator that costs at least `least_cost`, and one that counts the rest.
fn tree(operators: &[Operator], least_cost: f64, total_cost: f64) -> Vec<String> {
    let mut lines: Vec<String> = operators
        .iter()
        .filter(|operator| operator.cost >= least_cost)
        .take(TREE_LINES)
        .map(|operator| tree_line(operator, total_cost))
        .collect();
    let left_out = operators.len() - lines.len();
    if left_out > 0 {
        lines.push(format!("… and {left_out} cheaper operators"));
    }
    lines
}

/// A line such as `#3 Index Seek dbo.Orders.IX_Date 42% est 10 actual 7`, indented by its depth.
fn tree_line(operator: &Operator, total_cost: f64) -> String {
    let indent = " ".repeat(operator.depth.min(MAX_INDENT));
    let mut line = format!("{indent}#{} {}", operator.id, operator.name);
    if let Some(object) = operator.object() {
        line += &format!(" {object}");
    }
    line += &format!(" {:.0}%", operator.percent_of(total_cost));
    line += &format!(" est {:.0}", operator.estimated_rows);
    if let Some(actual) = &operator.actual {
        line += &format!(" actual {}", actual.rows);
    }
    line
}
