//! A database's schema as a call may see it.

use super::Database;
use crate::catalog::Scope;
use crate::catalog::definitions::Definitions;
use crate::error::Result;
use crate::privacy::HIDDEN_NAME;
use crate::schema::{Schema, relocate};
use crate::sync::off_thread;
use crate::text::same_name;
use crate::tsql::ObjectName;

/// What the privacy rules hide is not in it.
pub async fn load(database: &Database, scope: Scope<'_>) -> Result<Schema> {
    Ok(of(database, Definitions::load(database, scope).await?).await)
}

/// A source and a target, with each one's references to itself as the target would write them.
pub async fn load_pair(source: &Database, target: &Database) -> Result<(Schema, Schema)> {
    let (theirs, ours) = tokio::try_join!(
        Definitions::load(source, Scope::All),
        Definitions::load(target, Scope::All)
    )?;
    let hides_objects = [source, target]
        .iter()
        .any(|side| side.policy().privacy.hides_objects());
    let home = (theirs.database != ours.database).then(|| ours.database.clone());
    let model = |mut rows: Definitions| {
        let home = home.clone();
        off_thread(move || {
            if let Some(home) = home {
                relocate(&mut rows, &home);
            }
            censored(&rows, hides_objects)
        })
    };
    Ok(tokio::join!(model(theirs), model(ours)))
}

/// A user's type, with as much of the schema as its script needs.
pub async fn of_type(
    database: &Database,
    name: &ObjectName,
) -> Result<Option<(Schema, ObjectName)>> {
    let mut rows = Definitions::load(database, Scope::One(0)).await?;
    let found = rows.types.iter().find(|row| {
        let is_in_schema = name
            .schema
            .as_deref()
            .zip(row.type_schema.as_deref())
            .is_none_or(|(a, b)| same_name(a, b));
        row.is_user_defined && is_in_schema && same_name(&row.type_name, &name.name)
    });
    let Some(found) = found else {
        return Ok(None);
    };
    let name = ObjectName::in_schema(
        found.type_schema.as_deref().unwrap_or("dbo"),
        &found.type_name,
    );
    if let Some(table_id) = found.table_id {
        rows = Definitions::load(database, Scope::One(table_id)).await?;
    }
    Ok(Some((of(database, rows).await, name)))
}

async fn of(database: &Database, rows: Definitions) -> Schema {
    let hides_objects = database.policy().privacy.hides_objects();
    off_thread(move || censored(&rows, hides_objects)).await
}

fn censored(rows: &Definitions, hides_objects: bool) -> Schema {
    Schema::of(rows, &|text| hides_objects && text.contains(HIDDEN_NAME))
}
