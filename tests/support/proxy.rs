//! A TCP proxy that breaks links on request.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use socket2::{Domain, Socket, Type};
use tokio::runtime::Handle;

use super::skip_ahead;

/// Where to cut, around one write of the client's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cut {
    Before,
    Halfway,
    /// The server gets all of it, and the client no answer.
    After,
}

struct Link {
    ends: [TcpStream; 2],
    is_silent: AtomicBool,
    /// Whether the client has written since the server last did.
    awaits_reply: AtomicBool,
}

#[derive(Default)]
struct State {
    links: Vec<Arc<Link>>,
    silences_new_links: bool,
    /// How many of the client's writes still pass before the cut.
    planned: Option<(usize, Cut)>,
    accepted: usize,
    /// How many bytes of replies still pass before their link goes silent.
    freeze_after: Option<usize>,
    /// The seconds that each reply takes, on this runtime's clock.
    round_trip: Option<(u64, Handle)>,
}

pub struct Proxy {
    pub port: u16,
    /// Bound from the start, so that its port stays ours while it refuses connections.
    socket: Socket,
    target: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn to(port: u16) -> Self {
        let proxy = Self::down(([127, 0, 0, 1], port).into());
        proxy.bring_up();
        proxy
    }

    pub fn down(target: SocketAddr) -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket
            .bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())
            .unwrap();
        Self {
            port: socket.local_addr().unwrap().as_socket().unwrap().port(),
            socket,
            target,
            state: Arc::default(),
        }
    }

    pub fn bring_up(&self) {
        self.socket.listen(128).unwrap();
        let (listener, target, state) = (
            TcpListener::from(self.socket.try_clone().unwrap()),
            self.target,
            self.state.clone(),
        );
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (ends, mut shared) = (
                    [client, TcpStream::connect(target).unwrap()],
                    state.lock().unwrap(),
                );
                ends.iter().for_each(|end| _ = end.set_nodelay(true));
                let link = Arc::new(Link {
                    ends,
                    is_silent: shared.silences_new_links.into(),
                    awaits_reply: false.into(),
                });
                shared.links.retain(|link| Arc::strong_count(link) > 1);
                shared.links.push(link.clone());
                shared.accepted += 1;
                for from in [0, 1] {
                    let (link, state) = (link.clone(), state.clone());
                    std::thread::spawn(move || link.relay(from, &state));
                }
            }
        });
    }

    pub fn cut_all(&self) {
        self.state
            .lock()
            .unwrap()
            .links
            .drain(..)
            .for_each(|link| link.close());
    }

    /// As when a VPN changes or a laptop sleeps: the open links swallow everything.
    pub fn silence_open_links(&self) {
        self.state
            .lock()
            .unwrap()
            .links
            .iter()
            .for_each(|link| link.is_silent.store(true, Relaxed));
    }

    /// The same, but here even the system answers nothing, as when a cable is pulled.
    #[cfg(target_os = "linux")]
    pub fn drop_packets_of_open_links(&self) {
        const RETURN: u16 = 0x06;
        let keep_nothing = [socket2::SockFilter::new(RETURN, 0, 0, 0)];
        self.silence_open_links();
        for link in &self.state.lock().unwrap().links {
            socket2::SockRef::from(&link.ends[0])
                .attach_filter(&keep_nothing)
                .unwrap();
        }
    }

    pub fn freeze_reply_after(&self, bytes: usize) {
        self.state.lock().unwrap().freeze_after = Some(bytes);
    }

    /// Moves this runtime's clock on before each reply, so the test itself does not wait.
    pub fn take_for_each_reply(&self, seconds: u64) {
        self.state.lock().unwrap().round_trip = Some((seconds, Handle::current()));
    }

    pub fn cut_silent_links(&self) {
        let state = self.state.lock().unwrap();
        let silent = state
            .links
            .iter()
            .filter(|link| link.is_silent.load(Relaxed));
        silent.for_each(|link| link.close());
    }

    pub fn silence_new_links(&self, silences: bool) {
        self.state.lock().unwrap().silences_new_links = silences;
    }

    pub fn plan_cut(&self, after_writes: usize, cut: Cut) {
        self.state.lock().unwrap().planned = Some((after_writes, cut));
    }

    /// Whether the planned cut was still to come. It no longer is.
    pub fn cancel_cut(&self) -> bool {
        self.state.lock().unwrap().planned.take().is_some()
    }

    pub fn accepted(&self) -> usize {
        self.state.lock().unwrap().accepted
    }
}

impl Link {
    fn relay(&self, from: usize, state: &Mutex<State>) {
        let (mut buffer, mut to) = (vec![0; 1 << 16], &self.ends[1 - from]);
        while let Ok(length @ 1..) = (&self.ends[from]).read(&mut buffer) {
            let is_first_of_reply = self.awaits_reply.swap(from == 0, Relaxed) && from == 1;
            if from == 1 {
                self.hold_reply(is_first_of_reply, length, &mut state.lock().unwrap());
            }
            let is_due = |(left, _): &mut (usize, Cut)| {
                from == 0 && left.checked_sub(1).map(|fewer| *left = fewer).is_none()
            };
            let cut = state.lock().unwrap().planned.take_if(is_due);
            match cut.map(|(_, cut)| cut) {
                None if self.is_silent.load(Relaxed) || to.write_all(&buffer[..length]).is_ok() => {
                    continue;
                }
                None | Some(Cut::Before) => {}
                Some(Cut::Halfway) => _ = to.write_all(&buffer[..length / 2]),
                Some(Cut::After) => {
                    self.is_silent.store(true, Relaxed);
                    let _ = to.write_all(&buffer[..length]);
                    // The server's side stays open, as it would on a network that has dropped.
                    let _ = self.ends[0].shutdown(Shutdown::Both);
                    std::thread::sleep(std::time::Duration::from_secs(5));
                }
            }
            break;
        }
        if from == 0 || !self.is_silent.load(Relaxed) {
            self.close();
        }
    }

    fn hold_reply(&self, is_first: bool, length: usize, state: &mut State) {
        if is_first && let Some((seconds, runtime)) = &state.round_trip {
            let _ = runtime.block_on(runtime.spawn(skip_ahead(*seconds)));
        }
        if let Some(left) = state.freeze_after {
            state.freeze_after = left.checked_sub(length);
            self.is_silent.fetch_or(left < length, Relaxed);
        }
    }

    fn close(&self) {
        self.ends
            .iter()
            .for_each(|end| _ = end.shutdown(Shutdown::Both));
    }
}
