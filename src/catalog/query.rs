//! One of our queries on the system views: its text, what it needs, and the type of its rows.

use std::marker::PhantomData;

use super::row::Row;
use super::scope::Scope;
use crate::driver::Server;

/// The text of `src/FOLDER/sql/NAME.sql`.
macro_rules! sql_file {
    ($folder:ident, $name:literal) => {
        include_str!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/src/",
            stringify!($folder),
            "/sql/",
            $name,
            ".sql"
        ))
    };
}

/// The query in that file. With `in_scope`, the file has `{in_scope}` after each id that must be in
/// the scope.
macro_rules! query {
    ($folder:ident, $name:literal) => {
        $crate::catalog::Query::new($name, |_, _| {
            $crate::catalog::sql_file!($folder, $name).to_owned()
        })
    };
    ($folder:ident, $name:literal, in_scope) => {
        $crate::catalog::Query::new($name, |_, scope| {
            format!(
                $crate::catalog::sql_file!($folder, $name),
                in_scope = scope.condition()
            )
        })
    };
}

pub(crate) use {query, sql_file};

/// A line of SQL that starts with one of these marks is sent only from that major version on.
const VERSION_MARKS: [(&str, u32); 5] = [
    ("/* 2014 */", 12),
    ("/* 2016 */", 13),
    ("/* 2017 */", 14),
    ("/* 2019 */", 15),
    ("/* 2022 */", 16),
];

/// Gives the reason why a server cannot be sent a query, if there is one.
pub type Obstacle = fn(&Server) -> Option<&'static str>;

/// A query that gives one result set, with rows of the type `T`.
pub struct Query<T> {
    pub sql: Sql,
    row: PhantomData<fn() -> T>,
}

/// A query without its row type, so that several can be listed together.
#[derive(Clone, Copy)]
pub struct Sql {
    /// It tells the query's answer from the others in a request.
    pub name: &'static str,
    template: fn(&Server, Scope) -> String,
    pub obstacle: Obstacle,
    /// Whether it may read a great deal on a large or busy server.
    pub is_costly: bool,
    /// Whether it reads a table that exists only while change data capture is on.
    pub needs_change_capture: bool,
}

impl<T: Row> Query<T> {
    pub const fn new(name: &'static str, template: fn(&Server, Scope) -> String) -> Self {
        Self::of(Sql {
            name,
            template,
            obstacle: |_| None,
            is_costly: false,
            needs_change_capture: false,
        })
    }

    /// The same query as another's, with its rows read in another way.
    pub(super) const fn of(sql: Sql) -> Self {
        Self {
            sql,
            row: PhantomData,
        }
    }

    /// Where there is an obstacle, the query is not sent, and has no rows.
    pub const fn unless(mut self, obstacle: Obstacle) -> Self {
        self.sql.obstacle = obstacle;
        self
    }

    pub const fn costly(mut self) -> Self {
        self.sql.is_costly = true;
        self
    }

    pub const fn needing_change_capture(mut self) -> Self {
        self.sql.needs_change_capture = true;
        self
    }
}

impl Sql {
    /// The text for this server. Comments are left out, since pysqlbridge does not answer a
    /// statement that starts with one.
    pub(super) fn text(&self, server: &Server, scope: Scope) -> String {
        let is_sent = |line: &&str| {
            let line = line.trim_start();
            match VERSION_MARKS
                .iter()
                .find(|(mark, _)| line.starts_with(mark))
            {
                Some(&(_, major)) => server.is_at_least(major, 0),
                None => !line.starts_with("--"),
            }
        };
        let whole = (self.template)(server, scope);
        whole.split_inclusive('\n').filter(is_sent).collect()
    }
}

pub fn before_2014(server: &Server) -> Option<&'static str> {
    (!server.is_at_least(12, 0)).then_some("It needs SQL Server 2014.")
}

pub fn before_2016(server: &Server) -> Option<&'static str> {
    (!server.is_at_least(13, 0)).then_some("It needs SQL Server 2016.")
}

pub fn before_2019(server: &Server) -> Option<&'static str> {
    (!server.is_at_least(15, 0)).then_some("It needs SQL Server 2019.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::table_rows::TABLES;

    #[test]
    fn a_marked_line_is_sent_only_to_a_server_that_has_its_columns() {
        let server = Server {
            version: Some("13.0.1601.5".to_owned()),
            ..Server::default()
        };
        let text = TABLES.sql.text(&server, Scope::One(1));
        assert!(
            text.contains("temporal_type") && !text.contains("is_node"),
            "{text}"
        );
    }
}
