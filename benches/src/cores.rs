//! Keeps the server and the load on a core each, and reads a process's CPU time.

use std::process::{Child, Command};

use anyhow::{Context, Result, bail};
pub use system::cpu_time;

/// The core that servers run on, and the core that the load runs on.
pub struct Cores {
    server: usize,
    load: usize,
}

impl Cores {
    /// Chooses two cores and moves this thread to the load's.
    pub fn claim() -> Result<Self> {
        // Neighbouring numbers are often two threads of one physical core.
        let [server, .., load] = system::allowed_cores()?[..] else {
            bail!("the benchmark needs two cores");
        };
        system::pin(load)?;
        Ok(Self { server, load })
    }

    /// Starts `command` on the server's core.
    pub fn spawn(&self, command: &mut Command) -> Result<Child> {
        // A child inherits its core, so its runtime sees from the start that it has only one.
        system::pin(self.server)?;
        let child = command.spawn().with_context(|| format!("cannot start {command:?}"));
        system::pin(self.load)?;
        child
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::time::Duration;

    use anyhow::Result;
    use nix::{
        sched::{CpuSet, sched_getaffinity, sched_setaffinity},
        time::clock_getcpuclockid,
        unistd::Pid,
    };

    const THIS_THREAD: Pid = Pid::from_raw(0);

    pub fn allowed_cores() -> Result<Vec<usize>> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        Ok((0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).collect())
    }

    pub fn pin(core: usize) -> Result<()> {
        let mut only = CpuSet::new();
        only.set(core)?;
        Ok(sched_setaffinity(THIS_THREAD, &only)?)
    }

    /// The user and kernel time of all the threads that a process has had.
    pub fn cpu_time(pid: u32) -> Result<Duration> {
        Ok(clock_getcpuclockid(Pid::from_raw(pid.try_into()?))?.now()?.into())
    }
}

/// Lets the workspace build on other systems.
#[cfg(not(target_os = "linux"))]
mod system {
    use anyhow::{Result, bail};

    fn unsupported<T>() -> Result<T> {
        bail!("the benchmark needs Linux")
    }

    pub fn allowed_cores() -> Result<Vec<usize>> {
        unsupported()
    }

    pub fn pin(_core: usize) -> Result<()> {
        unsupported()
    }

    pub fn cpu_time(_pid: u32) -> Result<std::time::Duration> {
        unsupported()
    }
}
