//! Execution plans that are kept for a caller, as resources.

use std::time::Duration;

use super::context::Call;
use super::service::Service;
use crate::actors::{Arrival, Handle, HandleKey, HandleKind, Target};
use crate::error::{Code, Error, Result};
use crate::identity::Caller;
use crate::json::MAX_INPUT_BYTES;

const LIFETIME: Duration = Duration::from_secs(15 * 60);
const ADDRESS: &str = "mssql://query-plan/";

/// The resource that holds the XML, if there is room for it.
pub async fn keep(call: &Call, xml: String) -> Option<String> {
    let key = HandleKey::new(&call.client.caller, HandleKind::Plan);
    let handle = Handle::whole(xml, LIFETIME);
    call.cache().put(&key, handle).await.ok()?;
    Some(format!("{ADDRESS}{}", key.id))
}

/// `given` is such a resource, or a plan's XML itself.
pub async fn xml_of(call: &Call, given: String) -> Result<String> {
    let Some(id) = given.trim().strip_prefix(ADDRESS) else {
        return Ok(given);
    };
    let key = HandleKey::of(&call.client.caller, HandleKind::Plan, id);
    let xml = call.cache().get(&key, Handle::WHOLE).await?;
    let xml = xml.ok_or_else(|| {
        Error::new(
            Code::NotFound,
            "This plan is unknown or has expired.",
            "Repeat the call that gave it.",
        )
    })?;
    let mut charge = call.memory().charge();
    charge.grow(xml.len()).await?;
    call.memory().keep(charge);
    Ok(xml)
}

/// The XML of a plan that was kept for this caller.
pub async fn read(service: &Service, caller: &Caller, id: &str) -> Result<Option<String>> {
    let snapshot = service.seen_by(caller);
    let longest = snapshot.settings.largest_result().max(MAX_INPUT_BYTES);
    let arrival = Arrival {
        caller: caller.clone(),
        target: Target::default(),
        timeout: None,
        joins_queue: false,
        is_job: false,
        argument_bytes: 0,
    };
    let admission = service.runtime.router.admit(snapshot, arrival).await?;
    // The text is copied out of the store, and again as it is encoded.
    let mut charge = admission.memory.charge();
    charge.reserve(2 * longest).await?;
    let key = HandleKey::of(&admission.caller, HandleKind::Plan, id);
    Ok(service.runtime.cache.get(&key, Handle::WHOLE).await?)
}
