//! The chains of links that a read follows from its table.

use std::collections::{BTreeSet, HashMap};

use super::links::Link;
use crate::catalog::{KeyEnd, Object};
use crate::error::{Code, Error, Result};
use crate::text::{did_you_mean, same_name};
use crate::tsql::name_parts;

/// Each is a subquery in the request.
pub const MOST_PATHS: usize = 100;
pub const MOST_STEPS: usize = 8;

pub enum Wanted<'a> {
    /// Children and parents, up to this many links away.
    Depth(usize),
    /// Chains of table names, such as `Orders.OrderLines`.
    Include(&'a [String]),
}

#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub link: &'a Link,
    pub is_to_parent: bool,
}

pub type Path<'a> = Vec<Step<'a>>;

/// The steps that lead away from each table, by its id.
struct Steps<'a>(HashMap<i32, Vec<Step<'a>>>);

impl Wanted<'_> {
    pub const MOST_STEPS: usize = MOST_STEPS;
}

impl<'a> Step<'a> {
    pub fn start(&self) -> &'a KeyEnd {
        if self.is_to_parent {
            &self.link.from
        } else {
            &self.link.to
        }
    }

    pub fn end(&self) -> &'a KeyEnd {
        if self.is_to_parent {
            &self.link.to
        } else {
            &self.link.from
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        std::ptr::eq(self.link, other.link) && self.is_to_parent == other.is_to_parent
    }

    fn goes_back_on(&self, previous: &Self) -> bool {
        std::ptr::eq(self.link, previous.link) && self.is_to_parent != previous.is_to_parent
    }
}

/// Shorter ones come first. Where there are more than `MOST_PATHS`, some of the rest are among them.
pub fn paths<'a>(root: &Object, links: &'a [Link], wanted: &Wanted) -> Result<Vec<Path<'a>>> {
    let steps = Steps::of(links);
    let mut paths = Vec::new();
    match wanted {
        Wanted::Depth(depth) => {
            let mut level = vec![Path::new()];
            for _ in 0..*depth {
                if paths.len() > MOST_PATHS {
                    break;
                }
                level = steps.extended(root, &level, is_natural);
                paths.extend(level.iter().cloned());
            }
        }
        Wanted::Include(chains) => {
            for chain in *chains {
                for path in steps.along(root, chain)? {
                    if !paths.iter().any(|known| is_same(known, &path)) {
                        paths.push(path);
                    }
                }
                if paths.len() > MOST_PATHS {
                    break;
                }
            }
            paths.sort_by_key(Vec::len);
        }
    }
    Ok(paths)
}

/// A parent's other children are not related to the rows that led to it.
fn is_natural(path: &Path, next: &Step) -> bool {
    match path.last() {
        None => true,
        Some(last) if last.is_to_parent => next.is_to_parent,
        Some(last) => !next.goes_back_on(last),
    }
}

fn is_same(left: &Path, right: &Path) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(a, b)| a.is_same(b))
}

impl<'a> Steps<'a> {
    fn of(links: &'a [Link]) -> Self {
        let mut steps: HashMap<i32, Vec<Step>> = HashMap::new();
        for link in links {
            for is_to_parent in [true, false] {
                let step = Step { link, is_to_parent };
                steps.entry(step.start().object_id).or_default().push(step);
            }
        }
        Self(steps)
    }

    fn after(&self, root: &Object, path: &Path) -> &[Step<'a>] {
        let table = path.last().map_or(root.id, |step| step.end().object_id);
        self.0.get(&table).map_or(&[], Vec::as_slice)
    }

    fn extended(
        &self,
        root: &Object,
        paths: &[Path<'a>],
        is_taken: impl Fn(&Path, &Step) -> bool,
    ) -> Vec<Path<'a>> {
        let mut longer = Vec::new();
        for path in paths.iter().take(MOST_PATHS + 1) {
            for step in self
                .after(root, path)
                .iter()
                .filter(|step| is_taken(path, step))
            {
                longer.push([&path[..], &[*step]].concat());
            }
        }
        longer
    }

    /// The paths that a chain of names stands for, with each of their beginnings. A name may have its schema before it.
    fn along(&self, root: &Object, chain: &str) -> Result<Vec<Path<'a>>> {
        let unquoted = |part: &str| part.trim().trim_matches(['[', ']']).to_owned();
        let parts = name_parts(chain).unwrap_or_else(|| chain.split('.').map(unquoted).collect());
        let (mut all, mut level) = (Vec::new(), vec![Path::new()]);
        let mut rest = &parts[..];
        while let [name, later @ ..] = rest {
            let mut next = self.extended(root, &level, |_, step| {
                same_name(&step.end().table.name, name)
            });
            rest = later;
            if let (true, [table, later @ ..]) = (next.is_empty(), later) {
                let is_meant = |end: &KeyEnd| {
                    same_name(&end.table.name, table)
                        && end
                            .table
                            .schema
                            .as_ref()
                            .is_some_and(|it| same_name(it, name))
                };
                next = self.extended(root, &level, |_, step| is_meant(step.end()));
                rest = if next.is_empty() { rest } else { later };
            }
            // A chain may start with the table itself.
            let names_root = same_name(name, &root.name) || same_name(name, &root.schema);
            match next.first() {
                None if all.is_empty() && names_root && !rest.is_empty() => continue,
                None => return Err(self.not_linked(root, &level, name)),
                Some(path) if path.len() > MOST_STEPS => {
                    let message = format!("A path in `include` takes at most {MOST_STEPS} tables.");
                    return Err(Error::invalid(
                        message,
                        "Start from a table that is nearer.",
                    ));
                }
                Some(_) => level = next,
            }
            all.extend(level.iter().cloned());
        }
        Ok(all)
    }

    fn not_linked(&self, root: &Object, level: &[Path], name: &str) -> Error {
        let path = &level[0];
        let from = path
            .last()
            .map_or_else(|| root.full_name(), |step| step.end().table.clone());
        let steps = self.after(root, path).iter();
        let linked: BTreeSet<&str> = steps.map(|step| step.end().table.name.as_str()).collect();
        let mut hint = did_you_mean(name, linked.iter().copied());
        if !linked.is_empty() {
            hint += &format!("It is linked with {}. ", Vec::from_iter(linked).join(", "));
        }
        Error::new(
            Code::NotFound,
            format!("No link leads from {from} to {name}."),
            hint + "`links` adds one that is not declared.",
        )
    }
}
