//! Shortest paths over foreign keys, as join clauses.

use std::collections::{HashMap, VecDeque};

use super::schema_index::{Link, SchemaIndex};
use super::words::words;
use crate::tsql::quote_if_needed;

pub use super::inferred_links::{inferred, with_inferred};

/// How many routes are given: the best one, and its alternatives.
const MAX_ROUTES: usize = 4;
/// How many equally short paths to one table are kept for ranking.
const MAX_PATHS: usize = 4 * MAX_ROUTES;
const UNREACHED: usize = usize::MAX;

/// The links to join, in order. Each touches a table that is already joined.
pub type Route<'a> = Vec<&'a Link>;

/// The shortest ways to connect all of `tables`. The error is the first of them that cannot be
/// reached.
pub fn routes<'a>(
    index: &SchemaIndex,
    links: &'a [&'a Link],
    tables: &[usize],
) -> Result<Vec<Route<'a>>, usize> {
    let mut neighbours: Vec<Vec<&Link>> = vec![Vec::new(); index.objects.len()];
    for link in links {
        neighbours[link.from].push(link);
        if link.from != link.to {
            neighbours[link.to].push(link);
        }
    }
    let mut routes: Vec<Route> = vec![Vec::new()];
    for (position, &table) in tables.iter().enumerate().skip(1) {
        let is_repeated = tables[..position].contains(&table);
        let mut extended = Vec::new();
        for route in &routes {
            let paths = if is_repeated {
                self_joins(&neighbours[table])
            } else {
                shortest_paths(&neighbours, &joined_tables(tables[0], route), table)
            };
            for path in paths {
                extended.push([route.clone(), path].concat());
            }
        }
        routes = extended;
        let shortest = routes.iter().map(Vec::len).min().ok_or(table)?;
        routes.retain(|route| route.len() == shortest);
        routes.sort_by_key(|route| (doubt(route), shared_parents(route)));
        routes.truncate(MAX_ROUTES);
    }
    Ok(routes)
}

fn joined_tables(first: usize, route: &Route) -> Vec<usize> {
    let ends = route.iter().flat_map(|link| [link.from, link.to]);
    ends.chain([first]).collect()
}

/// A path for each of these links that leads from a table to itself.
fn self_joins<'a>(links: &[&'a Link]) -> Vec<Route<'a>> {
    let loops = links.iter().filter(|link| link.from == link.to);
    loops.map(|link| vec![*link]).collect()
}

/// An inferred link counts for more than a learned one.
fn doubt(route: &Route) -> usize {
    let ranks = route.iter().map(|link| link.basis.rank());
    ranks.map(|(kind, _)| usize::from(kind)).sum()
}

/// How often the route climbs to a shared parent and comes down again, which pairs rows that are
/// not related.
fn shared_parents(route: &Route) -> usize {
    route
        .windows(2)
        .filter(|pair| pair[0].to == pair[1].to)
        .count()
}

fn other_end(link: &Link, table: usize) -> usize {
    if link.from == table {
        link.to
    } else {
        link.from
    }
}

/// Each table's distance from the nearest of `sources`, by a search that stops at `target`.
fn distances(neighbours: &[Vec<&Link>], sources: &[usize], target: usize) -> Vec<usize> {
    let mut distances = vec![UNREACHED; neighbours.len()];
    for &source in sources {
        distances[source] = 0;
    }
    let mut queue: VecDeque<usize> = sources.iter().copied().collect();
    while let Some(table) = queue.pop_front() {
        if table == target {
            break;
        }
        for link in &neighbours[table] {
            let next = other_end(link, table);
            if distances[next] == UNREACHED {
                distances[next] = distances[table] + 1;
                queue.push_back(next);
            }
        }
    }
    distances
}

/// The shortest paths from any of `sources` to `target`.
fn shortest_paths<'a>(
    neighbours: &[Vec<&'a Link>],
    sources: &[usize],
    target: usize,
) -> Vec<Route<'a>> {
    let distances = distances(neighbours, sources, target);
    if distances[target] == UNREACHED {
        return Vec::new();
    }
    // The paths grow backwards from the target. Each is kept with the table that it has reached.
    let mut paths = vec![(target, Vec::new())];
    for distance in (0..distances[target]).rev() {
        let mut longer = Vec::new();
        for (table, mut path) in paths {
            let room = MAX_PATHS - longer.len();
            let mut steps = neighbours[table]
                .iter()
                .filter(|link| distances[other_end(link, table)] == distance)
                .take(room)
                .peekable();
            while let Some(link) = steps.next() {
                // The last step takes the path itself, so that a long chain is never copied.
                let mut extended = if steps.peek().is_some() {
                    path.clone()
                } else {
                    std::mem::take(&mut path)
                };
                extended.push(*link);
                longer.push((other_end(link, table), extended));
            }
        }
        paths = longer;
    }
    paths
        .into_iter()
        .map(|(_, path)| path.into_iter().rev().collect())
        .collect()
}

/// The route as `FROM … JOIN … ON …`, ready to follow a select list.
pub fn clause(index: &SchemaIndex, first: usize, route: &Route) -> String {
    let object = |table: usize| &index.objects[table].object;
    let column_name =
        |table: usize, column: usize| quote_if_needed(index.objects[table].columns[column].name());

    let mut maker = AliasMaker::default();
    let mut aliases = HashMap::from([(first, maker.alias_for(&object(first).name))]);
    let mut clause = format!("FROM {} {}", object(first).full_name(), aliases[&first]);
    for link in route {
        let joins_parent = aliases.contains_key(&link.from);
        let known = if joins_parent { link.from } else { link.to };
        let new = other_end(link, known);
        let known_alias = &aliases[&known];
        let alias = maker.alias_for(&object(new).name);

        let mut conditions = Vec::new();
        for &(from, to) in &link.columns {
            let known_column = column_name(known, if joins_parent { from } else { to });
            let new_column = column_name(new, if joins_parent { to } else { from });
            conditions.push(format!(
                "{alias}.{new_column} = {known_alias}.{known_column}"
            ));
        }
        let table = object(new).full_name();
        clause += &format!(" JOIN {table} {alias} ON {}", conditions.join(" AND "));
        aliases.entry(new).or_insert(alias);
    }
    clause
}

/// Makes aliases from tables' initials, and numbers those that repeat or are reserved words.
#[derive(Default)]
struct AliasMaker {
    uses: HashMap<String, usize>,
}

impl AliasMaker {
    fn alias_for(&mut self, table: &str) -> String {
        let mut initials: String = words(table)
            .iter()
            .filter_map(|word| word.chars().next())
            .filter(char::is_ascii_alphabetic)
            .take(3)
            .collect();
        if initials.is_empty() {
            initials.push('t');
        }
        let count = self.uses.entry(initials.clone()).or_default();
        *count += 1;
        if *count == 1 && quote_if_needed(&initials) == initials {
            initials
        } else {
            format!("{initials}{count}")
        }
    }
}
#[cfg(test)]
mod tests {
    use super::*;

    fn joins(index: &SchemaIndex, links: &[Link], tables: &[&str]) -> Vec<String> {
        let tables: Vec<usize> = tables
            .iter()
            .map(|name| {
                index
                    .objects
                    .iter()
                    .position(|it| it.object.name == *name)
                    .unwrap()
            })
            .collect();
        let links: Vec<&Link> = links.iter().collect();
        routes(index, &links, &tables)
            .unwrap_or_default()
            .iter()
            .map(|route| clause(index, tables[0], route).replace("dbo.", ""))
            .collect()
    }

    fn check(tables: &[&str]) -> Vec<String> {
        let index = SchemaIndex::sketch(&[
            "Customers: *id",
            "Orders: *id, customer>Customers, sold_by>Staff, packed_by>Staff",
            "Order Notes: *order>Orders, *line",
            "Replies: order>Order Notes, line",
            "Staff: *id, boss>Staff",
            "Island: *id",
        ]);
        joins(&index, &index.links, tables)
    }

    #[test]
    fn names_are_quoted_and_composite_keys_whole() {
        let expected = "FROM Customers c JOIN Orders o ON o.customer = c.id JOIN [Order Notes] \
            on1 ON on1.[order] = o.id JOIN Replies r ON r.[order] = on1.[order] AND r.line = \
            on1.line";
        assert_eq!(check(&["Customers", "Replies"]), [expected]);
        assert_eq!(check(&["Customers", "Replies", "Orders"]), [expected]);
    }

    #[test]
    fn ties_give_alternatives_and_a_table_joins_itself() {
        assert_eq!(
            check(&["Orders", "Staff"]),
            [
                "FROM Orders o JOIN Staff s ON s.id = o.sold_by",
                "FROM Orders o JOIN Staff s ON s.id = o.packed_by"
            ]
        );
        assert_eq!(
            check(&["Staff", "Staff"]),
            ["FROM Staff s JOIN Staff s2 ON s2.id = s.boss"]
        );
        assert!(check(&["Orders", "Island"]).is_empty());
    }

    #[test]
    fn a_backup_copy_has_links_only_when_it_is_asked_about() {
        let index = SchemaIndex::sketch(&[
            "CUSMST: *CUST_ID",
            "CUSMST_BAK_2019: *CUST_ID",
            "ORDHDR: *ORD_NO, CUST_ID",
            "tmp_ORDHDR: *ORD_NO, CUST_ID",
        ]);
        let ends = |asked: &[usize]| {
            let name = |table: usize| index.objects[table].object.name.as_str();
            let links = inferred(&index, asked).into_iter();
            links
                .map(|link| (name(link.from), name(link.to)))
                .collect::<Vec<_>>()
        };
        assert_eq!(ends(&[]), [("ORDHDR", "CUSMST")]);
        assert!(ends(&[1]).contains(&("ORDHDR", "CUSMST_BAK_2019")));
        assert!(ends(&[3]).contains(&("tmp_ORDHDR", "CUSMST")));
    }

    #[test]
    fn undeclared_keys_are_inferred_by_name() {
        let index = SchemaIndex::sketch(&[
            "categories: id, name",
            "products: id, category_id, name",
            "Lines: *LineNo, ProductID",
        ]);
        let expected = "FROM Lines l JOIN products p ON p.id = l.ProductID JOIN categories c ON \
            c.id = p.category_id";
        assert_eq!(
            joins(&index, &inferred(&index, &[]), &["Lines", "categories"]),
            [expected]
        );
    }
}
