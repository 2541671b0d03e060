//! What a computer asks of Sidero's real metal manager while it boots, as iPXE, as Sidero's agent
//! and as Talos.

use std::fs;

use anyhow::{Result, ensure};

use crate::{eventually, process};

/// Where the metal manager serves both HTTP and gRPC, unless its release is told otherwise.
const ORIGIN: &str = "http://127.0.0.1:8081";

/// A gRPC message follows a flag for compression, and its length in four bytes.
const FRAME_HEADER: usize = 5;

pub struct Computer {
    uuid: &'static str,
    cores: u8,
}

impl Computer {
    pub fn new(uuid: &'static str, cores: u8) -> Self {
        assert!(cores < 128, "the count must fit one byte of a varint");
        Self { uuid, cores }
    }

    /// Asks for this computer's version of `path` until the reply has `text`, and returns it.
    pub async fn wait_for(&self, path: &str, text: &str) -> String {
        eventually(&format!("{path} to have {text:?}"), async || {
            let mut curl = process::command("curl");
            curl.args(["-sS", &format!("{ORIGIN}{path}?uuid={}", self.uuid)]);
            match process::output(curl, "").await {
                Ok(reply) if reply.contains(text) => Ok(reply),
                other => Err(format!("{other:?}")),
            }
        })
        .await
    }

    /// Reports the hardware, and returns whether the metal manager orders a wipe.
    pub async fn register(&self) -> Result<bool> {
        let system = field(1, &field(1, self.uuid.as_bytes()));
        let compute = field(2, &number(1, self.cores));
        let hardware = field(1, &[system, compute].concat());
        let reply = call("CreateServer", &hardware).await?;
        Ok(reply.starts_with(&number(1, 1)))
    }

    pub async fn report_wipe(&self) -> Result<()> {
        let request = field(1, self.uuid.as_bytes());
        call("MarkServerAsWiped", &request).await.map(drop)
    }
}

/// A Protocol Buffers field with a short string or message.
fn field(tag: u8, content: &[u8]) -> Vec<u8> {
    assert!(
        content.len() < 128,
        "the length must fit one byte of a varint"
    );
    [&[(tag << 3) | 2, content.len() as u8], content].concat()
}

/// A Protocol Buffers field with a small number, or with 1 for true.
fn number(tag: u8, value: u8) -> [u8; 2] {
    [tag << 3, value]
}

async fn call(method: &str, request: &[u8]) -> Result<Vec<u8>> {
    let folder = process::scratch("grpc");
    let length = u32::try_from(request.len())?.to_be_bytes();
    let frame = [&[0], &length[..], request].concat();
    fs::write(folder.path().join("request"), frame)?;
    let mut curl = process::command("curl");
    curl.current_dir(folder.path())
        .args(["-sS", "--http2-prior-knowledge", "--dump-header", "-"])
        .args(["--header", "content-type: application/grpc"])
        .args(["--data-binary", "@request", "--output", "reply"])
        .arg(format!("{ORIGIN}/api.Agent/{method}"));
    let headers = process::output(curl, "").await?;
    ensure!(
        headers.contains("grpc-status: 0"),
        "{method} failed:\n{headers}"
    );
    Ok(fs::read(folder.path().join("reply"))?.split_off(FRAME_HEADER))
}
