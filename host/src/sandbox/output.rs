//! Collects a guest's stdout and stderr, and counts them and its log against `logVolume`.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use super::fault::Fault;
use crate::util::Size;

/// The bytes charged for each line on top of its text, so that empty lines count too.
const LINE_OVERHEAD: usize = 32;

#[derive(Clone)]
pub struct Output(Arc<Mutex<Collected>>);

struct Collected {
    text: Vec<u8>,
    charged: usize,
    limit: Size,
}

impl Output {
    pub fn new(limit: Size) -> Self {
        Self(Arc::new(Mutex::new(Collected {
            text: Vec::new(),
            charged: 0,
            limit,
        })))
    }

    /// Accounts for a log line or an event.
    pub fn charge_line(&self, bytes: usize) -> Result<(), Fault> {
        self.0.lock().charge(bytes + LINE_OVERHEAD)
    }

    pub fn take_text(&self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.0.lock().text)).into_owned()
    }

    fn collect(&self, bytes: &[u8]) -> Result<(), Fault> {
        let mut collected = self.0.lock();
        let lines = bytes.iter().filter(|&&byte| byte == b'\n').count();
        collected.charge(bytes.len() + lines * LINE_OVERHEAD)?;
        collected.text.extend(bytes);
        Ok(())
    }
}

impl Collected {
    fn charge(&mut self, bytes: usize) -> Result<(), Fault> {
        self.charged = self.charged.saturating_add(bytes);
        if self.charged > self.limit.0 {
            return Err(Fault::limit_exceeded("logVolume", self.limit));
        }
        Ok(())
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.collect(&bytes)
            .map_err(|fault| StreamError::Trap(fault.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 * 1024)
    }
}

#[async_trait::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Output {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.collect(bytes).map_err(io::Error::other)?;
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
