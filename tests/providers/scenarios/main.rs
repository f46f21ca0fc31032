//! The same scenarios over every provider, each against a server that imitates its API.
//!
//! `server` plays a script in the terms that all APIs share. Each API's module writes that as the API's
//! events, and reads a request back into those terms. Anthropic and Gemini need the feature `genai`.

#[cfg(feature = "genai")]
mod anthropic;
mod chat;
#[cfg(feature = "genai")]
mod gemini;
mod responses;
mod scenarios;
mod server;

/// Makes a test of each scenario, for the module's `API`.
macro_rules! test_every_scenario {
    () => {
        crate::test_every_scenario!(
            text_streams_and_its_tokens_are_counted,
            parallel_calls_and_their_reasoning_go_back,
            a_later_task_has_the_earlier_one,
            a_typed_answer_has_its_fields_in_order,
            an_image_and_a_pdf_reach_the_model,
            a_busy_server_is_tried_again_but_not_for_ever,
            a_refused_key_is_not_tried_again_nor_shown,
            only_a_reply_that_the_model_has_ended_counts,
            a_silent_server_times_out,
            a_fallback_gets_the_conversation_without_the_others_reasoning,
            a_reply_has_limits
        );
    };
    ($($scenario:ident),+) => {$(
        #[tokio::test]
        async fn $scenario() {
            crate::scenarios::$scenario(&API).await;
        }
    )+};
}
use test_every_scenario;
