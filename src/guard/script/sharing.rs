//! Which batches of a script make temporary tables that later ones use.

use std::collections::HashMap;

use super::parts::ScriptBatch;
use crate::guard::refusal::{Reason, Refusal, Verdict};
use crate::tsql::{Flow, Lead, Outline, Subject, Verb, is_temporary};

/// Each such batch adds two to the 32 levels that SQL Server lets calls nest.
const MAX_SHARING_BATCHES: usize = 8;

#[derive(Default)]
pub struct Sharing {
    /// The batch that made each temporary table, by its name in lower case.
    makers: HashMap<String, usize>,
    sharing_batches: usize,
}

impl Sharing {
    /// Marks those of the earlier batches whose temporary tables this one needs.
    pub fn note(&mut self, outline: &Outline, earlier: &mut [ScriptBatch]) -> Verdict {
        let own = earlier.len();
        for word in outline
            .words(outline.all())
            .filter(|word| !word.is_qualifier())
        {
            let name = word.name();
            if !is_temporary(&name) {
                continue;
            }
            let name = name.to_lowercase();
            let statements = outline.statements();
            let statement =
                &statements[statements.partition_point(|it| it.span.is_before(word.span()))];
            let lead = outline.mention_at(word.span()).map(|it| it.lead);
            let maker = self.makers.entry(name.clone()).or_insert(own);
            // One that may not run is usually there in case the table is missing.
            if lead == Some(Lead::CreateTable) && !statement.is_conditional && !outline.is_nested()
            {
                *maker = own;
            }
            if let Some(batch) = earlier.get_mut(*maker).filter(|batch| !batch.shares_tables) {
                batch.shares_tables = true;
                self.sharing_batches += 1;
            }
            if statement
                .ddl()
                .is_some_and(|ddl| (ddl.verb, ddl.subject) == (Verb::Drop, Subject::Table))
            {
                self.makers.remove(&name);
            }
            if self.sharing_batches > MAX_SHARING_BATCHES {
                let most = MAX_SHARING_BATCHES;
                return Err(Reason::TooMuchSharing { most }.at(word.span()));
            }
        }
        Ok(())
    }
}

/// The later batches run inside one that shares its tables, so its `RETURN` would skip them.
pub fn refusal_of_early_return(batch: &ScriptBatch) -> Option<Refusal> {
    let mut statements = batch.outline.statements().iter();
    let early = statements.find(|it| batch.shares_tables && it.is_flow(Flow::Return))?;
    Some(
        Reason::ReturnBeforeSharing
            .at(early.verb)
            .refusal(&batch.outline),
    )
}
