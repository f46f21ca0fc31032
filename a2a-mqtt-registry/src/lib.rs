//! Registering and discovering A2A agents on an MQTT 5 broker.
//!
//! An agent keeps its card on the broker with a [`Registration`]. A caller finds agents in a
//! [`Directory`], which is a live local copy of the cards.
//!
//! ```
//! use a2akit_core::{AgentCard, AgentInterface, AgentSkill};
//! use a2akit_mqtt_registry::{Directory, Query, Registration, RegistrationOptions};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), a2akit_core::A2AError> {
//! # let broker = a2akit_broker::Broker::start("127.0.0.1:0").await?;
//! # let broker_url = broker.url();
//! let options = RegistrationOptions::new(&broker_url, "com.example/demo/greeter".parse()?);
//! let registration = Registration::start(options, |ip| {
//!     let endpoint = std::net::SocketAddr::new(ip, 8080);
//!     AgentCard::new("Greeter", "Greets you back", "0.1.0")
//!         .skill(AgentSkill::new("greetings", "Greetings", "Answers a greeting"))
//!         .interface(AgentInterface::json_rpc(format!("http://{endpoint}/a2a")))
//! })
//! .await?;
//!
//! let directory = Directory::connect(&broker_url).await?;
//! let agent = directory.wait_for(&Query::skill("greetings")).await;
//! assert_eq!(agent.card().name, "Greeter");
//!
//! registration.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! The source has one folder for each of the crate's jobs: `connection` talks to the broker,
//! `discovery` publishes and follows cards, and [`calls`] carries requests and replies.

mod address;
pub mod calls;
mod connection;
mod discovery;

pub use address::AgentAddress;
pub use connection::{BrokerOptions, Subscription, TopicMessage};
pub use discovery::directory::{
    AgentEntry, Directory, DirectoryEvent, DirectoryWatch, Query, UnreadableCard,
};
pub use discovery::editor::CardEditor;
pub use discovery::presence::{AgentStatus, StatusSource};
pub use discovery::registration::{
    CardRefresher, Departure, EventPublisher, Registration, RegistrationOptions, RegistrationState,
};
pub use discovery::validation::{CardProblem, CardReport, card_object, card_problems};
