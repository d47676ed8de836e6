//! Reads whose values are exact.

use super::{Database, DatabaseError};
use crate::driver::{Failure, ReadRequest, Remarks, Sink};
use crate::error::Result;

/// Where the driver cannot read a value exactly, the read runs again with casts.
pub(super) async fn exactly(
    database: &Database,
    request: &ReadRequest,
    sink: &mut impl Sink,
) -> Result<Remarks> {
    let first = database.read(request, sink).await;
    let shapes = match &first {
        Ok(remarks) => remarks.worth_casting.as_ref(),
        Err(DatabaseError::Failed(Failure::Undecodable { sets, .. })) => Some(sets),
        Err(_) => None,
    };
    let Some(with_casts) = shapes.and_then(|shapes| request.with_casts(shapes)) else {
        return Ok(first?);
    };
    sink.restart().await;
    if let Ok(remarks) = Box::pin(database.read(&with_casts, sink)).await {
        return Ok(remarks);
    }
    // The casts were refused, so the sink gets the first rows again, with their marks.
    first?;
    sink.restart().await;
    Ok(Box::pin(database.read(request, sink)).await?)
}
