//! A way to reach an actor that stays good across its restarts.

use ractor::{ActorRef, Message};
use tokio::sync::{oneshot, watch};

pub struct Address<M>(watch::Receiver<Option<ActorRef<M>>>);

impl<M> Clone for Address<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Message> Address<M> {
    pub fn new() -> (watch::Sender<Option<ActorRef<M>>>, Self) {
        let (sender, receiver) = watch::channel(None);
        (sender, Self(receiver))
    }

    /// Sends if the actor is alive. Whatever the message owns is dropped otherwise.
    pub fn tell(&self, message: M) {
        let actor = self.0.borrow().clone();
        if let Some(actor) = actor {
            let _ = actor.cast(message);
        }
    }

    /// Asks, and asks the next incarnation if this one dies first. The message must be safe to handle twice.
    pub async fn ask<T>(&self, message: impl Fn(oneshot::Sender<T>) -> M) -> T {
        let mut incarnations = self.0.clone();
        loop {
            incarnations.mark_unchanged();
            let (reply, answer) = oneshot::channel();
            self.tell(message(reply));
            tokio::select! {
                biased;
                Ok(answer) = answer => return answer,
                Ok(()) = incarnations.changed() => {}
                // The tree has shut down, and the caller is about to be dropped.
                else => std::future::pending().await,
            }
        }
    }
}
