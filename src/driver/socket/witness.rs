//! What one session can see of another.

use super::Socket;
use super::session::LOGIN_TIME;
use crate::driver::value::Value;
use crate::tsql::literal;

/// Picks a session out. Its id alone would not do, since another socket may have reached another replica.
pub struct SessionMark {
    id: i32,
    login_time: String,
}

impl Socket {
    /// `None` unless another socket of this login can see this one's session.
    pub fn mark(&self) -> Option<SessionMark> {
        if !self.server.shows_sessions {
            return None;
        }
        Some(SessionMark {
            id: self.server.session_id?,
            login_time: self.session.login_time.clone()?,
        })
    }

    /// Whether the server shows that session as waiting for its client: for a request, or to take a reply.
    pub async fn sees_waiting(&mut self, other: &SessionMark) -> bool {
        let sql = format!(
            "SELECT COUNT(*) AS waiting FROM sys.dm_exec_sessions AS s \
             WHERE s.session_id = {} AND {LOGIN_TIME} = {} AND ({})",
            other.id,
            literal(&other.login_time),
            self.server.engine.session_waits_for_client(),
        );
        self.own_query(&sql).await == Ok(Value::Integer(1))
    }
}
