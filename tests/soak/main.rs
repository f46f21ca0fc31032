//! An agent in a process of its own, under long and rough use, and short of descriptors or memory.
#![cfg(target_os = "linux")]

mod agent;
mod mixed_work;
mod overload;
mod shortages;
mod work;
