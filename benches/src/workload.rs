//! The kinds of work that are timed.

use std::{fmt, num::NonZeroU32, str::FromStr};

use anyhow::{Error, Result, bail};

/// One kind of request to the scripted agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Workload {
    /// A short message, answered with a Message.
    Echo,
    /// A task that works, adds an artifact and completes.
    Task,
    /// GetTask on such a task.
    GetTask,
    /// A task that streams one artifact in chunks.
    Stream { chunks: u32 },
    /// A large text, answered with a Message.
    LargeEcho { mebibytes: u8 },
}

impl Workload {
    /// Small requests measure a busy server, and the others how soon one caller is served.
    pub fn connections(self) -> u16 {
        match self {
            Self::Echo | Self::Task | Self::GetTask => 64,
            Self::Stream { .. } | Self::LargeEcho { .. } => 1,
        }
    }

    /// Work that takes the same paths, but is over quickly on the slowest server.
    pub fn warm_up(self) -> Self {
        match self {
            Self::Stream { chunks } => Self::Stream { chunks: chunks.min(100) },
            other => other,
        }
    }

    /// The text of the message that asks for this work.
    pub fn script(self) -> String {
        match self {
            Self::Echo => "echo hello".to_owned(),
            Self::Task | Self::GetTask => "task".to_owned(),
            Self::Stream { chunks } => format!("stream {chunks}"),
            Self::LargeEcho { mebibytes } => {
                "echo ".to_owned() + &"sixteen letters ".repeat(usize::from(mebibytes) << 16)
            }
        }
    }
}

impl FromStr for Workload {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name.split_once('-').unwrap_or((name, "")) {
            ("echo", "") => Self::Echo,
            ("task", "") => Self::Task,
            ("get", "task") => Self::GetTask,
            ("stream", chunks) => Self::Stream { chunks: chunks.parse::<NonZeroU32>()?.get() },
            ("echo", size) => Self::LargeEcho { mebibytes: size.trim_end_matches("mib").parse()? },
            _ => bail!("the workloads are echo, task, get-task, stream-N and echo-Nmib"),
        })
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Echo => f.write_str("echo"),
            Self::Task => f.write_str("task"),
            Self::GetTask => f.write_str("get-task"),
            Self::Stream { chunks } => write!(f, "stream-{chunks}"),
            Self::LargeEcho { mebibytes } => write!(f, "echo-{mebibytes}mib"),
        }
    }
}
