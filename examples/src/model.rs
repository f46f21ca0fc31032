//! The options by which the examples choose their model.

use a2akit::prelude::*;

/// A model and its provider.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ModelArgs {
    /// The model's name at its provider
    #[arg(long, env = "A2A_MODEL", value_name = "NAME")]
    pub model: Option<String>,
    /// openai, which reads OPENAI_API_KEY and OPENAI_BASE_URL; responses or chat, to choose its API;
    /// or with the feature genai, anthropic, gemini and others
    #[arg(long, env = "A2A_PROVIDER", value_name = "NAME", default_value = "openai")]
    pub provider: String,
}

impl ModelArgs {
    /// An agent on the model, if one is named.
    pub fn agent(&self) -> Result<Option<AIAgent>> {
        let Some(name) = &self.model else { return Ok(None) };
        Ok(Some(match self.provider.as_str() {
            "openai" => AIAgent::new(OpenAI::from_env()?, name),
            "responses" => AIAgent::new(OpenAI::from_env()?.responses(), name),
            "chat" => AIAgent::new(OpenAI::from_env()?.chat_completions(), name),
            #[cfg(feature = "genai")]
            other => AIAgent::new(a2akit::GenAI::from_env(other)?, name),
            #[cfg(not(feature = "genai"))]
            other => bail!("the provider {other:?} needs `--features genai` after `cargo run`"),
        }))
    }
}
