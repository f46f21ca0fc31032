//! The command line of a2akit, and its dashboard for use in other programs.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> Result<(), a2akit_core::A2AError> {
//! let broker = a2akit_broker::Broker::start("127.0.0.1:0").await?;
//! let dashboard = a2actl::Dashboard::of(&broker).start("127.0.0.1:0").await?;
//! println!("Open {}", dashboard.link());
//! # Ok(())
//! # }
//! ```

mod bridge;
mod caller;
mod card_file;
mod cli;
mod dashboard;
mod gateway;
mod mcp;
mod relayed_card;
mod source;
mod status_note;

pub use cli::run;
pub use dashboard::{Dashboard, DashboardBuilder};
