//! What has been learned of how a database is queried.

use std::sync::Arc;
use std::time::Duration;

use super::{Database, names};
use crate::actors::{Lookup, Subject};
use crate::catalog::habits::{Habits, Texts};
use crate::catalog::is_local;
use crate::error::Error;
use crate::sync::off_thread;

const LIFETIME: Duration = Duration::from_secs(10 * 60);
const LOAD_TIME: Duration = Duration::from_secs(3);

/// Up to ten minutes old. If they cannot be loaded, they are empty and say why.
pub async fn habits(database: &Database) -> Arc<Habits> {
    let lookup = Lookup {
        key: database.copy_key(Subject::Habits),
        lifetime: LIFETIME,
        loaded_since: None,
    };
    let load = async {
        let has_its_time = database.time_left() > LOAD_TIME;
        let hurried = database.within(LOAD_TIME.min(database.time_left() / 2));
        let habits = match names::fresh_index_beside(&hurried, Texts::load(&hurried)).await {
            Ok((index, texts)) => off_thread(move || Habits::learn(&index.value, &texts)).await,
            // These would fail again, and hold up each call as long.
            Err(error) if is_local(&error) || (error.is_deadline() && has_its_time) => {
                missing(&error)
            }
            Err(error) => return Err(error),
        };
        let bytes = habits.bytes();
        Ok((habits, bytes))
    };
    match database.cached(lookup, load).await {
        Ok(copy) => copy.value,
        Err(error) => Arc::new(missing(&error)),
    }
}

fn missing(error: &Error) -> Habits {
    let reason = if error.is_deadline() {
        "There was no time to read the views and procedures."
    } else {
        &error.message
    };
    let mut habits = Habits::default();
    habits.gaps.add("usage", reason, None);
    habits
}
