//! `schema docs`

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use super::output::print;
use crate::actors::Target;
use crate::call::{Place, Service, knowledge};
use crate::catalog::{Details, SchemaIndex, Wanted};
use crate::db::privacy::{self, Age};
use crate::db::{Database, habits, names};
use crate::error::{Error, Result};
use crate::files::{self, Destination};
use crate::tools::show;
use crate::view::{Dictionary, page};

/// The privacy rules are asked about this many in a request.
const OBJECTS_AT_ONCE: usize = 100;

pub async fn write(service: &Service, target: &Target, path: PathBuf) -> Result<()> {
    if !show::is_page(&path) {
        let message = "The file's name must end in .html.";
        return Err(Error::invalid(message, "Give a name such as shop.html."));
    }
    let settings = service.settings();
    let database = service.local_database(target)?;
    let (index, mut details) = tokio::try_join!(names::index(&database), Details::load(&database))?;
    let index = index.value;
    let habits = habits(&database).await;
    details.gaps.extend(habits.gaps.0.clone());

    let mut notes = HashMap::<_, Vec<&str>>::new();
    for (name, note) in &settings.knowledge.notes {
        for subject in knowledge::subjects_of(name, &index) {
            notes.entry(subject).or_default().push(note);
        }
    }
    let dictionary = Dictionary {
        index: &index,
        links: &habits.all_links(&index, &[]),
        details: &details,
        masked: masked_columns(&database, &index).await?,
        glossary: &settings.knowledge.glossary,
        notes,
    };
    let title = format!("Data dictionary of {}", database.server().await?.database);
    let source = Place::of(&database).in_words(Duration::ZERO);
    let view = page::view(&title, Some(&source), &dictionary.draw());
    let done = format!("{} objects are in {}.", index.objects.len(), path.display());
    let destination = Destination::File {
        path,
        may_overwrite: true,
    };
    files::save(
        &page::file(&title, &view),
        &destination,
        settings.max_export_bytes,
    )?;
    for gap in index.gaps.0.iter().chain(&details.gaps.0) {
        eprintln!("Not covered: {}: {}", gap.section, gap.reason);
    }
    print(&done);
    Ok(())
}

async fn masked_columns(
    database: &Database,
    index: &SchemaIndex,
) -> Result<HashMap<i32, Vec<String>>> {
    let objects = index.objects.iter().map(|indexed| &indexed.object);
    let readable: Vec<_> = objects
        .filter(|it| Wanted::TableOrView.takes(it.kind))
        .collect();
    let mut masked = HashMap::new();
    for objects in readable.chunks(OBJECTS_AT_ONCE) {
        let masks = privacy::masks_on(database, objects, Age::Fresh).await?;
        for (object, masks) in objects.iter().zip(masks) {
            let names = masks.into_iter().flatten().map(|(name, _)| name);
            masked.insert(object.id, names.collect());
        }
    }
    Ok(masked)
}
