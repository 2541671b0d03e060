//! Asks an origin whether it is there, with a request that no plugin or tenant has shaped.

use std::net::IpAddr;
use std::time::Duration;

use http::Uri;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, timeout};
use tower::{BoxError, ServiceExt};

use super::health::Status;
use crate::kube::Fence;
use crate::kube::client::USER_AGENT;
use crate::reconcile::http::client::connector;
use crate::reconcile::http::tls::Trust;
use crate::sandbox::Origin;

/// A connection that takes this long to fail, as one to an unplugged host does, is as costly as
/// silence.
const SLOW_FAILURE: Duration = Duration::from_secs(1);

pub async fn probe(origin: &Origin, addresses: &[IpAddr], deadline: Duration) -> Status {
    let began = Instant::now();
    match timeout(deadline, ping(origin, addresses)).await {
        Ok(Ok(())) => Status::Answering,
        Ok(Err(_)) if began.elapsed() < SLOW_FAILURE => Status::Refusing,
        _ => Status::Silent,
    }
}

/// `OPTIONS *` names no resource and changes nothing. It carries no credentials, and only the
/// arrival of a reply is believed, so the certificate does not matter.
async fn ping(origin: &Origin, addresses: &[IpAddr]) -> Result<(), BoxError> {
    let uri: Uri = origin.to_string().parse()?;
    let host = uri.authority().ok_or("the origin has no host")?;
    let request = format!(
        "OPTIONS * HTTP/1.1\r\nHost: {host}\r\nUser-Agent: {USER_AGENT}\r\nConnection: close\r\n\r\n"
    );
    let connector = connector(addresses.to_vec(), &Trust::Anyone, &Fence::open())?;
    let mut stream = Box::pin(TokioIo::new(connector.oneshot(uri).await?));
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;
    // A proxy without a backend accepts connections and closes them, which is no reply.
    stream.read_u8().await?;
    Ok(())
}
