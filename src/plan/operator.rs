//! One step of a plan, with its own cost and what it reads.

use super::names::{plain, readable, table_name};
use super::xml::Element;

pub struct Operator<'a> {
    pub element: Element<'a>,
    pub id: i64,
    pub depth: usize,
    pub name: String,
    /// Its own cost, without that of the operators below it.
    pub cost: f64,
    /// The estimate for all its executions together.
    pub estimated_rows: f64,
    pub estimated_executions: f64,
    pub actual: Option<Actual>,
}

/// What happened when the operator ran. Only an actual plan has it.
#[derive(Clone, Copy, Default)]
pub struct Actual {
    pub rows: f64,
    pub rows_read: Option<f64>,
    pub executions: f64,
    /// The time that its slowest thread took.
    pub milliseconds: Option<f64>,
}

impl<'a> Operator<'a> {
    /// Every operator of a `QueryPlan`, each before those that feed it.
    pub fn all_in(plan: Element<'a>) -> Vec<Self> {
        let mut operators = Vec::new();
        let mut pending: Vec<_> = plan.own("RelOp").map(|root| (root, 0)).collect();
        while let Some((element, depth)) = pending.pop() {
            let inputs: Vec<_> = element.own("RelOp").collect();
            operators.push(Self::new(element, depth, &inputs));
            for input in inputs.into_iter().rev() {
                pending.push((input, depth + 1));
            }
        }
        operators
    }

    fn new(element: Element<'a>, depth: usize, inputs: &[Element]) -> Self {
        let number = |name| element.number(name).unwrap_or(0.0);
        let executions = 1.0 + number("EstimateRebinds") + number("EstimateRewinds");
        let cost_of_inputs: f64 = inputs
            .iter()
            .map(|input| input.number("EstimatedTotalSubtreeCost").unwrap_or(0.0))
            .sum();
        Self {
            element,
            id: element.number("NodeId").unwrap_or(-1.0) as i64,
            depth,
            name: name_of(element),
            cost: (number("EstimatedTotalSubtreeCost") - cost_of_inputs).max(0.0),
            estimated_rows: number("EstimateRows") * executions,
            estimated_executions: executions,
            actual: Actual::of(element),
        }
    }

    pub fn percent_of(&self, total_cost: f64) -> f64 {
        if total_cost > 0.0 {
            (100.0 * self.cost / total_cost).min(100.0)
        } else {
            0.0
        }
    }

    pub fn physical(&self) -> &'a str {
        self.element.attribute("PhysicalOp").unwrap_or_default()
    }

    /// The table that it works on, with the index if there is one: `dbo.Orders.IX_Orders_Date`.
    pub fn object(&self) -> Option<String> {
        let object = self.element.own("Object").next()?;
        let table = table_name(object);
        if table.is_empty() {
            return None;
        }
        match object.attribute("Index") {
            Some(index) => Some(format!("{table}.{}", plain(index))),
            None => Some(table),
        }
    }

    /// What it tests on each row that it has read.
    pub fn predicate(&self) -> Option<String> {
        let test = ["Predicate", "ProbeResidual", "Residual"]
            .into_iter()
            .find_map(|name| self.element.own(name).next())?;
        Some(readable(
            test.child("ScalarOperator")?.attribute("ScalarString")?,
        ))
    }

    /// The ranges of the index that it goes straight to. A list after `IN` gives one for each value.
    pub fn seek(&self) -> Option<String> {
        let seeks = ["SeekPredicateNew", "SeekPredicate"]
            .into_iter()
            .flat_map(|name| self.element.own(name));
        let ranges: Vec<Vec<String>> = seeks.map(comparisons).filter(|it| !it.is_empty()).collect();
        let in_words = |range: &Vec<String>| {
            if range.len() > 1 && ranges.len() > 1 {
                format!("({})", range.join(" AND "))
            } else {
                range.join(" AND ")
            }
        };
        let text = ranges.iter().map(in_words).collect::<Vec<_>>().join(" OR ");
        (!text.is_empty()).then(|| readable(&text))
    }

    pub fn logical(&self) -> &'a str {
        self.element.attribute("LogicalOp").unwrap_or_default()
    }

    /// The operators that feed it, the outer one first.
    pub fn inputs(&self) -> Vec<Self> {
        let input = |element: Element<'a>| Self::new(element, self.depth + 1, &[]);
        self.element.own("RelOp").map(input).collect()
    }

    /// A counter of an actual plan, for each thread that has it.
    pub fn counters(&self, name: &'static str) -> impl Iterator<Item = f64> + use<'a> {
        let threads = self.element.children_of("RunTimeInformation");
        threads.filter_map(move |thread| thread.number(name))
    }

    /// How many rows it read before its predicate, as counted or else as estimated.
    pub fn rows_read(&self) -> Option<f64> {
        if let Some(counted) = self.actual.as_ref().and_then(|actual| actual.rows_read) {
            return Some(counted);
        }
        if self.executions() <= 0.0 {
            return None;
        }
        let each_time = match self.element.number("EstimatedRowsRead") {
            Some(rows) => rows,
            // A scan with a row goal is expected to stop early.
            None if self.physical().ends_with("Scan") && !self.has_row_goal() => {
                self.element.number("TableCardinality")?
            }
            None => return None,
        };
        Some(each_time * self.estimated_executions)
    }

    pub fn has_row_goal(&self) -> bool {
        self.element
            .attribute("EstimateRowsWithoutRowGoal")
            .is_some()
    }

    /// The rows that it returned, or the estimate if the plan did not run.
    pub fn rows(&self) -> f64 {
        self.actual
            .as_ref()
            .map_or(self.estimated_rows, |actual| actual.rows)
    }

    pub fn executions(&self) -> f64 {
        self.actual
            .as_ref()
            .map_or(self.estimated_executions, |actual| actual.executions)
    }

    /// The columns that it hands on.
    pub fn output(&self) -> Vec<&'a str> {
        self.element
            .children_of("OutputList")
            .filter_map(|column| column.attribute("Column"))
            .collect()
    }
}

impl Actual {
    fn of(operator: Element) -> Option<Self> {
        let threads = operator.child("RunTimeInformation")?;
        let counters = |name| {
            threads
                .children()
                .filter_map(move |thread| thread.number(name))
        };
        Some(Self {
            rows: counters("ActualRows").sum(),
            rows_read: counters("ActualRowsRead").reduce(|sum, rows| sum + rows),
            executions: counters("ActualExecutions").sum(),
            milliseconds: counters("ActualElapsedms").reduce(f64::max),
        })
    }
}

fn comparisons(seek: Element) -> Vec<String> {
    let is_range = |inner: Element| matches!(inner.name(), "Prefix" | "StartRange" | "EndRange");
    let mut comparisons = Vec::new();
    for range in seek.walk(is_range).filter(|&inner| is_range(inner)) {
        let sign = comparison_sign(range.attribute("ScanType").unwrap_or("EQ"));
        let columns = range.children_of("RangeColumns");
        let values = range.children_of("RangeExpressions");
        for (column, value) in columns.zip(values) {
            let column = column.attribute("Column").unwrap_or("?");
            let value = value.attribute("ScalarString").unwrap_or("?");
            comparisons.push(format!("{column} {sign} {value}"));
        }
    }
    comparisons
}

fn comparison_sign(scan_type: &str) -> &str {
    match scan_type {
        "EQ" => "=",
        "GE" => ">=",
        "GT" => ">",
        "LE" => "<=",
        "LT" => "<",
        "NE" => "<>",
        other => other,
    }
}

/// The operator's name as SQL Server Management Studio shows it.
fn name_of(operator: Element) -> String {
    let physical = operator.attribute("PhysicalOp").unwrap_or("Unknown");
    let is_lookup = operator
        .child("IndexScan")
        .is_some_and(|scan| scan.flag("Lookup"));
    if is_lookup && physical.starts_with("Clustered Index") {
        return "Key Lookup".to_owned();
    }
    match operator.attribute("LogicalOp") {
        Some(logical) if !physical.ends_with(logical) => format!("{physical} ({logical})"),
        _ => physical.to_owned(),
    }
}
