use super::*;
use crate::text::same_name;
use crate::tsql::{Name, Outline};

const TABLES: [(&str, &[&str]); 4] = [
    ("c", &["id", "name", "mail"]),
    ("o", &["id", "customer", "total"]),
    ("v", &["who", "sum"]),
    ("listed", &["x"]),
];

struct Shop(Vec<Option<Outline>>);

impl Shop {
    fn new() -> Self {
        let view = |text| Outline::of(text).ok();
        Self(vec![
            None,
            None,
            view(
                "CREATE VIEW v AS SELECT name AS who, total + 1 sum FROM c JOIN o ON customer = c.id",
            ),
            view("CREATE VIEW listed (x) AS WITH a AS (SELECT who FROM v) SELECT * FROM a"),
        ])
    }
}

impl Catalog for Shop {
    fn find(&self, name: &Name, _: Within) -> Option<Described<'_>> {
        let id = TABLES.iter().position(|it| same_name(it.0, name.last()))?;
        Some(Described {
            id,
            columns: TABLES[id].1.to_vec(),
            is_open: false,
            definition: self.0[id].as_ref(),
        })
    }
}

fn analysed(sql: &str) -> Analysis {
    Analysis::of(&[&Outline::of(sql).unwrap()], &Shop::new())
}

fn shown(analysis: &Analysis, value: ValueId) -> String {
    if let Some(origin) = analysis.origin(value) {
        let (table, columns) = TABLES[origin.table];
        return format!("{table}.{}", columns[origin.column]);
    }
    let name = match &analysis.values[value] {
        Value::Constant(_) => return "#".to_owned(),
        Value::Column { from, .. } => return shown(analysis, from.unwrap()),
        Value::Call(call) => &call.name,
        Value::Test(test) => test.operator.sql(test.is_negated),
        Value::Arithmetic(_, operators) => operators,
        Value::Cast(_, sql_type) => sql_type,
        Value::Choice { .. } => "or",
        Value::Subquery { .. } => "query",
        Value::Unknown(_) => "maybe",
    };
    let inputs = analysis.inputs(value).into_iter();
    let inputs: Vec<String> = inputs.map(|it| shown(analysis, it)).collect();
    format!("{name}({})", inputs.join(" "))
}

fn uses(sql: &str) -> String {
    let analysis = analysed(sql);
    assert!(!analysis.is_cut_short, "{sql}");
    let own = analysis.uses.iter();
    let own = own.filter(|it| it.place.is_own() && !it.place.is_in_subquery);
    let described = own.map(|it| {
        let how = match it.how {
            How::Shown => "show",
            How::Filter(_) => "filter",
            How::Grouped => "group",
            How::Matched => "match",
            How::Ordered { picks_rows: true } => "pick",
            How::Ordered { .. } => "order",
            How::Passed => "pass",
            How::Unsure => "unsure",
        };
        format!("{how} {}", shown(&analysis, it.value))
    });
    described.collect::<Vec<_>>().join(", ")
}

#[test]
fn each_name_is_followed_to_its_column_and_its_use() {
    for (sql, expected) in [
        (
            "SELECT NAME FROM c WHERE 1 < id",
            "filter >(c.id #), show c.name",
        ),
        (
            "SELECT TOP 1 mail AS name, name n FROM c ORDER BY name, 2, id",
            "pick c.mail, pick c.name, pick c.id, show c.mail, show c.name",
        ),
        (
            "WITH a (k) AS (SELECT mail FROM c) SELECT d.z FROM (SELECT * FROM a) d (z) GROUP BY ROLLUP (z)",
            "group c.mail, show c.mail",
        ),
        (
            "SELECT 1 FROM c WHERE EXISTS (SELECT * FROM o WHERE id = total AND name IS NULL)",
            "filter query(=(o.id o.total) IS NULL(c.name)), show #",
        ),
        (
            "SELECT (SELECT d.x FROM o, (SELECT id AS x) d) FROM c",
            "show query(c.id)",
        ),
        (
            "SELECT (SELECT d.x FROM o CROSS APPLY (SELECT id AS x) d) FROM c",
            "show query(o.id)",
        ),
        ("SELECT x FROM listed", "show c.name"),
        ("SELECT sum FROM v", "show +(o.total #)"),
        (
            "SELECT mail FROM c UNION SELECT NULL ORDER BY mail",
            "match or(c.mail #), order or(c.mail #), show or(c.mail #)",
        ),
        (
            "SELECT (SELECT mail FROM sys.objects) FROM c",
            "show query(maybe(c.mail))",
        ),
        (
            "SELECT c.name FROM c LEFT JOIN o JOIN c b ON b.id = customer ON c.id = o.id",
            "filter =(c.id o.customer), filter =(c.id o.id), show c.name",
        ),
        (
            "SELECT DATEDIFF(year, id, 1), CONVERT(varchar(3), name), c.mail.value('.', 'int') FROM c",
            "show DATEDIFF(# c.id #), show varchar(c.name), show .VALUE(c.mail # #)",
        ),
        (
            "SELECT mail m INTO #t FROM c INSERT #t (m) VALUES ('a') SELECT m FROM #t",
            "show or(c.mail #)",
        ),
        (
            "DECLARE @m int = (SELECT mail FROM c) SELECT @m = name FROM c",
            "pass c.mail, pass c.name",
        ),
        (
            "SELECT p.[1] FROM o PIVOT (SUM(total) FOR customer IN ([1])) p",
            "pass o.customer, group o.id, show SUM(o.total)",
        ),
        (
            "WITH r AS (SELECT 0 a UNION ALL SELECT mail FROM c, r WHERE a > 0) SELECT 1",
            "filter >(# #), filter >(or(# c.mail) #), show #",
        ),
        ("SELECT name FROM c COMPUTE MAX(name)", "unsure c.name"),
    ] {
        assert_eq!(uses(sql), expected, "{sql}");
    }
}

#[test]
fn a_write_is_told_from_a_read() {
    for (sql, expected) in [
        (
            "UPDATE c SET name = mail WHERE id = 1",
            "Read c.mail, Write c.name, Read c.id",
        ),
        ("UPDATE x SET x.total += 1 FROM o x, c", "Write o.total"),
        (
            "INSERT c (name) SELECT total FROM o",
            "Read o.total, Write c.name",
        ),
        (
            "MERGE c t USING o ON t.id = 1 WHEN MATCHED THEN UPDATE SET name = total;",
            "Read c.id, Read o.total, Write c.name",
        ),
    ] {
        let analysis = analysed(sql);
        let references = analysis.references.iter();
        let found = references.map(|it| format!("{:?} {}", it.access, shown(&analysis, it.value)));
        assert_eq!(found.collect::<Vec<_>>().join(", "), expected, "{sql}");
    }
}

#[test]
fn a_text_that_multiplies_its_columns_is_cut_short() {
    let mut sql = "SELECT * FROM c".to_owned();
    for _ in 0..20 {
        sql = format!("SELECT *, *, *, * FROM ({sql}) d");
    }
    assert!(analysed(&sql).is_cut_short);
}

#[test]
fn the_deepest_text_fits_a_threads_stack() {
    let nested = |opening: &str, closing: &str, depth| {
        format!(
            "SELECT {}id{} FROM c",
            opening.repeat(depth),
            closing.repeat(depth)
        )
    };
    let work = move || {
        for depth in [20, 47, 250] {
            analysed(&nested(
                "(SELECT 1 WHERE 1 = 1 OR 1 = 1 AND 1 = 1 + 2 * ",
                ")",
                depth,
            ));
            analysed(&nested("ABS(1 + 2 * -", ")", depth));
            analysed(&nested("CASE WHEN 1 = 1 THEN ", " END", depth));
        }
        assert!(uses(&nested("ABS(", ")", 250)).starts_with("unsure c.id"));
    };
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    thread.spawn(work).unwrap().join().unwrap();
}
