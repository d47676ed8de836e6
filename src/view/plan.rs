//! An execution plan as a tree. Rows flow from right to left, as in SQL Server Management Studio.

use std::collections::{BTreeMap, HashMap};

use maud::{Markup, html};

use super::canvas::{canvas, style_at};
use super::numbers::{grouped, short};
use crate::plan::{Finding, Node, Summary, Tree};
use crate::text::abbreviate;

/// In pixels, as `page.css` has them.
const WIDTH: f64 = 184.0;
const HEIGHT: f64 = 82.0;
const COLUMN: f64 = WIDTH + 60.0;
const ROW: f64 = HEIGHT + 14.0;
const STATEMENT_BYTES: usize = 4_000;
const DETAIL_BYTES: usize = 500;
/// An operator with this share of the cost stands out.
const COSTLY_PERCENT: f64 = 25.0;
/// So does an estimate that is wrong by this many times.
const FAR_OFF: f64 = 10.0;

/// The summary must have its trees.
pub fn plan(summary: &Summary) -> Markup {
    let trees = summary.trees.as_deref().unwrap_or_default();
    let missing = summary.missing_indexes();
    html! {
        @for (number, (tree, statement)) in (1..).zip(trees.iter().zip(&summary.statements)) {
            section {
                h2 {
                    "Statement " (number)
                    @if !tree.nodes.is_empty() { small { (facts(tree, statement.cost, summary.cost(), &statement.described)) } }
                }
                @if !tree.text.is_empty() { pre.sql tabindex="0" { (abbreviate(&tree.text, STATEMENT_BYTES)) } }
                @if tree.nodes.is_empty() {
                    p.quiet { "This statement has no plan." }
                } @else {
                    (drawing(tree, number))
                    (warnings(&tree.findings))
                }
            }
        }
        @if !missing.is_empty() {
            section {
                h2 { "Missing indexes" }
                @for index in &missing {
                    p { "The server expects this to save " (index["impact_percent"]) "% of statement " (index["statement"]) "." }
                    pre { (index["create"].as_str().unwrap_or_default()) }
                }
            }
        }
    }
}

fn facts(tree: &Tree, cost: f64, whole_cost: f64, described: &serde_json::Value) -> String {
    let has_run = tree.nodes.iter().any(|node| node.actual.is_some());
    let kind = if has_run { "Actual" } else { "Estimated" };
    let mut facts = format!("{kind} plan · estimated cost {}", short(cost));
    if cost < whole_cost {
        facts += &format!(", {:.0}% of the batch", 100.0 * cost / whole_cost);
    }
    if let Some(elapsed) = described["elapsed_ms"].as_f64() {
        facts += &format!(" · took {} ms", short(elapsed));
    }
    facts
}

/// Each operator's first input is level with it, and each later one starts a new row.
fn drawing(tree: &Tree, statement: usize) -> Markup {
    let mut places: Vec<(f64, f64)> = Vec::new();
    let mut edges = Vec::new();
    // The height of each operator on the way from the root to the latest one.
    let mut path: Vec<f64> = Vec::new();
    let mut y = 0.0;
    for node in &tree.nodes {
        if node.depth < path.len() {
            y += ROW;
        }
        path.truncate(node.depth);
        let x = node.depth as f64 * COLUMN;
        edges.extend(path.last().map(|&parent_y| edge(node, x, y, parent_y)));
        path.push(y);
        places.push((x, y));
    }
    let mut found: HashMap<i64, Vec<&Finding>> = HashMap::new();
    for finding in &tree.findings {
        if let Some(node) = finding.node {
            found.entry(node).or_default().push(finding);
        }
    }
    let boxes = html! {
        @for (node, &(x, y)) in tree.nodes.iter().zip(&places) {
            (operator(node, found.get(&node.id).map_or(&[], Vec::as_slice), x, y))
        }
    };
    let width = places.iter().map(|(x, _)| x + WIDTH).fold(0.0, f64::max);
    let label = format!("The plan of statement {statement}");
    let lines = html! { @for edge in &edges { (edge) } };
    canvas(&label, (width, y + HEIGHT), &lines, &boxes)
}

/// Its width grows with the number of digits in its rows.
fn edge(node: &Node, x: f64, y: f64, parent_y: f64) -> Markup {
    let thickness = (1.0 + 2.0 * node.rows().max(1.0).log10()).min(18.0);
    let (end, middle) = (x - COLUMN + WIDTH, y + HEIGHT / 2.0);
    let path = if y == parent_y {
        format!("M{x} {middle}H{end}")
    } else {
        format!("M{x} {middle}H{}V{}", end - WIDTH / 2.0, parent_y + HEIGHT)
    };
    html! {
        path.flow d=(path) stroke-width=(format!("{thickness:.1}")) data-tip=(rows_in_words(node)) {}
        text.count x=(x - 5.0) y=(format!("{:.0}", middle - thickness / 2.0 - 4.0)) { (count(node.rows())) }
    }
}

/// In at most seven characters.
fn count(rows: f64) -> String {
    match rows {
        1e6..1e7 => format!("{:.1}M", rows / 1e6),
        _ => short(rows.round()),
    }
}

fn rows_in_words(node: &Node) -> String {
    let estimate = format!(
        "Estimated rows: {}",
        grouped(&format!("{:.1}", node.estimated_rows))
    );
    match node.actual {
        Some(actual) => format!(
            "Actual rows: {}\n{estimate}",
            grouped(&actual.rows.to_string())
        ),
        None => estimate,
    }
}

fn operator(node: &Node, findings: &[&Finding], x: f64, y: f64) -> Markup {
    let (estimated, actual) = (node.estimated_rows.max(1.0), node.rows().max(1.0));
    let is_far_off =
        node.executions > 0.0 && (estimated / actual).max(actual / estimated) >= FAR_OFF;
    // An operator with no table has room for its logical operation on the second line.
    let (name, below) = match (&node.object, node.name.split_once(" (")) {
        (None, Some((physical, logical))) => (physical, logical.trim_end_matches(')')),
        (object, _) => (node.name.as_str(), object.as_deref().unwrap_or_default()),
    };
    let rows = count(node.rows());
    let noun = if rows == "1" { "row" } else { "rows" };
    html! {
        div.operator.costly[node.percent >= COSTLY_PERCENT].warned[!findings.is_empty()]
            tabindex="0" style=(style_at(x, y)) data-tip=(details(node, findings)) data-node=(node.id) {
            strong { @if !findings.is_empty() { span.sign role="img" aria-label="Warning" { "!" } } (name) }
            span.quiet { (below) }
            span.far-off[is_far_off] {
                @if node.actual.is_some() { (rows) " " (noun) ", est. " (count(node.estimated_rows)) }
                @else { "est. " (rows) " " (noun) }
            }
            span.cost { span { i style=(format!("width:{:.1}%", node.percent)) {} } (format!("{:.0}%", node.percent)) }
        }
    }
}

fn details(node: &Node, findings: &[&Finding]) -> String {
    let mut lines = vec![format!("{} (node {})", node.name, node.id)];
    lines.extend(node.object.clone());
    lines.push(format!("Estimated cost: {:.1}%", node.percent));
    lines.push(rows_in_words(node));
    let actual = node.actual.unwrap_or_default();
    let counted = if node.actual.is_some() {
        "Executions"
    } else {
        "Estimated executions"
    };
    let whole = |number: f64| grouped(&format!("{number:.0}"));
    for (name, text) in [
        (counted, Some(whole(node.executions))),
        ("Rows read", actual.rows_read.map(whole)),
        ("Milliseconds", actual.milliseconds.map(whole)),
        ("Seek", node.seek.clone()),
        ("Predicate", node.predicate.clone()),
        (
            "Output",
            Some(node.output.clone()).filter(|it| !it.is_empty()),
        ),
    ] {
        lines.extend(text.map(|text| format!("{name}: {}", abbreviate(&text, DETAIL_BYTES))));
    }
    for finding in findings {
        lines.push(format!("Warning: {}", finding.problem.advice().why));
    }
    lines.join("\n")
}

/// One for each kind of problem, worst first.
fn warnings(findings: &[Finding]) -> Markup {
    let mut by_problem = BTreeMap::<_, Vec<&Finding>>::new();
    for finding in findings {
        by_problem.entry(finding.problem).or_default().push(finding);
    }
    html! {
        @for (problem, findings) in by_problem {
            article.finding.warning {
                p { strong { (problem.advice().why) } " " (problem.advice().remedy) }
                ul {
                    @for finding in findings {
                        li {
                            @if let Some(node) = finding.node { button type="button" data-goes-to=(node) { "Node " (node) } " " }
                            (abbreviate(&finding.evidence, DETAIL_BYTES))
                        }
                    }
                }
            }
        }
    }
}
