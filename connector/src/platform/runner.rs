//! Runs a program within limits, and leaves none of its children behind.

use std::{io, process::Stdio, time::Duration};

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    process::Command,
};

use super::os;

#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    /// For each of the two streams.
    pub output_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// No code means that a signal ended it.
    Exited(Option<i32>),
    TimedOut,
    TooMuchOutput,
}

pub struct Finished {
    pub ending: Ending,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Exited(Some(0))
    }

    /// Why it did not succeed, in the program's own words where it has any.
    pub fn complaint(&self) -> String {
        match self.ending {
            Ending::TimedOut => "it took too long".into(),
            Ending::TooMuchOutput => "it printed too much".into(),
            Ending::Exited(Some(code)) if self.stderr.trim_ascii().is_empty() => {
                format!("it exited with {code}")
            }
            Ending::Exited(_) => {
                hive_protocol::terminal::one_line(String::from_utf8_lossy(&self.stderr).trim())
                    .chars()
                    .take(500)
                    .collect()
            }
        }
    }
}

/// Kills a process group when dropped, which includes the caller being cancelled.
struct Group(Box<dyn ChildWrapper>);

impl Drop for Group {
    fn drop(&mut self) {
        self.0.start_kill().ok();
    }
}

pub async fn run(command: Command, input: &[u8], limits: Limits) -> io::Result<Finished> {
    let mut stdout = Vec::new();
    let finished = stream(command, input, &mut stdout, limits).await?;
    Ok(Finished { stdout, ..finished })
}

/// For input or output that is too large to hold. The result's `stdout` is empty.
pub async fn stream(
    mut command: Command,
    mut input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    limits: Limits,
) -> io::Result<Finished> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut group = Group(os::group_children(&mut CommandWrap::from(command)).spawn()?);
    let child = &mut group.0;
    let (Some(mut stdin), Some(out), Some(err)) = (
        child.stdin().take(),
        child.stdout().take(),
        child.stderr().take(),
    ) else {
        return Err(io::Error::other("the program has no pipes"));
    };
    let mut stderr = Vec::new();
    let feed = async move {
        // A program may finish without reading its input.
        tokio::io::copy(&mut input, &mut stdin).await.ok();
        Ok(())
    };
    let exit = async move {
        let status = group.0.inner_mut().wait().await;
        // Anything that it left running would hold the pipes open.
        drop(group);
        status
    };
    let all = async {
        tokio::try_join!(
            exit,
            feed,
            drain(out, output, limits),
            drain(err, &mut stderr, limits)
        )
    };
    let ending = match tokio::time::timeout(limits.time, all).await {
        Ok(Ok((status, ..))) => Ending::Exited(status.code()),
        Ok(Err(error)) if error.kind() == io::ErrorKind::QuotaExceeded => Ending::TooMuchOutput,
        Ok(Err(error)) => return Err(error),
        Err(_) => Ending::TimedOut,
    };
    Ok(Finished {
        ending,
        stdout: Vec::new(),
        stderr,
    })
}

async fn drain(
    pipe: impl AsyncRead + Unpin,
    mut into: impl AsyncWrite + Unpin,
    limits: Limits,
) -> io::Result<()> {
    let mut pipe = pipe.take(limits.output_bytes + 1);
    tokio::io::copy(&mut pipe, &mut into).await?;
    into.flush().await?;
    if pipe.limit() == 0 {
        Err(io::ErrorKind::QuotaExceeded.into())
    } else {
        Ok(())
    }
}
