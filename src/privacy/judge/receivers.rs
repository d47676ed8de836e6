//! Whether existing code could pass protected values to something that a write defines.

use super::state::{Judge, Purpose, Reading};
use crate::config::Privacy;
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::callers::Caller;
use crate::privacy::known::Known;

/// Existing code runs unjudged, as a trigger or for another program. What it can read, it can pass on.
pub fn require_clean_callers(callers: &[Caller], known: &Known, rules: &Privacy) -> Result<()> {
    let database = known.database();
    let mut at_home = known
        .all()
        .filter(|(name, _)| name.database.as_deref() == Some(database));
    if at_home.any(|(_, facts)| !facts.sees_all) {
        return Err(Cause::NeedsDefinitions.into());
    }
    let mut judge = Judge::new(known, rules, Purpose::Read);
    judge.depth = 1;
    for caller in callers {
        if judge.caller(caller).is_err() {
            return Err(Cause::Receiver(caller.leads_to.clone()).into());
        }
    }
    Ok(())
}

impl Judge<'_> {
    fn caller(&mut self, caller: &Caller) -> Result<()> {
        let known = self.known;
        let text = caller.definition.as_deref();
        if let Some(name) = caller.table(known.database()) {
            let (table, facts) = known.object(&name).ok_or(Cause::NeedsDefinitions)?;
            return self.trigger(text, table, facts);
        }
        let outline = known.outline_of(text.ok_or(Cause::UnreadableText)?)?;
        self.text(&mut Reading::of(&outline), caller.scope(known.database()))
    }
}
