//! The fixes of one reply, applied in any order to a model of a table's indexes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::indexes::tests::{key, options_of, table_with, used};
use super::indexes::{UNINDEXED_KEYS, UNUSED};
use super::report::without_repeated_fixes;
use super::testing::findings_of;
use super::{duplicate_indexes, missing_indexes};

const COLUMNS: [&str; 5] = ["a", "b", "c", "d", "e"];

/// Each index's keys and included columns, by its name.
type Model = BTreeMap<String, (Vec<String>, Vec<String>)>;

fn apply(model: &mut Model, fix: &str) {
    for statement in fix.split_terminator(';').map(str::trim) {
        let name = statement.split(' ').nth(2).unwrap().to_owned();
        let list = |after: &str| -> Vec<String> {
            let inside = statement
                .split_once(after)
                .map(|(_, rest)| rest.split(')').next().unwrap());
            inside
                .into_iter()
                .flat_map(|it| it.split(", "))
                .map(str::to_owned)
                .collect()
        };
        if statement.starts_with("DROP") {
            assert!(model.remove(&name).is_some(), "{statement}");
        } else {
            let replaced = model.insert(name, (list("dbo.T ("), list("INCLUDE (")));
            assert_eq!(
                replaced.is_some(),
                statement.contains("DROP_EXISTING"),
                "{statement}"
            );
        }
    }
}

fn serves(model: &Model, keys: &[String], included: &[String]) -> bool {
    model.values().any(|(own_keys, own_included)| {
        let holds = |column| own_keys.contains(column) || own_included.contains(column);
        own_keys.starts_with(keys) && included.iter().all(holds)
    })
}

#[test]
fn every_seek_and_foreign_key_is_still_served() {
    let mut applied = 0;
    for seed in 0..2_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut model, mut lines, mut usage, mut seeks) = (Model::new(), vec![], vec![], vec![]);
        for id in 1..=random.usize(1..7) {
            let mut columns = COLUMNS.map(str::to_owned).to_vec();
            // Few different first keys make for many overlaps.
            random.shuffle(&mut columns[1..]);
            columns.swap(0, random.usize(..2));
            let mut included = columns.split_off(random.usize(1..3));
            included.truncate(random.usize(..3));
            let unique = if random.u8(..6) == 0 { " unique" } else { "" };
            let marked: String = included.iter().map(|it| format!(" +{it}")).collect();
            lines.push(format!("I{id}{unique}: {}{marked}", columns.join(" ")));
            let reads = random.u32(..2);
            usage.push(used(id, reads, 30));
            if reads > 0 || !unique.is_empty() {
                seeks.push((columns.clone(), included.clone()));
            }
            model.insert(format!("I{id}"), (columns, included));
        }
        let key_columns = [0, 1].map(|_| COLUMNS[random.usize(..3)]);
        seeks.extend(key_columns.map(|column| (vec![column.to_owned()], Vec::new())));
        let keys: Value = (1..)
            .zip(key_columns)
            .map(|(id, column)| key(id, column))
            .collect();
        let missing =
            json!([{"object_id": 1, "equality": "[c]", "uses": 1, "cost": 1, "impact": 1}]);

        let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
        let [objects, indexes, index_columns] = table_with(&lines);
        let checks = [
            (
                missing_indexes::CHECK,
                json!([objects, indexes, index_columns, missing]),
            ),
            (
                duplicate_indexes::CHECK,
                json!([objects, indexes, index_columns, options_of(lines.len())]),
            ),
            (
                UNUSED,
                json!([objects, indexes, index_columns, usage, keys]),
            ),
            (
                UNINDEXED_KEYS,
                json!([objects, indexes, index_columns, keys, []]),
            ),
        ];
        let mut findings: Vec<_> = checks
            .into_iter()
            .flat_map(|(check, sets)| findings_of(check, sets).0)
            .collect();
        without_repeated_fixes(&mut findings);
        let mut fixes: Vec<String> = findings
            .into_iter()
            .filter_map(|finding| finding.fix)
            .collect();
        random.shuffle(&mut fixes);

        let served: Vec<_> = seeks
            .iter()
            .filter(|(keys, included)| serves(&model, keys, included))
            .collect();
        for fix in &fixes {
            apply(&mut model, fix);
            applied += 1;
            for (keys, included) in &served {
                assert!(serves(&model, keys, included), "{lines:?} {fixes:#?}");
            }
        }
        assert!(
            seeks
                .iter()
                .all(|(keys, included)| serves(&model, keys, included)),
            "{lines:?} {fixes:#?}"
        );
    }
    assert!(applied > 4_000);
}
