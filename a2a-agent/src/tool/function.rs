//! Tools made of async functions.

use std::marker::PhantomData;

use anyhow::Result;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Tool, ToolContext, ToolError, ToolSpec};
use crate::schema::Form;

/// Makes a tool of an async function whose argument is a struct. The struct gives the schema, with
/// its doc comments as descriptions. The model gets the result as JSON, or a string as it is.
///
/// ```
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Sum {
///     /// The numbers to add
///     terms: Vec<f64>,
/// }
///
/// let add = a2akit_agent::tool_fn("add", "Adds numbers", |sum: Sum| async move {
///     Ok(sum.terms.iter().sum::<f64>())
/// });
/// ```
pub fn tool_fn<F, Arguments, Call, Output>(
    name: &str,
    description: &str,
    function: F,
) -> impl Tool + use<F, Arguments, Call, Output>
where
    F: Fn(Arguments) -> Call + Send + Sync + 'static,
    Arguments: DeserializeOwned + JsonSchema + 'static,
    Call: Future<Output = Result<Output>> + Send,
    Output: Serialize,
{
    FnTool::new(name, description, move |arguments, _: ToolContext| function(arguments))
}

/// Like [`tool_fn`], for a function that also takes a [`ToolContext`].
///
/// ```
/// use a2akit_agent::{ToolContext, tool_with};
///
/// #[derive(Clone)]
/// struct Shop(String);
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Order {
///     number: u32,
/// }
///
/// async fn link(order: Order, context: ToolContext) -> anyhow::Result<String> {
///     let Shop(url) = context.state()?;
///     Ok(format!("{url}/orders/{}", order.number))
/// }
///
/// let tool = tool_with("link", "Gives the link to an order", link);
/// ```
pub fn tool_with<F, Arguments, Call, Output>(
    name: &str,
    description: &str,
    function: F,
) -> impl Tool + use<F, Arguments, Call, Output>
where
    F: Fn(Arguments, ToolContext) -> Call + Send + Sync + 'static,
    Arguments: DeserializeOwned + JsonSchema + 'static,
    Call: Future<Output = Result<Output>> + Send,
    Output: Serialize,
{
    FnTool::new(name, description, function)
}

struct FnTool<F, Arguments> {
    spec: ToolSpec,
    form: Form,
    function: F,
    arguments: PhantomData<fn(Arguments)>,
}

impl<F, Arguments: DeserializeOwned + JsonSchema> FnTool<F, Arguments> {
    fn new(name: &str, description: &str, function: F) -> Self {
        let (form, schema) = Form::of::<Arguments>();
        let spec = ToolSpec::new(name, description, schema);
        Self { spec, form, function, arguments: PhantomData }
    }

    fn read(&self, arguments: Value) -> Result<Arguments, ToolError> {
        self.form.read(arguments).map_err(ToolError::of_arguments)
    }
}

#[async_trait]
impl<F, Arguments, Call, Output> Tool for FnTool<F, Arguments>
where
    F: Fn(Arguments, ToolContext) -> Call + Send + Sync + 'static,
    Arguments: DeserializeOwned + JsonSchema + 'static,
    Call: Future<Output = Result<Output>> + Send,
    Output: Serialize,
{
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Value, context: ToolContext) -> Result<String> {
        let call = (self.function)(self.read(arguments)?, context);
        let json = serde_json::to_string(&call.await?)?;
        Ok(if json.starts_with('"') { serde_json::from_str(&json)? } else { json })
    }

    fn check(&self, arguments: &Value) -> Result<()> {
        self.read(arguments.clone())?;
        Ok(())
    }
}
