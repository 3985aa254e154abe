//! The one socket client that every system is driven through.

use std::{path::Path, sync::LazyLock};

use anyhow::{Context, Result, ensure};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpStream, UnixStream},
    runtime::{Builder, Runtime},
};
use tokio_rustls::TlsConnector;

/// All load comes from the calling thread, which leaves the other cores to the server.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_current_thread()
            .enable_all()
            .build()
            .expect("a runtime starts")
    });
    RUNTIME.block_on(tokio::task::LocalSet::new().run_until(work))
}

trait Socket: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Socket for T {}

pub struct Wire {
    socket: BufReader<Box<dyn Socket>>,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
}

async fn connect(address: &str) -> Result<TcpStream> {
    let socket = TcpStream::connect(address)
        .await
        .with_context(|| format!("cannot connect to {address}"))?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

impl Wire {
    pub async fn tcp(address: &str) -> Result<Self> {
        Ok(Self::over(Box::new(connect(address).await?)))
    }

    pub async fn tls(address: &str, tls: &TlsConnector) -> Result<Self> {
        let socket = tls.connect("localhost".try_into()?, connect(address).await?);
        Ok(Self::over(Box::new(socket.await?)))
    }

    pub async fn unix(path: &Path) -> Result<Self> {
        Ok(Self::over(Box::new(UnixStream::connect(path).await?)))
    }

    fn over(socket: Box<dyn Socket>) -> Self {
        Self {
            socket: BufReader::new(socket),
            outgoing: Vec::new(),
            incoming: Vec::new(),
        }
    }

    pub fn put(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.outgoing.extend_from_slice(bytes.as_ref());
        self
    }

    /// Writes all that was put, in one call.
    pub async fn send(&mut self) -> Result<()> {
        self.socket.write_all(&self.outgoing).await?;
        self.outgoing.clear();
        Ok(())
    }

    /// The next line, without its ending.
    pub async fn line(&mut self) -> Result<&str> {
        self.incoming.clear();
        ensure!(
            self.socket.read_until(b'\n', &mut self.incoming).await? > 0,
            "the server closed the connection"
        );
        Ok(str::from_utf8(self.incoming.trim_ascii_end())?)
    }

    pub async fn bytes(&mut self, count: usize) -> Result<&[u8]> {
        self.incoming.resize(count, 0);
        self.socket.read_exact(&mut self.incoming).await?;
        Ok(&self.incoming)
    }
}
