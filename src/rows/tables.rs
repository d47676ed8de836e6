//! What the catalog and the privacy rules say of the tables that a call meets.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;

use crate::catalog::{Object, Wanted, Writable};
use crate::db::privacy::put_masks;
use crate::db::privacy::{self, Age};
use crate::db::sources::{hidden, unfiltered};
use crate::db::{Database, names};
use crate::error::{Code, Error, Result};
use crate::sync::locked;
use crate::tsql::ObjectName;

/// Each table is loaded once, with its masks.
pub struct Tables {
    pub database: Database,
    /// `None` stands for a name that means nothing, or that the privacy rules hide.
    known: Mutex<HashMap<ObjectName, Option<Arc<Writable>>>>,
}

/// The table or view that a caller's name means, with its masks.
pub async fn find(database: &Database, name: &ObjectName) -> Result<Writable> {
    let source = unfiltered(database);
    // The server nearly always takes the name for the same table as we do.
    let (object, early) = together!(
        database,
        names::find(database, name, Wanted::TableOrView),
        Writable::load(&source, std::slice::from_ref(name)).map(Ok),
    )?;
    let mut loaded = early.ok().and_then(|mut tables| tables.pop()?);
    if loaded.as_ref().is_none_or(|it| it.object.id != object.id) {
        let mut tables = Writable::load(&source, &[object.full_name()]).await?;
        loaded = tables.pop().flatten();
    }
    let mut table = loaded.ok_or_else(|| {
        Error::new(
            Code::Unsupported,
            format!("The catalog does not describe {}.", object.full_name()),
            "Write the statement yourself, for mssql_query or mssql_execute_write.",
        )
    })?;
    privacy::mark_masked(database, &object, &mut table.columns).await?;
    Ok(table)
}

impl Tables {
    pub fn of(database: &Database) -> Self {
        Self {
            database: database.clone(),
            known: Mutex::default(),
        }
    }

    pub async fn find(&self, name: &ObjectName) -> Result<Arc<Writable>> {
        let table = Arc::new(find(&self.database, name).await?);
        locked(&self.known).insert(table.object.full_name(), Some(table.clone()));
        Ok(table)
    }

    /// Loads those that are not known yet. The names must have their schemas.
    pub async fn load(&self, names: Vec<ObjectName>) -> Result<()> {
        let rules = &self.database.policy().privacy;
        let hidden = hidden(&self.database).await?;
        let mut wanted = Vec::new();
        for name in names {
            let schema = name.schema.as_deref().unwrap_or_default();
            let is_hidden = hidden.has(&name) || rules.hiding_of(schema, &name.name).is_some();
            if !is_hidden && !locked(&self.known).contains_key(&name) && !wanted.contains(&name) {
                wanted.push(name);
            }
        }
        let mut tables = Writable::load(&unfiltered(&self.database), &wanted).await?;
        self.mark_masked(&mut tables).await?;
        let tables = tables.into_iter().map(|table| table.map(Arc::new));
        locked(&self.known).extend(wanted.into_iter().zip(tables));
        Ok(())
    }

    pub fn get(&self, name: &ObjectName) -> Option<Arc<Writable>> {
        locked(&self.known).get(name)?.clone()
    }

    /// Drops a table that the rules refuse to read.
    async fn mark_masked(&self, tables: &mut [Option<Writable>]) -> Result<()> {
        let objects: Vec<&Object> = tables.iter().flatten().map(|it| &it.object).collect();
        let masks = privacy::masks_on(&self.database, &objects, Age::Fresh).await?;
        for (slot, masks) in tables.iter_mut().filter(|it| it.is_some()).zip(masks) {
            let (Some(table), Some(masks)) = (slot.as_mut(), masks) else {
                *slot = None;
                continue;
            };
            put_masks(&mut table.columns, &masks);
        }
        Ok(())
    }
}
