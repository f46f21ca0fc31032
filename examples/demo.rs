//! A broker, four agents and a client, on free loopback ports.
//!
//! ```sh
//! cargo run --example demo
//! cargo run --example demo -- --serve    # stays up, with its dashboard
//! ```

use a2actl::Dashboard;
use a2akit::{Broker, DirectoryWatch, prelude::*};
use a2akit_examples::{
    concierge, crash_scene,
    greeting::{self, Greeting},
    transcript::{print, say},
    weather::{self, OpenMeteo, Weather, sample_server},
};
use clap::Parser;

const FREE_PORT: &str = "127.0.0.1:0";

/// Shows agents that register themselves, are discovered, and stream their answers.
#[derive(Parser)]
struct Args {
    /// Get real forecasts from Open-Meteo instead of sample data
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    model: a2akit_examples::model::ModelArgs,
    /// Stay up with a dashboard until Ctrl-C
    #[arg(long)]
    serve: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    if let Some(served) = crash_scene::serve_agent_if_asked().await {
        return served;
    }
    let args = Args::parse();
    let service = if args.live {
        OpenMeteo::public()?
    } else {
        OpenMeteo::at(&sample_server::start().await?)?
    };
    let broker = Broker::start(FREE_PORT).await?;
    print("An MQTT broker is listening at", &broker.url())?;
    let directory = Directory::connect(broker.url()).await?;
    let mut changes = directory.watch(Query::unit("demo"));

    print("\n1.", "Two agents start, and their cards appear in the directory.")?;
    let mut agents = Vec::new();
    for (server, address) in [
        (A2AServer::new(Greeting, greeting::card()), "com.example/demo/greeting"),
        (A2AServer::new(Weather { service }, weather::card()), "com.example/demo/weather"),
    ] {
        agents.push(server.registry(broker.url(), address).start(FREE_PORT).await?);
        print_next_arrival_or_exit(&mut changes).await?;
    }

    print("\n2.", "A client finds the skill `greetings`. Each answer is one message.")?;
    let greeter = A2AClient::discover(&directory, Query::skill("greetings")).await?;
    let mut chat = greeter.conversation();
    say(&mut chat, "Hello").await?;
    say(&mut chat, "こんにちは").await?;

    print("\n3.", "It finds the skill `weather-search`. The answer streams in as a task.")?;
    let forecaster = A2AClient::discover(&directory, Query::skill("weather-search")).await?;
    let mut chat = forecaster.conversation();
    say(&mut chat, "今日の大阪の天気は?").await?;

    print("\n4.", "Given no place, the agent asks for one, and remembers the day.")?;
    say(&mut chat, "明日の天気を教えて").await?;
    say(&mut chat, "東京").await?;

    print("\n5.", "An LLM agent joins. It finds the weather agent, and answers through it.")?;
    agents.push(concierge::start_for_demo(&args.model, &broker.url(), &directory).await?);
    print_next_arrival_or_exit(&mut changes).await?;
    let concierge = A2AClient::discover(&directory, Query::skill("concierge")).await?;
    say(&mut concierge.conversation(), "Will it rain in London tomorrow?").await?;

    print("\n6.", "A workflow refunds an order. Its task outlives its process.")?;
    crash_scene::play(&broker.url(), &directory).await?;

    if args.serve {
        serve_dashboard(&broker).await?;
    }

    print("\n7.", "The agents shut down, and their cards go.")?;
    for agent in agents {
        agent.shutdown().await;
        print_next_arrival_or_exit(&mut changes).await?;
    }
    broker.shutdown().await;
    Ok(())
}

async fn serve_dashboard(broker: &Broker) -> Result<()> {
    let dashboard = Dashboard::of(broker).start(FREE_PORT).await?;
    print("\nThe dashboard is at", &dashboard.link())?;
    print("In another terminal, try: a2actl registry list --broker", &broker.url())?;
    print("Press Ctrl-C", "to go on.")?;
    Ok(tokio::signal::ctrl_c().await?)
}

async fn print_next_arrival_or_exit(changes: &mut DirectoryWatch) -> Result<()> {
    while let Some(change) = changes.next().await {
        match change {
            DirectoryEvent::Added(agent) => {
                let card = agent.card();
                let skills: Vec<_> = card.skills.iter().map(|skill| skill.id.as_str()).collect();
                let about = format!("{}, skills: {}", card.name, skills.join(", "));
                return print("+", &format!("{} is {}: {about}", agent.address, agent.status));
            }
            DirectoryEvent::Removed(agent) => {
                return print("-", &format!("{} has gone", agent.address));
            }
            DirectoryEvent::Updated(_) | DirectoryEvent::Lagged => {}
        }
    }
    bail!("the directory has closed")
}
