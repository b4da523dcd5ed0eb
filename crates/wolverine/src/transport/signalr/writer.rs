//! The way out to one client. Whoever sends on it never waits, so a slow client holds up no other.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::extract::ws::{CloseFrame, Message, Utf8Bytes, close_code};
use futures_util::{Sink, SinkExt};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::protocol::{PING, PING_INTERVAL};

pub(super) const BACKLOG_LIMIT: usize = 16 << 20;
const TOO_SLOW: &str = "the client is more than 16 MiB behind";
/// How many frames share one write to the socket.
const BURST: usize = 256;

enum Frame {
    Record(Utf8Bytes),
    /// The last record, and whether it tells of a fault.
    Close(String, bool),
}

#[derive(Default)]
struct Shared {
    backlog: AtomicUsize,
    /// Why the hub has given up on the client. From then on it gets only the last record.
    cut: watch::Sender<Option<&'static str>>,
}

#[derive(Clone)]
pub(super) struct Writer {
    frames: mpsc::UnboundedSender<Frame>,
    shared: Arc<Shared>,
}

impl Writer {
    /// A handle, and the task that writes to `socket`. The task ends after the last record.
    pub(super) fn to(
        socket: impl Sink<Message> + Unpin,
    ) -> (Self, impl Future<Output = Option<()>>) {
        let ((frames, queued), shared) = (mpsc::unbounded_channel(), Arc::<Shared>::default());
        (Self { frames, shared: shared.clone() }, write(socket, queued, shared))
    }

    pub(super) fn send(&self, record: impl Into<Utf8Bytes>) {
        let record = record.into();
        if self.shared.backlog.fetch_add(record.len(), SeqCst) + record.len() > BACKLOG_LIMIT {
            self.cut(TOO_SLOW);
        } else {
            self.frames.send(Frame::Record(record)).ok();
        }
    }

    pub(super) fn cut(&self, reason: &'static str) {
        self.shared.cut.send_if_modified(|cut| cut.is_none() && cut.replace(reason).is_none());
    }

    pub(super) async fn until_cut(&self) -> &'static str {
        let mut cut = self.shared.cut.subscribe();
        cut.wait_for(Option::is_some).await.ok().and_then(|reason| *reason).unwrap_or_default()
    }

    pub(super) fn end_with(self, record: String, is_fault: bool) {
        self.frames.send(Frame::Close(record, is_fault)).ok();
    }
}

async fn write(
    mut socket: impl Sink<Message> + Unpin,
    mut queued: mpsc::UnboundedReceiver<Frame>,
    shared: Arc<Shared>,
) -> Option<()> {
    let mut pings = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut burst = Vec::new();
    loop {
        tokio::select! {
            count = queued.recv_many(&mut burst, BURST) => if count == 0 { return None },
            _ = pings.tick() => socket.feed(Message::Text(Utf8Bytes::from_static(PING))).await.ok()?,
        }
        for frame in burst.drain(..) {
            match frame {
                Frame::Record(_) if shared.cut.borrow().is_some() => {}
                Frame::Record(record) => {
                    shared.backlog.fetch_sub(record.len(), SeqCst);
                    socket.feed(Message::Text(record)).await.ok()?;
                }
                Frame::Close(record, is_fault) => {
                    socket.feed(Message::Text(record.into())).await.ok()?;
                    let code = if is_fault { close_code::POLICY } else { close_code::NORMAL };
                    let close = CloseFrame { code, reason: Utf8Bytes::default() };
                    return socket.send(Message::Close(Some(close))).await.ok();
                }
            }
        }
        socket.flush().await.ok()?;
    }
}
