//! `mssql_execute_procedure`

use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Needs, Reply, Rows, Tool, check};
use crate::catalog::module::{self, Module, Parameter};
use crate::catalog::{Gaps, Object, Wanted, check_code_pages};
use crate::config::Access;
use crate::db::Database;
use crate::db::names::{self, Schema};
use crate::db::rows::{DEFAULT_ROWS, limits};
use crate::driver::{Output, Written, with_own_date_format};
use crate::error::{Code, Error, Result};
use crate::guard::Batch;
use crate::privacy::{Purpose, outline_of};
use crate::text::{abbreviate, did_you_mean, same_name};
use crate::tsql::{Outline, sets_snapshot, without_strings};
use crate::write::procedure::{Argument, ProcedureCall, RETURNED};
use crate::write::{
    self, Approved, Attempt, Change, Consent, Failed, Outcome, Tally, Target, Wording,
};

const DESCRIPTION: &str = "Run an allowlisted stored procedure, and get its result sets, output \
    parameters, return value and messages. Its changes are rolled back, unless the connection \
    allows writes and `confirmed` is set.";

arguments! {
    procedure_name: String = Kind::Text,
    schema: Schema = Kind::Text,
    /// Parameter names and their values
    parameters: Map<String, Value> = Kind::Object,
    /// One SELECT that sees its changes before they are rolled back. Keep it narrow: locks are held
    then_query: Option<String> = Kind::LongText,
    /// Commit its changes
    confirmed: bool = Kind::Flag,
}

struct Execution {
    /// It is empty where the login may not read it.
    definition: String,
    procedure: ProcedureCall,
    /// With the query after it, if there is one.
    statement: String,
    outline_of_query: Option<Arc<Outline>>,
}

#[derive(Serialize)]
struct Body {
    return_value: Option<Value>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    output_parameters: Map<String, Value>,
    #[serde(flatten, serialize_with = "as_rows")]
    output: Output,
    #[serde(serialize_with = "as_rows_if_any")]
    then_query: Option<Output>,
    procedure: String,
}

pub fn tool() -> Tool {
    Tool::new("mssql_execute_procedure", DESCRIPTION, run)
        .needing(Needs::AllowedProcedures)
        .audited_by(&["procedure_name"])
        .with_long_work()
        .when_refused(
            "Check the values in `parameters`. mssql_describe_object shows the procedure's text.",
        )
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let consent = Consent::Flag {
        confirmed: arguments.confirmed,
    };
    write::run(&call, Access::ReadOnly, consent, check(&call, &arguments)).await
}

async fn check(call: &Call, arguments: &Arguments) -> Result<Execution> {
    let database = call.database()?;
    let query = match &arguments.then_query {
        Some(text) => Some(checked_query(call, text, arguments.confirmed).await?),
        None => None,
    };
    let object = names::resolve(
        call.database()?,
        &arguments.procedure_name,
        &arguments.schema,
        Wanted::Procedure,
    )
    .await?;
    let name = object.full_name();
    if !database
        .policy()
        .allows_procedure(&object.schema, &object.name)
    {
        return Err(database.policy().refusal_of_procedure(&name));
    }
    let mut gaps = Gaps::default();
    let (arguments, module) = together!(
        database,
        bind(database, &object, &arguments.parameters),
        Module::load(database, &object, &mut gaps),
    )?;
    let definition = module.definition.unwrap_or_default();
    let procedure = ProcedureCall {
        name,
        arguments,
        sets_snapshot: sets_snapshot(&definition),
        then_query: match &query {
            Some(query) => Some(with_own_date_format(
                &query.sql,
                &*database.server().await?,
            )?),
            None => None,
        },
    };
    let mut statement = format!("EXEC {}", procedure.text());
    if let Some(query) = &query {
        statement += &format!(";\n{}", query.sql);
    }
    Ok(Execution {
        statement,
        procedure,
        definition,
        outline_of_query: query.map(|query| query.outline),
    })
}

async fn checked_query(call: &Call, text: &str, is_confirmed: bool) -> Result<Batch> {
    if is_confirmed {
        return Err(Error::invalid(
            "`then_query` is for a call that is rolled back.",
            "Leave out `confirmed`, or read with mssql_query after the commit.",
        ));
    }
    call.require_query_tool("`then_query`")?;
    let read = check::read(call.database()?, text).await?;
    let only = match read.parts() {
        [part] if part.database().is_none() && read.placeholders() == 0 => part.batches(),
        _ => &[],
    };
    match only {
        [batch] if batch.has_only_queries && batch.outline.statements().len() == 1 => {
            Ok(batch.clone())
        }
        _ => Err(Error::new(
            Code::QueryRefused,
            "`then_query` takes one SELECT, with no parameters.",
            "Write the values in place, and join several queries with UNION ALL.",
        )),
    }
}

/// Each given value in its declared type, and every output parameter. The others keep their defaults.
async fn bind(
    database: &Database,
    procedure: &Object,
    given: &Map<String, Value>,
) -> Result<Vec<Argument>> {
    let declared = module::parameters(database, procedure).await?;
    let mut values = vec![None; declared.len()];
    for (typed, value) in given {
        let typed = typed.trim_start_matches('@');
        let position = position_of(typed, procedure, &declared)?;
        if values[position].replace(value).is_some() {
            return Err(Error::invalid(
                format!("@{typed} is given twice."),
                "Give it once.",
            ));
        }
    }

    let mut arguments = Vec::new();
    let mut types = Vec::new();
    for (parameter, value) in declared.iter().zip(values) {
        if value.is_none() && !parameter.is_output {
            continue;
        }
        let name = parameter.bare_name().to_owned();
        let own_name = format!("p{}", arguments.len() + 1);
        let mut param = parameter.sql_type.bind(
            &own_name,
            &format!("@{name}"),
            value.unwrap_or(&Value::Null),
        )?;
        if parameter.is_output {
            param.sql_type = parameter.sql_type.declaration();
        }
        types.push(&parameter.sql_type);
        arguments.push(Argument {
            name,
            param,
            is_output: parameter.is_output,
        });
    }
    let stored = arguments.iter().zip(types);
    let stored = stored
        .map(|(argument, sql_type)| (argument.name.as_str(), sql_type, None, &argument.param));
    check_code_pages(database, &stored.collect::<Vec<_>>()).await?;
    Ok(arguments)
}

fn position_of(typed: &str, procedure: &Object, declared: &[Parameter]) -> Result<usize> {
    match declared
        .iter()
        .position(|parameter| same_name(parameter.bare_name(), typed))
    {
        Some(position) if declared[position].is_readonly => Err(Error::new(
            Code::Unsupported,
            format!("@{typed} is a table."),
            "Table-valued parameters cannot be passed. Leave it out, and it is empty.",
        )),
        Some(position) => Ok(position),
        None => {
            let declaration =
                |it: &Parameter| format!("@{} {}", it.bare_name(), it.sql_type.declaration());
            let listing: Vec<String> = declared.iter().map(declaration).collect();
            let suggestion = did_you_mean(typed, declared.iter().map(Parameter::bare_name));
            Err(Error::invalid(
                format!("{} has no parameter @{typed}.", procedure.full_name()),
                format!("{suggestion}It takes: [{}].", listing.join(", ")),
            ))
        }
    }
}

impl Change for Execution {
    const PURPOSE: Purpose = Purpose::Procedure;

    fn wording(&self) -> Wording<'_> {
        let arguments = self.procedure.arguments.iter();
        Wording {
            statement: &self.statement,
            params: arguments.map(|argument| &argument.param).collect(),
            basis: None,
        }
    }

    fn batches(&self) -> Result<Vec<Arc<Outline>>> {
        let call = outline_of(&format!("EXEC {}", self.procedure.text()))?;
        Ok([call.into()]
            .into_iter()
            .chain(self.outline_of_query.clone())
            .collect())
    }

    fn may_change_schema(&self) -> bool {
        true
    }

    async fn preview(&self, target: &Target<'_>) -> Result<Outcome<impl Serialize + Send>> {
        let limits = limits(target.database.policy(), DEFAULT_ROWS);
        let rehearsal = if self.returns_after_errors() {
            ProcedureCall::rehearsal_to_its_end
        } else {
            ProcedureCall::rehearsal
        };
        let mut outcome = write::rehearse(target, rehearsal(&self.procedure, limits)).await;
        if !self.procedure.sets_snapshot && outcome.as_ref().is_err_and(Failed::needs_snapshot) {
            outcome =
                write::rehearse(target, rehearsal(&self.procedure.in_snapshot(), limits)).await;
        }
        match outcome {
            Ok(written) => Ok(self.outcome(target, written)),
            Err(mut failed) if failed.written.later.is_some() && failed.error.halt.is_none() => {
                // Any other procedure's error would have been caught before the query began.
                if self.returns_after_errors() {
                    failed.error.message +=
                        " The error is the procedure's, or that of `then_query`.";
                    return Err(self.with_returned(target, failed));
                }
                let message = format!(
                    "The procedure ran, but `then_query` failed: {}",
                    failed.error
                );
                Err(Error {
                    message,
                    ..failed.error
                })
            }
            Err(failed) => Err(self.with_returned(target, failed)),
        }
    }

    async fn commit(
        &self,
        target: &Target<'_>,
        attempt: &mut Attempt<'_>,
        approved: Approved,
    ) -> Result<Outcome<impl Serialize + Send>> {
        let limits = limits(target.database.policy(), DEFAULT_ROWS);
        let commit = self.procedure.commit(limits);
        match attempt.send(target, approved, commit).await {
            Ok(written) => Ok(self.outcome(target, written)),
            Err(failed) => Err(failed.error),
        }
    }
}

impl Execution {
    /// Whether it raises errors and handles none, as procedures written before TRY and THROW do.
    fn returns_after_errors(&self) -> bool {
        let text = without_strings(&self.definition).to_ascii_uppercase();
        let has = |word| text.split(' ').any(|it| it == word);
        has("RAISERROR") && !has("CATCH") && !has("@@ERROR") && !has("XACT_ABORT") && !has("COMMIT")
    }

    fn with_returned(&self, target: &Target, Failed { error, written }: Failed) -> Error {
        let Body {
            return_value,
            output_parameters,
            ..
        } = self.outcome(target, *written).details;
        let Some(value) = return_value else {
            return error;
        };
        let mut message = format!("{} It then returned {value}", error.message);
        if !output_parameters.is_empty() {
            message += &format!(
                ", with the outputs {}",
                abbreviate(&json!(output_parameters).to_string(), 1_000)
            );
        }
        Error {
            message: message + ".",
            ..error
        }
    }

    fn outcome(&self, target: &Target, mut written: Written) -> Outcome<Body> {
        let reported = written.take_report(RETURNED).unwrap_or_default();
        let names = reported.columns.into_iter().map(|column| column.name);
        let most = target.database.policy().max_result_bytes;
        let values = reported
            .rows
            .into_iter()
            .flatten()
            .map(|value| json!(value.shortened(most)));
        let mut values = names.zip(values);
        let mut notices = Rows::notices(&written.output);
        if written
            .later
            .iter()
            .flat_map(|it| &it.sets)
            .any(|set| set.truncated)
        {
            notices.push("`then_query` has more rows than were kept.".to_owned());
        }
        Outcome {
            tally: Tally::default(),
            notices,
            details: Body {
                return_value: values.next().map(|(_, value)| value),
                output_parameters: values.collect(),
                output: written.output,
                then_query: written.later,
                procedure: self.procedure.name.to_string(),
            },
        }
    }
}

fn as_rows<S: Serializer>(output: &Output, serializer: S) -> Result<S::Ok, S::Error> {
    Rows::of(output).serialize(serializer)
}

fn as_rows_if_any<S: Serializer>(
    output: &Option<Output>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    output.as_ref().map(Rows::of).serialize(serializer)
}
