//! One number that stands for a set of rows: the sum of a hash of each one's key. The server works it out, so a
//! preview keeps as little of a million rows as of one, and the order of the rows does not matter.

use crate::catalog::Column;

/// An expression for the hash of a key. Each value comes with the column whose type it has.
pub fn of(key: &[(String, &Column)]) -> String {
    let hash = match key {
        [(value, column)] => hash_of_value(value, column),
        _ => {
            let part = |(value, column): &(String, &Column)| {
                format!("CAST({} AS nvarchar(20))", hash_of_value(value, column))
            };
            let parts: Vec<String> = key.iter().map(part).collect();
            hash_of_bytes(&parts.join(" + N' ' + "))
        }
    };
    format!("CAST({hash} AS decimal(20, 0))")
}

/// The aggregate of such hashes.
pub fn sum(hash: &str) -> String {
    format!("ISNULL(SUM({hash}), 0)")
}

/// The sum as it is kept and compared.
pub fn as_text(sum: &str) -> String {
    format!("CAST({sum} AS varchar(50))")
}

/// A plain cast to text would round some types, or follow the login's language.
fn hash_of_value(value: &str, column: &Column) -> String {
    let exact = match column.sql_type.base() {
        "binary" | "varbinary" => return hash_of_bytes(value),
        "real" | "float" => format!("CONVERT(nvarchar(30), CAST({value} AS float), 2)"),
        "datetime" | "smalldatetime" => format!("CAST({value} AS datetime2(3))"),
        "money" | "smallmoney" => format!("CAST({value} AS decimal(19, 4))"),
        _ => value.to_owned(),
    };
    hash_of_bytes(&format!("CAST({exact} AS nvarchar(4000))"))
}

fn hash_of_bytes(value: &str) -> String {
    format!("CAST(CAST(HASHBYTES('SHA2_256', {value}) AS binary(8)) AS bigint)")
}
