//! One client's messages, in queues that outlive any run of the protocol. Each request gets exactly
//! one reply, and a client that does not read its replies takes bounded memory.
//!
//! | A request is | Until | And then it is |
//! |---|---|---|
//! | Arriving | It fits in `MAX_REQUEST_BYTES` with the others, and in the memory budget | Waiting |
//! | Arriving | It does not fit | Answered with `BUSY` |
//! | Waiting | Few enough are running, and the client keeps up with the replies | Running |
//! | Running | Its run replies, or the next run finds it abandoned | Answered |
//! | Waiting or running | The client cancels it | Forgotten |
//!
//! Notifications and answers to our questions pass the waiting requests. The client's input is held
//! up only once `MAX_UNREAD_BYTES` of output is unread too.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use rmcp::ErrorData;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use tokio::sync::Notify;

use super::message::{self, Incoming};
use crate::error::{Code, Error};
use crate::memory::{Budget, Charge};
use crate::sync::locked;

/// For the waiting and the running requests together: about 25,000 small ones.
const MAX_REQUEST_BYTES: usize = 64 << 20;
/// More than a connection's default queue, so that one slow database does not hold up the rest.
const MAX_RUNNING: usize = 2_048;
/// With this much output unread, no more requests start.
const PAUSE_AT_UNREAD_BYTES: usize = 1 << 20;
/// With this much, not even a refusal is added.
const MAX_UNREAD_BYTES: usize = 32 << 20;
const MAX_NOTICES: usize = 8;

pub struct Pipe {
    budget: Budget,
    state: Mutex<State>,
    /// Signalled when a run may have a message to take.
    input_changed: Notify,
    /// Signalled when there is output, or may never be any more.
    output_changed: Notify,
    /// Signalled when a queue has shrunk.
    room_changed: Notify,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Waiting>,
    /// Requests that share an id share one reply.
    running: HashMap<RequestId, Vec<Charge>>,
    request_bytes: usize,
    /// The client's messages that are not requests.
    notices: VecDeque<ClientJsonRpcMessage>,
    unread: Vec<Unread>,
    unread_bytes: usize,
    is_closed: bool,
}

struct Waiting {
    id: RequestId,
    message: ClientJsonRpcMessage,
    charge: Charge,
}

/// An encoded message for the client.
pub struct Unread {
    pub text: String,
    charge: Charge,
}

impl Pipe {
    pub fn new(budget: &Budget) -> Arc<Self> {
        Arc::new(Self {
            budget: budget.clone(),
            state: Mutex::default(),
            input_changed: Notify::new(),
            output_changed: Notify::new(),
            room_changed: Notify::new(),
        })
    }

    /// Takes a message from the client.
    pub async fn deliver(&self, incoming: Incoming) {
        let JsonRpcMessage::Request(request) = &incoming.message else {
            return self.deliver_notice(incoming.message).await;
        };
        let id = request.id.clone();
        match self.enqueue(id.clone(), incoming) {
            Ok(()) => self.input_changed.notify_waiters(),
            Err(error) => self.refuse(error_reply(id, &error)).await,
        }
    }

    fn enqueue(&self, id: RequestId, request: Incoming) -> Result<(), Error> {
        let mut state = locked(&self.state);
        if state.request_bytes + request.bytes > MAX_REQUEST_BYTES {
            return Err(Error::new(
                Code::Busy,
                "Too many of this client's requests are waiting for a reply.",
                "This one did not run. Read the replies, and then send it again.",
            ));
        }
        let mut charge = self.budget.charge();
        charge.try_grow(request.bytes)?;
        state.request_bytes += request.bytes;
        state.waiting.push_back(Waiting {
            id,
            message: request.message,
            charge,
        });
        Ok(())
    }

    fn unread(&self, text: String) -> Unread {
        let charge = self.budget.for_reply(text.capacity());
        Unread { text, charge }
    }

    async fn deliver_notice(&self, notice: ClientJsonRpcMessage) {
        self.wait_for_room(|state| state.notices.len() < MAX_NOTICES)
            .await;
        let mut state = locked(&self.state);
        if let Some(id) = cancelled_request(&notice) {
            state.forget(id);
            self.output_changed.notify_waiters();
        }
        state.notices.push_back(notice);
        self.input_changed.notify_waiters();
    }

    /// Answers input that cannot be delivered.
    pub async fn refuse(&self, reply: String) {
        self.wait_for_room(|state| state.unread_bytes < MAX_UNREAD_BYTES)
            .await;
        locked(&self.state).push_output(self.unread(reply));
        self.output_changed.notify_waiters();
    }

    /// Says that no more input will come. The requests already here are still answered.
    pub fn close(&self) {
        locked(&self.state).is_closed = true;
        self.output_changed.notify_waiters();
        self.room_changed.notify_waiters();
    }

    /// The next encoded messages for the client. `None` once it is closed and all are answered.
    pub async fn output(&self) -> Option<Vec<Unread>> {
        let messages = self.wait(&self.output_changed, State::take_output).await;
        self.input_changed.notify_waiters();
        self.room_changed.notify_waiters();
        (!messages.is_empty()).then_some(messages)
    }

    /// The next message for a run. Nothing is lost if the future is dropped.
    pub async fn receive(&self) -> ClientJsonRpcMessage {
        let message = self.wait(&self.input_changed, State::take_input).await;
        self.room_changed.notify_waiters();
        message
    }

    /// Takes a message from a run. A reply to a request that is no longer running is dropped.
    pub async fn send(&self, message: ServerJsonRpcMessage) {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(response.id.clone()),
            JsonRpcMessage::Error(error) => error.id.clone(),
            _ => None,
        };
        let encoded = message::encode(message, &self.budget).await;
        let mut state = locked(&self.state);
        let is_wanted = match answered {
            Some(id) => state.finish(&id),
            None => true,
        };
        if is_wanted {
            state.push_output(self.unread(encoded));
            self.output_changed.notify_waiters();
        }
    }

    /// Answers what an earlier run left behind. It is not run again, since it could be a write.
    pub fn fail_running_requests(&self) {
        let error = Error::internal("The transport was restarted during this request.");
        let mut state = locked(&self.state);
        let abandoned: Vec<RequestId> = state.running.keys().cloned().collect();
        for id in abandoned {
            state.finish(&id);
            state.push_output(self.unread(error_reply(id, &error)));
        }
        self.output_changed.notify_waiters();
    }

    async fn wait_for_room(&self, has_room: impl Fn(&State) -> bool) {
        let may_go_on = |state: &mut State| (state.is_closed || has_room(state)).then_some(());
        self.wait(&self.room_changed, may_go_on).await;
    }

    async fn wait<T>(&self, changed: &Notify, attempt: impl Fn(&mut State) -> Option<T>) -> T {
        // A client that floods us must not keep the thread from other tasks.
        tokio::task::coop::consume_budget().await;
        loop {
            // This is made before the attempt, so that a change just after it is not missed.
            let next_change = changed.notified();
            let outcome = attempt(&mut locked(&self.state));
            match outcome {
                Some(value) => return value,
                None => next_change.await,
            }
        }
    }
}

impl State {
    fn take_input(&mut self) -> Option<ClientJsonRpcMessage> {
        if let Some(notice) = self.notices.pop_front() {
            return Some(notice);
        }
        if self.running.len() >= MAX_RUNNING || self.unread_bytes >= PAUSE_AT_UNREAD_BYTES {
            return None;
        }
        let request = self.waiting.pop_front()?;
        let charges = self.running.entry(request.id).or_default();
        charges.push(request.charge);
        Some(request.message)
    }

    /// Returns whether the request was running.
    fn finish(&mut self, id: &RequestId) -> bool {
        let Some(charges) = self.running.remove(id) else {
            return false;
        };
        self.request_bytes -= charges.iter().map(Charge::bytes).sum::<usize>();
        true
    }

    fn forget(&mut self, id: &RequestId) {
        if self.finish(id) {
            return;
        }
        let place = self.waiting.iter().position(|waiting| waiting.id == *id);
        if let Some(place) = place
            && let Some(request) = self.waiting.remove(place)
        {
            self.request_bytes -= request.charge.bytes();
        }
    }

    fn push_output(&mut self, message: Unread) {
        self.unread_bytes += message.charge.bytes();
        self.unread.push(message);
    }

    /// An empty list means that there will be no more.
    fn take_output(&mut self) -> Option<Vec<Unread>> {
        let is_finished = self.is_closed && self.waiting.is_empty() && self.running.is_empty();
        if self.unread.is_empty() && !is_finished {
            return None;
        }
        self.unread_bytes = 0;
        Some(std::mem::take(&mut self.unread))
    }
}

fn cancelled_request(message: &ClientJsonRpcMessage) -> Option<&RequestId> {
    let JsonRpcMessage::Notification(message) = message else {
        return None;
    };
    match &message.notification {
        ClientNotification::CancelledNotification(cancel) => cancel.params.request_id.as_ref(),
        _ => None,
    }
}

fn error_reply(id: RequestId, error: &Error) -> String {
    let text = format!("{error} {}", error.hint);
    let data = ErrorData::internal_error(text, Some(serde_json::json!(error)));
    crate::json::encode(&ServerJsonRpcMessage::error(data, Some(id)))
}
