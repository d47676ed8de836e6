//! What engines other than Microsoft's need, each named after its engine.
//!
//! Babelfish and pysqlbridge speak SQL Server's protocol, but differ from it in small ways. Other code
//! asks an `Engine` what it can do, and never which one it is. This module imports nothing from the rest of the crate.
//!
//! Two quirks are in SQL and cannot live here: `catalog/sql/` casts names to `nvarchar`, because
//! Babelfish would send them as `varchar`, and it does not ask Babelfish about rights on an object.

/// The program behind the protocol. pysqlbridge passes for SQL Server.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(from = "Option<String>")]
pub enum Engine {
    #[default]
    SqlServer,
    Babelfish,
}

/// What SQL Server does, and Babelfish does not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ability {
    /// An `UPDATE` or a `DELETE` that returns its rows also counts them.
    CountReturnedRows,
    /// The `TOP` of a joined write counts the rows of its target, and not those of the join.
    LimitJoinedWrite,
    /// Once `OUTPUT` names `deleted`, the columns in a `SET` need not be qualified.
    SetBareColumnsBesideOutput,
    /// Babelfish fails `OUTPUT … INTO` beside `IDENTITY_INSERT`, and after a CTE in an `UPDATE` or a
    /// `DELETE`. An `UPDATE` whose `FROM` gives its table an alias can then change every row.
    CaptureAnyWrite,
    ChangeIsolationInTransaction,
    BackUp,
    /// After a call of `COL_LENGTH`, Babelfish has lost the parameters of every scope around it.
    KeepParametersPastColLength,
    /// Babelfish would make a lasting procedure whose name starts with `#`.
    MakeTemporaryProcedures,
    /// `ALTER COLUMN` takes `NULL` and `NOT NULL`.
    AlterNullability,
    /// `ALTER` changes a view, a function or a trigger, as it does a procedure.
    AlterAnyModule,
    /// Babelfish forgets a default's name, and can only set it to NULL.
    DropDefaults,
    /// A column whose default is no constraint has one that `sp_bindefault` gave it.
    BindDefaults,
    /// PostgreSQL binds every view to what it reads.
    LeaveViewsUnbound,
}

/// What a catalog view gives as its `definition`.
pub enum Expression {
    Check,
    Default,
    Formula,
}

impl From<Option<String>> for Engine {
    /// From `@@VERSION`.
    fn from(version: Option<String>) -> Self {
        match version {
            Some(version) if version.starts_with("Babelfish") => Self::Babelfish,
            _ => Self::SqlServer,
        }
    }
}

impl Engine {
    pub fn can(self, _: Ability) -> bool {
        self == Self::SqlServer
    }

    pub fn lacks(self, ability: Ability) -> bool {
        !self.can(ability)
    }

    /// Whether a text can reach PostgreSQL's own functions and catalog.
    pub fn exposes_postgres(self) -> bool {
        self == Self::Babelfish
    }

    /// The condition on `sys.dm_exec_sessions AS s` that a session has no request, or cannot send its reply.
    pub fn session_waits_for_client(self) -> &'static str {
        match self {
            Self::SqlServer => {
                "LOWER(s.status) = 'sleeping' OR EXISTS (SELECT 1 FROM sys.dm_exec_requests AS r \
                 WHERE r.session_id = s.session_id AND r.wait_type = 'ASYNC_NETWORK_IO')"
            }
            Self::Babelfish => {
                "s.status LIKE 'idle%' OR EXISTS (SELECT 1 FROM pg_catalog.pg_stat_activity AS a \
                 WHERE a.pid = s.session_id AND a.wait_event = 'ClientWrite')"
            }
        }
    }

    /// Babelfish fails the whole query on an expression that it cannot print, so such a one is given as NULL.
    pub fn definition_column(self, expression: Expression) -> String {
        let of_column = |table: &str, column: &str| {
            format!(
                "(SELECT pg_catalog.pg_get_expr(a.adbin, a.adrelid) FROM pg_catalog.pg_attrdef AS a \
                 WHERE a.adrelid = {table} AND a.adnum = {column})"
            )
        };
        let in_postgres = match (self, expression) {
            (Self::SqlServer, _) => return "definition".to_owned(),
            (_, Expression::Check) => "pg_catalog.pg_get_constraintdef(object_id)".to_owned(),
            (_, Expression::Default) => of_column("parent_object_id", "parent_column_id"),
            (_, Expression::Formula) => of_column("object_id", "column_id"),
        };
        format!(
            "CASE WHEN {in_postgres} LIKE '%COALESCE(%' OR {in_postgres} LIKE '%CASE%WHEN %' \
             THEN NULL ELSE definition END AS definition"
        )
    }

    /// `has_filter` and `filter`, for `sys.indexes AS i`. Babelfish's own view shows no filter at all.
    pub fn index_filter_columns(self) -> &'static str {
        match self {
            Self::SqlServer => "i.has_filter, i.filter_definition AS filter",
            Self::Babelfish => {
                "CAST((SELECT COUNT(*) FROM pg_catalog.pg_index AS x JOIN pg_catalog.pg_class AS c ON c.oid = x.indexrelid \
                 WHERE x.indrelid = i.object_id AND c.relname = i.name AND x.indpred IS NOT NULL) AS bit) AS has_filter, \
                 (SELECT CAST(pg_catalog.pg_get_expr(x.indpred, x.indrelid) AS nvarchar(4000)) FROM pg_catalog.pg_index AS x \
                 JOIN pg_catalog.pg_class AS c ON c.oid = x.indexrelid WHERE x.indrelid = i.object_id AND c.relname = i.name) AS filter"
            }
        }
    }

    /// Whether the catalog gave this expression with PostgreSQL's operators, as Babelfish does for `LIKE` and some casts.
    pub fn is_foreign_expression(self, text: &str) -> bool {
        let mut code = text.split('\'').step_by(2);
        self == Self::Babelfish && code.any(|part| part.contains("~~") || part.contains("::"))
    }

    /// The name that an index was made with.
    pub fn index_name<'a>(self, stored: &'a str, table: &str) -> &'a str {
        match self {
            Self::SqlServer => stored,
            Self::Babelfish => babelfish::index_name(stored, table),
        }
    }

    /// Whether this definition is what is left of a default that was removed.
    pub fn is_removed_default(self, definition: &str) -> bool {
        self.lacks(Ability::DropDefaults)
            && (definition == "NULL" || definition.starts_with("CAST(NULL AS "))
    }

    /// Babelfish lists the sequence behind each identity as an object.
    pub fn is_identity_sequence(self, sequence: &str) -> bool {
        self == Self::Babelfish && sequence.ends_with("_seq")
    }

    /// Why a check of the self-test could not pass here, if this engine lacks what it needs. `error` is the
    /// server's message.
    pub fn excuse_for(self, check: &str, error: Option<&str>) -> Option<String> {
        if self == Self::SqlServer {
            return None;
        }
        let feature = match error.and_then(babelfish::lacked_system_object) {
            Some(name) => name,
            None => babelfish::feature_lacked_for(check)?,
        };
        Some(format!("Babelfish lacks {feature}."))
    }
}

pub mod babelfish {
    use serde_json::Value;

    /// Babelfish has no number for a lock timeout, and passes on PostgreSQL's message.
    pub fn is_lock_timeout(message: &str) -> bool {
        message.contains("canceling statement due to lock timeout")
    }

    /// Babelfish has no number for the overflow of a `SUM`.
    pub fn is_overflow(message: &str) -> bool {
        message.starts_with("Arithmetic overflow error converting expression")
    }

    /// The kind and the name in `column "x" does not exist`. Babelfish has one number for every such
    /// error, and always writes English.
    pub fn missing_thing(message: &str) -> Option<(&str, &str)> {
        let own_words = message.rsplit(": ").next()?;
        own_words.strip_suffix(" does not exist")?.split_once(' ')
    }

    /// The system view or function that an error says Babelfish lacks. No `CATCH` takes such an error.
    pub fn lacked_system_object(message: &str) -> Option<&str> {
        let (kind, name) = missing_thing(message)?;
        let is_system =
            kind == "function" || name.starts_with("\"sys.") || name.starts_with("\"msdb_dbo.");
        is_system.then(|| name.trim_matches('"'))
    }

    /// PostgreSQL's own functions can be called through Babelfish, and these run SQL or read files.
    pub fn runs_own_sql(function: &str) -> bool {
        let name = function.to_ascii_lowercase();
        name.contains("_to_xml")
            || ["pg_", "ts_", "lo_", "dblink"]
                .iter()
                .any(|start| name.starts_with(start))
    }

    /// Whether a call can reach a function of PostgreSQL, of an extension or of Babelfish itself that
    /// does what no rollback takes back: move a sequence, end a session, hold a lock, write a file, or
    /// run SQL that does. A user's own schema holds none of them.
    pub fn may_outlast_rollback(schema: &str, function: &str) -> bool {
        const NAMES: &str = "nextval setval setseed set_config lo_export lo_import ts_stat ts_rewrite \
            gin_clean_pending_list identity_into_bigint trigger_test_fault";
        const STARTS: &str = "pg_ brin_ binary_upgrade_ dblink babelfish_ bbf_ inject_fault \
            disable_injected_fault tsql_ sp_getapplock_ sp_releaseapplock_";
        let name = function.trim_end().to_ascii_lowercase();
        match schema.trim_end().to_ascii_lowercase().as_str() {
            "public" | "aws_commons" | "aws_s3" | "aws_lambda" | "pglogical" => true,
            // Babelfish has no WAITFOR, and this only stands in for it.
            _ if name == "pg_sleep" => false,
            "" | "sys" | "pg_catalog" => {
                name.contains("_to_xml")
                    || name.ends_with("_internal")
                    || NAMES.split(' ').any(|listed| name == listed)
                    || STARTS.split(' ').any(|start| name.starts_with(start))
            }
            _ => false,
        }
    }

    /// PostgreSQL's own catalog can be read with no schema, and `OBJECT_ID` does not find it there.
    pub fn may_be_own_catalog(table: &str) -> bool {
        table.to_ascii_lowercase().starts_with("pg_")
    }

    /// Whether `c`, or `c.member`, can give a whole row of the table called `c`. PostgreSQL reads a
    /// member that is no column as a function of the row.
    pub fn gives_whole_row(
        table: &str,
        member: Option<&str>,
        is_column: impl Fn(&str) -> bool,
    ) -> bool {
        !is_column(member.unwrap_or(table))
    }

    /// Babelfish adds the table's name and a hash.
    pub(super) fn index_name<'a>(stored: &'a str, table: &str) -> &'a str {
        let hash_at = stored.len().saturating_sub(32);
        match stored.split_at_checked(hash_at) {
            Some((name, hash))
                if hash_at > 0 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) =>
            {
                name.strip_suffix(table).unwrap_or(name)
            }
            _ => stored,
        }
    }

    /// What Babelfish lacks that this check of the self-test needs.
    pub(super) fn feature_lacked_for(check: &str) -> Option<&'static str> {
        Some(match check {
            "session/kerberos" => "a true auth_scheme",
            "session/reset" => "sp_reset_connection",
            "session/receipts" | "session/cancel" => "WAITFOR",
            "session/snapshot" => "a change of isolation level inside a transaction",
            "type/time(7)" | "type/datetime2(7)" => "a seventh decimal of a second",
            "type/hierarchyid" | "type/geography" | "type/geometry" => "this type",
            "mask/float" => "style 126 for a float",
            "value/large_money" => "WITH RESULT SETS",
            "value/code_page_437" => "this code page",
            "catalog/writable_tables" => "rights on objects inside a transaction",
            "write/last_identity" => "a way to clear @@IDENTITY",
            "plan/estimated" | "plan/actual" => "execution plans",
            _ => return None,
        })
    }

    /// Babelfish numbers its own errors from here on.
    pub const FIRST_ERROR_NUMBER: u32 = 1 << 24;

    /// A `sql_variant` as text. It is converted here because a cast in SQL breaks the rest of the
    /// batch on Babelfish.
    pub fn variant_text(value: Value) -> Option<String> {
        match value {
            Value::Null => None,
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        }
    }
}

pub mod pysqlbridge {
    /// The batch without the `--` comments at its start. pysqlbridge sends no answer to a statement
    /// that starts with one.
    pub fn without_opening_comments(mut sql: &str) -> &str {
        while sql.starts_with("--")
            && let Some((_comment, rest)) = sql.split_once('\n')
        {
            sql = rest;
        }
        sql
    }
}
