use proptest::prelude::*;

use super::scale::{Lettering, MOST_TICKS, Scale};
use super::*;
use crate::driver::{Column, ResultSet, Value};
use crate::view::table::seconds_of;

/// From lines of cells between commas, of which the first has the names.
fn set(lines: &str) -> ResultSet {
    let mut lines = lines.split('|').map(|line| line.split(','));
    let value = |text: &str| match (text.parse(), text.parse()) {
        _ if text == "NULL" => Value::Null,
        (Ok(whole), _) => Value::Integer(whole),
        (_, Ok(number)) => Value::Float(number),
        _ => Value::Text(text.to_owned()),
    };
    ResultSet {
        columns: lines.next().unwrap().map(Column::named).collect(),
        rows: lines.map(|cells| cells.map(value).collect()).collect(),
        truncated: false,
    }
}

fn chosen(lines: &str, wish: Wish) -> String {
    let set = set(lines);
    let set = with_dates(&set, &wish.names());
    match choose(&Table::of(&set, &[]), &wish) {
        Ok(picture) => format!("{:?} {}", picture.kind(), picture.captions().join("; ")),
        Err(error) => error.message,
    }
}

fn wish(kind: Kind) -> Wish {
    Wish {
        kind: Some(kind),
        ..Wish::default()
    }
}

#[test]
fn the_columns_suggest_a_picture_or_leave_a_grid() {
    for (lines, expected) in [
        ("orders,revenue|3,9.5", "Number "),
        ("OrderID,total|3,9.5", "Table "),
        ("city,n|a,1|b,2", "Bar n by city"),
        ("CityID,city,n|1,a,1|2,b,2", "Bar n by city"),
        ("month,n|2024-01,1|2024-02,2", "Line n by month"),
        ("OrderYear,n|2023,1|2024,2", "Line n by OrderYear"),
        ("year,month,n|2023,1,5|2023,2,6|2024,1,7", "Line n by month"),
        (
            "day,city,n|2024-01-01,a,1|2024-01-01,b,2|2024-01-02,a,3",
            "Line n by day and city",
        ),
        ("city,won,lost|a,4,5|b,6,7", "Bar won, lost by city"),
        (
            "city,orders,revenue|a,4,5000|b,6,7000",
            "Bar orders by city; revenue by city",
        ),
        ("city,days,paid|a,4,5|b,6,7", "Bar days, paid by city"),
        ("week,year,n|52,2023,5|1,2024,7", "Line n by week and year"),
        (
            "rep,SalesLastYear|a,2000|b,2100",
            "Bar SalesLastYear by rep",
        ),
        ("name,hired,boss|a,2020-01-01,2|b,2021-01-01,5", "Table "),
        ("city,kind,n|a,p,1|a,q,1|a,r,1|a,s,1|a,t,1|b,p,1", "Table "),
        ("city,n|a,1|a,2", "Table "),
        ("id,name|1,a|2,b", "Table "),
        ("a,b,c,n|a,b,c,1|d,e,f,2", "Table "),
        ("n|1|2", "Table "),
    ] {
        assert_eq!(chosen(lines, Wish::default()), expected, "{lines}");
    }
}

#[test]
fn a_wish_that_cannot_be_met_says_why() {
    let of = |name: &str| Wish {
        y: vec![name.to_owned()],
        ..Wish::default()
    };
    for (lines, wish, expected) in [
        ("city,n|a,1|a,2", wish(Kind::Bar), "Several rows have a as"),
        ("city,n|a,1|b,2", wish(Kind::Number), "takes one row"),
        ("city,name|a,b", wish(Kind::Line), "the chart's `y`"),
        ("city,name,n|a,b,1", of("NAME"), "name holds something else"),
        (
            "x,a,b|p,1,1|q,1,-1",
            wish(Kind::Area),
            "both above and below",
        ),
        (
            "x,k,n|a,p,1|a,q,1|a,r,1|a,s,1|a,t,1|b,p,1",
            wish(Kind::Bar),
            ", stacked",
        ),
        ("city,n|a,1", of("m"), "no column of the result"),
        (
            "x,y|NULL,1|2,NULL",
            wish(Kind::Scatter),
            "Every row has a NULL",
        ),
    ] {
        let found = chosen(lines, wish);
        assert!(found.contains(expected), "{lines}: {found}");
    }
}

#[test]
fn gains_and_losses_are_stacked_apart_and_a_null_breaks_a_line() {
    let set = set("year,a,b,c|2022,1,-2,3|2023,NULL,-1,1|2024,2,-1,1");
    let table = Table::of(&set, &[]);
    let Ok(Picture::Charts(areas)) = choose(&table, &wish(Kind::Area)) else {
        panic!();
    };
    let extents: Vec<_> = areas[0].slots[0]
        .points
        .iter()
        .flat_map(|it| it.extent)
        .collect();
    assert_eq!(extents, [(0.0, 1.0), (0.0, -2.0), (1.0, 4.0)]);
    let lines = draw(&table, &choose(&table, &wish(Kind::Line)).unwrap()).0;
    assert!(
        lines.contains(r#"class="line" d="M0 40M100 20""#),
        "{lines}"
    );
    assert!(lines.contains("2023\nc: 1\nb: -1\na: NULL"));
}

#[test]
fn numbers_that_stand_for_time_are_drawn_in_its_order() {
    for (lines, expected) in [
        ("Month,Year,n|1,2025,7|12,2024,6", "2024-12 2025-01"),
        ("year,quarter,n|2025,1,7|2024,4,6", "2024-Q4 2025-Q1"),
        ("YearMonth,n|202501,7|202412,6", "2024-12 2025-01"),
        ("DateKey,n|20250101,7|20241231,6", "2024-12-31 2025-01-01"),
    ] {
        let set = set(lines);
        let set = with_dates(&set, &[]);
        let Ok(Picture::Charts(charts)) = choose(&Table::of(&set, &[]), &Wish::default()) else {
            panic!("{lines}");
        };
        let headings: Vec<&str> = charts[0]
            .slots
            .iter()
            .map(|it| it.heading.as_str())
            .collect();
        assert!(charts[0].axis == Holds::Times);
        assert_eq!(headings.join(" "), expected);
    }
}

fn labels(scale: Scale) -> String {
    let labels = scale
        .ticks
        .iter()
        .map(|it| format!("{} {}", it.label, it.below));
    let labels: Vec<String> = labels.map(|it| it.trim().to_owned()).collect();
    labels.join("|")
}

#[test]
fn ticks_fall_on_round_numbers_and_dates() {
    let amounts = |low, high| labels(Scale::of_numbers(low, high, Lettering::Amounts));
    assert_eq!(amounts(0.0, 97_000.0), "0|20k|40k|60k|80k|100k");
    assert_eq!(amounts(-0.3, 0.45), "-0.4|-0.2|0|0.2|0.4|0.6");
    assert_eq!(
        amounts(1e6, 1_000_004.0),
        "1,000,000|1,000,001|1,000,002|1,000,003|1,000,004"
    );
    assert_eq!(
        labels(Scale::of_numbers(2023.0, 2024.0, Lettering::Whole)),
        "2023|2024"
    );
    let times = |low: &str, high: &str, gap| {
        let [low, high] = [low, high].map(|it| seconds_of(&Value::Text(it.to_owned())).unwrap());
        labels(Scale::of_times(low, high, gap))
    };
    assert_eq!(
        times("2023-11", "2024-02", 2.6e6),
        "Nov 2023|Dec 2023|Jan 2024|Feb 2024"
    );
    assert_eq!(
        times("1996-07", "2003-02", 2.4e6),
        "1997|1998|1999|2000|2001|2002|2003"
    );
    assert_eq!(
        times("2024-03-01", "2024-03-20", 86_400.0),
        "4 Mar 2024|11 Mar 2024|18 Mar 2024"
    );
    assert_eq!(
        times("2024-03-01T23:50", "2024-03-02T00:35", 900.0),
        "00:00 2 Mar|00:15 2 Mar|00:30 2 Mar"
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_numbers_are_drawn_inside_their_axes(
        numbers in prop::collection::vec(prop_oneof![any::<f64>(), (-3..3).prop_map(f64::from)], 2..8),
        kind in prop::sample::select(vec![Kind::Bar, Kind::Line, Kind::Area, Kind::Scatter]),
    ) {
        let lines: String = numbers.chunks_exact(2).map(|it| format!("|{:?},{:?}", it[0], it[1])).collect();
        let set = set(&format!("x,y{lines}"));
        let table = Table::of(&set, &[]);
        if let Ok(Picture::Charts(charts)) = choose(&table, &wish(kind)) {
            let (low, high) = charts[0].range();
            let scale = Scale::of_numbers(low, high, Lettering::Amounts);
            prop_assert!((2..=MOST_TICKS + 1).contains(&scale.ticks.len()));
            prop_assert!([low, high].iter().all(|it| (0.0..=100.0).contains(&scale.percent(*it))));
            let drawn = draw(&table, &Picture::Charts(charts)).0;
            prop_assert!(!drawn.contains("NaN") && !drawn.contains("inf"), "{drawn}");
        }
    }

    #[test]
    fn any_times_have_a_few_ticks(start in -62_135_596_800.0..2.5e11f64, digits in -2.0..11.5f64) {
        let end = (start + 10f64.powf(digits)).min(253_402_300_799.0);
        prop_assert!(Scale::of_times(start, end, 0.0).ticks.len() <= MOST_TICKS + 1);
    }
}
