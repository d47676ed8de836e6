//! Execution plans that are kept for a caller, as resources.

use std::time::Duration;

use super::context::Call;
use crate::actors::{Handle, HandleKey, HandleKind};
use crate::error::{Code, Error, Result};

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
