//! Places boxes of one width in columns, so that most links run from a column to the next, and few cross.

use std::collections::{BTreeMap, BTreeSet};

use rust_sugiyama::configure::{Config, RankingType};

const ACROSS: f64 = 90.0;
const DOWN: f64 = 24.0;
/// Groups that have no link to one another stand side by side, up to at least this width.
const LEAST_WIDTH: f64 = 1_200.0;
/// The time that the library takes grows fast with links. Those past this many are drawn, but move no box.
const MOST_PLACED: usize = 300;
/// It tries harder to uncross at most this many.
const MOST_UNTANGLED: usize = 80;

pub struct Layout {
    /// The top left corner of each box.
    pub places: Vec<(f64, f64)>,
    pub size: (f64, f64),
}

/// Boxes that are linked, with their corners from the group's own.
struct Group {
    places: Vec<(usize, f64, f64)>,
    width: f64,
    height: f64,
}

/// Each link is a pair of positions in `heights`, of which the first is to stand further left.
pub fn layout(width: f64, heights: &[f64], links: &[(usize, usize)]) -> Layout {
    // The library lays ranks out downwards, so it is given each box on its side.
    let boxes: Vec<_> = (0..)
        .zip(heights)
        .map(|(id, &it)| (id, (it, width)))
        .collect();
    let mut seen = BTreeSet::new();
    let mut edges = Vec::new();
    for &(left, right) in links {
        if left != right && seen.insert((left.min(right), left.max(right))) {
            edges.push((left as u32, right as u32));
        }
    }
    edges.truncate(MOST_PLACED);
    let config = Config {
        vertex_spacing: DOWN,
        dummy_size: 0.0,
        ranking_type: RankingType::Original,
        transpose: edges.len() <= MOST_UNTANGLED,
        ..Config::default()
    };
    let laid_out = rust_sugiyama::from_vertices_and_edges(&boxes, &edges, &config);
    let groups = laid_out
        .into_iter()
        .map(|(centres, ..)| Group::of(centres, width, heights));
    let mut groups: Vec<Group> = groups.collect();
    groups.sort_by_key(|group| (std::cmp::Reverse(group.places.len()), group.places[0].0));
    on_shelves(&groups, heights.len())
}

impl Group {
    /// The library's centres may let boxes of unlike heights overlap, so each is moved below the one before it.
    fn of(mut centres: Vec<(usize, (f64, f64))>, width: f64, heights: &[f64]) -> Self {
        centres.sort_by(|(a, (y, _)), (b, (other, _))| y.total_cmp(other).then(a.cmp(b)));
        let mut columns = BTreeMap::<i64, Vec<(usize, f64)>>::new();
        for (id, (middle, rank)) in centres {
            let top = middle - heights[id] / 2.0;
            columns.entry(rank as i64).or_default().push((id, top));
        }
        let highest = columns
            .values()
            .flatten()
            .map(|it| it.1)
            .fold(f64::MAX, f64::min);
        let mut group = Self {
            places: Vec::new(),
            width: columns.len() as f64 * (width + ACROSS) - ACROSS,
            height: 0.0,
        };
        for (number, column) in columns.into_values().enumerate() {
            let mut free = 0.0;
            for (id, top) in column {
                let y = (top - highest).max(free).round();
                group.places.push((id, number as f64 * (width + ACROSS), y));
                group.height = group.height.max(y + heights[id]);
                free = y + heights[id] + DOWN;
            }
        }
        group
    }
}

fn on_shelves(groups: &[Group], boxes: usize) -> Layout {
    let widest = groups.iter().map(|it| it.width).fold(LEAST_WIDTH, f64::max);
    let mut places = vec![(0.0, 0.0); boxes];
    let (mut width, mut height) = (0.0, 0.0);
    let (mut left, mut top) = (0.0, 0.0);
    for group in groups {
        if left + group.width > widest {
            (left, top) = (0.0, height + 2.0 * DOWN);
        }
        for &(id, x, y) in &group.places {
            places[id] = (left + x, top + y);
        }
        width = f64::max(width, left + group.width);
        height = f64::max(height, top + group.height);
        left += group.width + ACROSS;
    }
    Layout {
        places,
        size: (width, height),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_boxes_overlap_whatever_links_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..150 {
            let count = random.usize(1..25);
            let heights: Vec<f64> = (0..count).map(|_| f64::from(random.u16(30..400))).collect();
            let links = (0..random.usize(0..2 * count))
                .map(|_| (random.usize(..count), random.usize(..count)));
            let links: Vec<_> = links.collect();
            let Layout { places, size } = layout(200.0, &heights, &links);
            for (one, &(x, y)) in places.iter().enumerate() {
                assert!(x >= 0.0 && y >= 0.0 && x + 200.0 <= size.0 && y + heights[one] <= size.1);
                for (other, &(other_x, other_y)) in places[..one].iter().enumerate() {
                    let is_apart = (x - other_x).abs() >= 200.0
                        || y >= other_y + heights[other]
                        || other_y >= y + heights[one];
                    assert!(is_apart, "{links:?}");
                }
            }
        }
    }
}
