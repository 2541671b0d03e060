//! The fence stops a host from changing anything once it may no longer be the leader.
//!
//! The leader's Lease keeps the fence open. It closes by the clock, and so needs no task to
//! run: a process that wakes from a long pause finds it closed.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::{BoxFuture, TryFutureExt};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::watch;
use tower::Service;

use super::error::{CallResult, Code};

/// A time on a clock that also runs while the machine is suspended, which `Instant`'s does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BootTime(Duration);

impl BootTime {
    const PAST: Self = Self(Duration::ZERO);
    const NEVER: Self = Self(Duration::MAX);

    pub fn now() -> Self {
        #[cfg(target_os = "linux")]
        let clock = ClockId::Boottime;
        #[cfg(not(target_os = "linux"))]
        let clock = ClockId::Monotonic;
        Self(clock_gettime(clock).try_into().unwrap_or_default())
    }

    #[must_use]
    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }

    fn remaining(self) -> Duration {
        self.0.saturating_sub(Self::now().0)
    }
}

#[derive(Clone, Copy)]
struct Term {
    closes: BootTime,
    /// Another host may become the leader at this time.
    expires: BootTime,
}

#[derive(Clone)]
pub struct Fence(Arc<watch::Sender<Term>>);

impl Fence {
    /// Returns a fence that never closes, for a host that elects no leader.
    pub fn open() -> Self {
        let fence = Self::closed();
        fence.extend(BootTime::NEVER, BootTime::NEVER);
        fence
    }

    pub fn closed() -> Self {
        Self(Arc::new(watch::Sender::new(Term {
            closes: BootTime::PAST,
            expires: BootTime::PAST,
        })))
    }

    /// Lets requests begin until `closes`. No other host acts before `expires`.
    pub fn extend(&self, closes: BootTime, expires: BootTime) {
        self.0.send_replace(Term { closes, expires });
    }

    pub fn close(&self) {
        self.extend(BootTime::PAST, BootTime::PAST);
    }

    pub fn is_open(&self) -> bool {
        self.check().is_ok()
    }

    /// Returns how long a request that begins now may take, or fails if the fence is closed.
    pub fn check(&self) -> CallResult<Duration> {
        let term = *self.0.borrow();
        if BootTime::now() < term.closes {
            Ok(term.expires.remaining())
        } else {
            Err(Code::NotSent.because("this host's Lease has not been renewed in time"))
        }
    }

    pub async fn opened(&self) {
        let mut terms = self.0.subscribe();
        _ = terms.wait_for(|term| BootTime::now() < term.closes).await;
    }

    /// Has every write to a connector's sockets check the fence, as a request can be
    /// held up between its own check and its first byte.
    pub fn around<T>(&self, inner: T) -> Fenced<T> {
        let fence = self.clone();
        Fenced { inner, fence }
    }
}

/// A connector or a connection that writes nothing while its fence is closed.
#[derive(Clone)]
pub struct Fenced<T> {
    inner: T,
    fence: Fence,
}

impl<T: Service<http::Uri, Future: Send + 'static>> Service<http::Uri> for Fenced<T> {
    type Response = Fenced<T::Response>;
    type Error = T::Error;
    type Future = BoxFuture<'static, Result<Self::Response, T::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), T::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, uri: http::Uri) -> Self::Future {
        let fence = self.fence.clone();
        let connecting = self.inner.call(uri);
        Box::pin(connecting.map_ok(move |stream| fence.around(stream)))
    }
}

impl<T: Connection> Connection for Fenced<T> {
    fn connected(&self) -> Connected {
        self.inner.connected()
    }
}

impl<T: Read + Unpin> Read for Fenced<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_read(context, buffer)
    }
}

impl<T: Write + Unpin> Write for Fenced<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.fence.check().map_err(io::Error::other)?;
        Pin::new(&mut self.inner).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use hyper_util::rt::TokioIo;
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn nothing_is_written_to_a_connection_once_the_time_is_up() {
        let fence = Fence::open();
        let mut stream = TokioIo::new(fence.around(TokioIo::new(Vec::new())));
        stream.write_all(b"in time").await.unwrap();
        fence.extend(BootTime::now(), BootTime::NEVER);
        let error = stream.write_all(b", too late").await.unwrap_err();
        assert!(error.to_string().contains("Lease"), "{error}");
        assert_eq!(stream.into_inner().inner.into_inner(), b"in time");
    }

    #[test]
    fn a_request_must_end_before_the_lease_does() {
        let fence = Fence::closed();
        let minute = Duration::from_secs(60);
        assert_eq!(fence.check().unwrap_err().code, Code::NotSent);
        let now = BootTime::now();
        fence.extend(now.plus(minute), now.plus(2 * minute));
        assert!((minute..=2 * minute).contains(&fence.check().unwrap()));
    }
}
