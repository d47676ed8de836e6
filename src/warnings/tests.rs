//! Which queries each rule suspects. Whether a probe then confirms it is tested on an engine.

use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::catalog::{ForeignKey, KeyEnd, Kind, Object, Shape};
use crate::driver::Param;
use crate::tsql::ObjectName;

/// `*` marks the key, `+` an identity, `?` a column that may be NULL, `:` a type other than int, and `>` a foreign key.
const TABLES: [(&str, &str); 8] = [
    ("Customers", "*+Id, ?Country:varchar, ?Boss, Born:date"),
    (
        "Orders",
        "*+Id, ?Customer>Customers, Freight:money, Placed:datetime, Cents",
    ),
    ("Lines", "*OrderId>Orders, *Line, Product>Products, Qty"),
    ("Products", "*+Id, Price:money"),
    ("Profiles", "*Id, Bio:varchar"),
    ("Premium", "*Id>Customers, Tier"),
    ("Invoices", "Freight:money, Qty, Line, Land:varchar"),
    ("Totals", "OrderId, Qty"),
];
const VIEWS: [(&str, &str); 2] = [
    (
        "Invoices",
        "SELECT Freight, Qty, Line, Country AS Land FROM Orders o JOIN Lines ON OrderId = o.Id JOIN Customers c ON c.Id = Customer",
    ),
    (
        "Totals",
        "SELECT OrderId, SUM(Qty) / 2 AS Qty FROM Lines GROUP BY OrderId",
    ),
];

fn shape(name: &str) -> Option<Shape> {
    let id_of = |name: &str| {
        TABLES
            .iter()
            .position(|it| it.0 == name)
            .map(|it| it as i32)
    };
    let id = id_of(name)?;
    let view = VIEWS.iter().find(|it| it.0 == name);
    let mut shape = Shape {
        object: Object {
            id,
            schema: "dbo".to_owned(),
            name: name.to_owned(),
            kind: view.map_or(Kind::Table, |_| Kind::View),
            created: None,
            modified: None,
        },
        columns: Vec::new(),
        primary_key: Vec::new(),
        unique_keys: Vec::new(),
        indexed: vec![0],
        disguised: Vec::new(),
        foreign_keys: Vec::new(),
        definition: view.map(|it| Outline::of(&format!("CREATE VIEW v AS {}", it.1)).unwrap()),
    };
    for (position, field) in TABLES[id as usize].1.split(", ").enumerate() {
        let bare = field.trim_start_matches(['*', '+', '?']);
        let (bare, target) = bare.split_once('>').unwrap_or((bare, ""));
        let (column, base_type) = bare.split_once(':').unwrap_or((bare, "int"));
        let row = json!({
            "name": column, "base_type": base_type, "is_nullable": field.contains('?'), "is_identity": field.contains('+'),
        });
        shape.columns.push(serde_json::from_value(row).unwrap());
        if field.contains('*') {
            shape.primary_key.push(position);
        }
        let end = |table: &str, column: &str| KeyEnd {
            object_id: id_of(table).unwrap(),
            table: ObjectName::in_schema("dbo", table),
            columns: vec![column.to_owned()],
        };
        if !target.is_empty() {
            shape.foreign_keys.push(ForeignKey {
                name: String::new(),
                is_system_named: true,
                from: end(name, column),
                to: end(target, "Id"),
                on_delete: None,
                on_update: None,
                is_disabled: false,
                is_not_trusted: false,
                is_not_for_replication: false,
            });
        }
    }
    shape.unique_keys = vec![shape.primary_key.clone()];
    Some(shape)
}

fn suspected(sql: &str, outcome: Outcome) -> Vec<Suspect> {
    let ran = Ran {
        batches: vec![Arc::new(Outline::of(sql).unwrap())],
        params: vec![Param::text("p1", "2024-01-31")],
        outcomes: vec![outcome],
    };
    let ran = Ran {
        params: if sql.contains("@p1") {
            ran.params
        } else {
            Vec::new()
        },
        ..ran
    };
    let mut tables = Tables::default();
    loop {
        let found = suspects(&ran, &tables);
        let missed = tables.take_missed();
        if missed.is_empty() {
            assert!(
                may_apply(&ran) || found.is_empty(),
                "the screen misses {sql}"
            );
            return found;
        }
        for name in missed {
            let shape = shape(&name.name).map(Arc::new);
            tables.add(name, shape);
        }
    }
}

/// Each query in `suspect` gets only this kind, and none in `clear` gets any.
#[track_caller]
fn check(kind: &str, outcome: Outcome, suspect: &[&str], clear: &[&str]) {
    for (queries, expected) in [(suspect, vec![kind]), (clear, Vec::new())] {
        for sql in queries {
            let kinds: Vec<&str> = suspected(sql, outcome).iter().map(|it| it.kind).collect();
            assert_eq!(kinds, expected, "{sql}");
        }
    }
}

#[test]
fn no_such_value() {
    let suspect = [
        "SELECT Id FROM Customers WHERE Country = 'Germany'",
        "SELECT Qty FROM Invoices WHERE Land IN ('a', 'b')",
        "SELECT Id FROM Customers WHERE YEAR(Born) = 2090",
        "SELECT Id FROM Customers WHERE 'a' = LOWER(Country)",
        "SELECT COUNT(CASE WHEN Country LIKE 'x%' THEN 1 END) FROM Customers",
    ];
    let clear = [
        "SELECT Id FROM Customers WHERE Country = 5",
        "SELECT Id FROM Customers WHERE Country IS NULL",
        "SELECT Id FROM Products WHERE NOT EXISTS (SELECT 1 FROM Lines WHERE Qty = 0)",
        "SELECT 1 FROM Totals WHERE Qty = 1",
    ];
    check("no_such_value", Outcome::Empty, &suspect, &clear);
    check("", Outcome::Rows, &[], &suspect);
}

#[test]
fn unrelated_join() {
    let suspect = [
        "SELECT 1 FROM Orders o JOIN Customers c ON o.Id = c.Id",
        "SELECT 1 FROM Lines l, Customers c WHERE l.Product = c.Id",
        "SELECT 1 FROM Premium p JOIN Products ON Products.Id = p.Id",
    ];
    let clear = [
        "SELECT 1 FROM Orders o JOIN Customers c ON o.Customer = c.Id",
        "SELECT 1 FROM Orders o JOIN Premium p ON o.Customer = p.Id",
        "SELECT 1 FROM Profiles p JOIN Customers c ON p.Id = c.Id",
        "SELECT 1 FROM Customers a JOIN Customers b ON a.Boss = b.Id",
        "SELECT 1 FROM Lines a JOIN Lines b ON a.Product = b.Product",
    ];
    check("unrelated_join", Outcome::Rows, &suspect, &clear);
}

#[test]
fn repeated_rows() {
    let suspect = [
        "SELECT SUM(Freight), AVG(Freight) FROM Orders o JOIN Lines l ON l.OrderId = o.Id",
        "SELECT SUM(Freight) FROM Invoices",
        "SELECT SUM(Freight) FROM Orders, Products",
        "SELECT SUM(Price) FROM Products p JOIN Lines ON Product = p.Id AND Line = 1 JOIN Orders o ON o.Id = OrderId GROUP BY Customer",
        "WITH a AS (SELECT Freight f, Product FROM Orders JOIN Lines ON OrderId = Id) SELECT SUM(f) FROM a GROUP BY Product",
    ];
    let clear = [
        "SELECT SUM(Qty * Price) FROM Lines l JOIN Products p ON p.Id = Product JOIN Orders o ON o.Id = OrderId",
        "SELECT SUM(Qty) FROM Invoices",
        "SELECT SUM(Freight) FROM Invoices WHERE Line = 1",
        "SELECT SUM(Freight) FROM Invoices GROUP BY Line",
        "SELECT SUM(Price) FROM Products p JOIN Lines ON Product = p.Id AND Line = 1 JOIN Orders o ON o.Id = OrderId GROUP BY Placed",
        "SELECT SUM(DISTINCT Freight) FROM Invoices",
        "SELECT SUM(Freight) FROM Orders o JOIN Totals t ON t.OrderId = o.Id",
        "SELECT SUM(CASE WHEN Freight > 1 THEN 1 END) FROM Orders JOIN Lines ON OrderId = Id",
        "SELECT SUM(Freight) FROM Orders JOIN Lines ON OrderId = Id AND Line = (SELECT MIN(Line) FROM Lines)",
    ];
    check("repeated_rows", Outcome::Rows, &suspect, &clear);
}

#[test]
fn not_in_null() {
    let suspect = [
        "SELECT 1 FROM Customers WHERE Id NOT IN (SELECT Customer FROM Orders WHERE Freight > 1)",
        "SELECT 1 FROM Products WHERE Id NOT IN (1, NULL)",
    ];
    let clear = [
        "SELECT 1 FROM Customers WHERE Id NOT IN (SELECT Customer FROM Orders WHERE Customer IS NOT NULL)",
        "SELECT 1 FROM Products WHERE Id NOT IN (SELECT Product FROM Lines)",
        "SELECT 1 FROM Customers WHERE Id NOT IN (SELECT Customer FROM Orders JOIN Lines ON OrderId = Id)",
    ];
    check("not_in_null", Outcome::Rows, &suspect, &clear);
}

#[test]
fn nulls_left_out() {
    let suspect = [
        "SELECT 1 FROM Customers WHERE Country <> 'a'",
        "SELECT 1 FROM Customers WHERE Country NOT LIKE 'a%' AND Id > 1",
        "SELECT 1 FROM Customers WHERE Boss NOT IN (1, 2)",
    ];
    let clear = [
        "SELECT 1 FROM Customers WHERE Country <> 'a' OR Country IS NULL",
        "SELECT 1 FROM Customers WHERE Country != 'a' AND Country IS NOT NULL",
        "SELECT 1 FROM Customers WHERE ISNULL(Country, '') <> 'a'",
        "SELECT 1 FROM Customers WHERE Country <> ''",
        "SELECT 1 FROM Customers WHERE Id <> 1",
    ];
    check("nulls_left_out", Outcome::Rows, &suspect, &clear);
}

#[test]
fn time_of_day() {
    let suspect = [
        "SELECT 1 FROM Orders WHERE Placed = '20240131'",
        "SELECT 1 FROM Orders WHERE @p1 >= Placed",
        "SELECT 1 FROM Orders WHERE Placed BETWEEN '2024-01-01' AND '2024-01-31'",
    ];
    let clear = [
        "SELECT 1 FROM Orders WHERE Placed >= '2024-01-01' AND Placed < '2024-02-01'",
        "SELECT 1 FROM Orders WHERE Placed <= '2024-01-31T23:59:59'",
        "SELECT 1 FROM Orders WHERE CAST(Placed AS date) = '2024-01-31'",
        "SELECT 1 FROM Customers WHERE Born = '2024-01-31'",
    ];
    check("time_of_day", Outcome::Rows, &suspect, &clear);
}

#[test]
fn integer_math() {
    let suspect = [
        "SELECT AVG(Qty) FROM Lines",
        "SELECT SUM(Cents) / 100 FROM Orders",
        "SELECT CAST(COUNT(Boss) / COUNT(*) AS float) * 100 FROM Customers",
        "SELECT ROUND(r, 2) FROM (SELECT 100 * Qty / Line AS r FROM Lines) d",
    ];
    let clear = [
        "SELECT AVG(1.0 * Qty), AVG(CAST(Qty AS float)), SUM(Qty) / 100.0 FROM Lines",
        "SELECT AVG(Freight) / 2 FROM Orders",
        "SELECT Qty / 10 * 10, (Qty / 10) * 10, (Qty - 1) / 3 + 1, FLOOR(Qty / 2) FROM Lines",
        "SELECT Qty / 10, COUNT(*) FROM Lines GROUP BY Qty / 10",
        "SELECT Line FROM Lines WHERE Qty / 2 = 1",
        "SELECT Qty, 1 / 2 FROM Totals",
    ];
    check("integer_math", Outcome::Rows, &suspect, &clear);
}

#[test]
fn outer_join_undone() {
    let join = "SELECT 1 FROM Customers c LEFT JOIN Orders o ON o.Customer = c.Id";
    let suspect = ["WHERE Freight > 1", "WHERE c.Boss < o.Cents AND c.Id = 1"]
        .map(|it| format!("{join} {it}"));
    let clear = [
        "AND Freight > 1",
        "WHERE o.Id IS NULL",
        "WHERE Freight > 1 OR o.Id IS NULL",
        "WHERE c.Id > 1",
    ];
    let clear = clear.map(|it| format!("{join} {it}"));
    let [suspect, clear] =
        [&suspect[..], &clear].map(|all| Vec::from_iter(all.iter().map(String::as_str)));
    check("outer_join_undone", Outcome::Rows, &suspect, &clear);
}

#[test]
fn probes_are_bounded_and_pass_the_guard() {
    let sql = "SELECT SUM(Freight) FROM Orders o JOIN Lines l ON l.OrderId = o.Id AND Qty > 1.5 \
        WHERE Placed <= '2024-01-31' AND Customer <> 7 AND o.Id = 3";
    let (sql, _) = Probes::of(suspected(sql, Outcome::Zero)).request().unwrap();
    crate::guard::Read::check_own(&sql).unwrap();
    insta::assert_snapshot!(sql);
}
