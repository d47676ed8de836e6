//! Puts a text together on the server, where a migration has a variable for a name.
//!
//! Each value must be exactly one name. It then goes in through `QUOTENAME`, so that whatever the check misses is
//! still only a name.

use crate::guard::Hole;
use crate::halt::Halt;
use crate::tsql::text_expression;

pub const VARIABLES: &str = "DECLARE @mcp_text nvarchar(max), @mcp_name nvarchar(max); ";
const EXACTLY: &str = "COLLATE Latin1_General_BIN2";

/// Statements that leave the text in `@mcp_text`, with a name in place of each hole's marker.
pub fn assembled(text: &str, holes: &[Hole]) -> String {
    let mut places = Vec::new();
    for hole in holes {
        let marker = hole.marker();
        let found = text.match_indices(&marker);
        places.extend(found.map(|(start, _)| (start..start + marker.len(), hole)));
    }
    places.sort_by_key(|(place, _)| place.start);

    let mut sql = "SET @mcp_text = ".to_owned();
    let mut done = 0;
    for (place, hole) in places {
        sql += &text_expression(&text[done..place.start]);
        sql += &format!(
            "; {} SET @mcp_text = @mcp_text + QUOTENAME(@mcp_name) + ",
            checked_name(hole)
        );
        done = place.end;
    }
    sql + &text_expression(&text[done..]) + ";"
}

/// Statements that leave the hole's name in `@mcp_name`, without brackets, or fail.
fn checked_name(hole: &Hole) -> String {
    let variable = &hole.variable;
    let name = format!("@mcp_name {EXACTLY}");
    let mut sql = format!("SET @mcp_name = {variable};");
    let is_one = if hole.is_in_brackets {
        format!("CHARINDEX(N']', {name}) = 0")
    } else {
        sql += &format!(
            " IF LEFT(@mcp_name, 1) = N'[' AND LEN(@mcp_name) > 2 \
             SET @mcp_name = REPLACE(SUBSTRING({name}, 2, LEN(@mcp_name) - 2), N']]', N']');"
        );
        let value = format!("CAST({variable} AS nvarchar(max)) {EXACTLY}");
        format!(
            "({value} = QUOTENAME(@mcp_name) \
             OR ({value} NOT LIKE N'%[^0-9A-Z_a-z\u{c0}-\u{d7a3}]%' AND {value} NOT LIKE N'[0-9]%'))"
        )
    };
    let stop = Halt::NotOneName.statement(&format!("{variable} does not hold exactly one name."));
    // The guard has not judged the text for a temporary table, nor for a name of ours.
    sql + &format!(
        " IF CASE WHEN {is_one} AND LEN(@mcp_name) BETWEEN 1 AND 128 AND LEFT(@mcp_name, 1) <> N'#' \
         AND LEFT(@mcp_name, 4) <> N'mcp_' THEN 1 ELSE 0 END = 0 {stop}"
    )
}
