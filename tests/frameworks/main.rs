//! a2akit against other agent frameworks, in each direction that they have.
//! `.ci/suites frameworks` installs them.
//!
//! Every agent, theirs and ours, follows one script:
//!
//! | The message has | The agent |
//! |---|---|
//! | `#plain` | answers `It is Paris.` in one piece |
//! | `#stream` | gives the same answer in several tokens |
//! | `#ask` | asks `Which country?`, and after `France` answers `France has Paris.` |
//! | `#file` | tells whether a file with the text `Lyon` came with the message |
//! | `#report` | answers `It is Paris.` with such a file |
//! | `#fail` | fails |
//!
//! The tests judge the text that a user finally sees. Where a framework's own fault changes it, the
//! test names that text, and `docs/compatibility.md` has the fault.

mod judge;
mod ours;

use a2akit::json;
use a2akit::prelude::*;
use a2akit_tests::Framework;

use crate::judge::Judge;

/// The answer has come without its file.
const ONLY_TEXT: &[&str] = &["It is Paris."];
/// The question's answer has come without the conversation that it belongs to.
const FORGOTTEN: &[&str] = &["Which country?", "That is not in the script."];
const NO_FILE: &[&str] = &["No file came."];
/// The reason of a failure is shown as if it were an answer.
const UNMARKED_FAILURE: &[&str] = &["the model*"];

#[tokio::test]
async fn adk() {
    let judge = Judge::new(&[
        ("executor stream #stream", &["is."]),
        ("theirs * #fail", &["[error: *Agent execution failed*]"]),
    ]);
    judge.both_directions(Framework::start("adk").await).await;
}

#[tokio::test]
async fn crewai() {
    let judge = Judge::new(&[
        ("executor stream #stream", &["It  is  Par is."]),
        ("* #report", ONLY_TEXT),
        ("theirs * #ask", FORGOTTEN),
        ("* send #ask", &["Which country?", "Which country? France has Paris."]),
        ("executor * #fail", UNMARKED_FAILURE),
        ("llm * #fail", UNMARKED_FAILURE),
    ]);
    judge.both_directions(Framework::start("crewai").await).await;
}

#[tokio::test]
async fn langgraph() {
    let framework = Framework::start("langgraph").await;
    let mut judge = Judge::new(&[
        ("theirs * #file", &["[error: *Unsupported part type*]"]),
        ("theirs send #fail", &["[error: *Error executing assistant*]"]),
    ]);
    judge.we_call(framework.agent_url()).await;
    judge.finish(framework);
}

#[tokio::test]
async fn litellm() {
    let mut framework = Framework::start("litellm").await;
    let mut judge = Judge::new(&[
        ("* #file", NO_FILE),
        ("* #report", ONLY_TEXT),
        ("* #fail", UNMARKED_FAILURE),
    ]);
    judge.they_call(&mut framework).await;
    judge.finish(framework);
}

#[tokio::test]
async fn mastra() {
    let judge = Judge::new(&[
        ("executor * #file", NO_FILE),
        ("llm * #file", NO_FILE),
        ("* #report", ONLY_TEXT),
        ("executor send #fail", UNMARKED_FAILURE),
        ("llm send #fail", UNMARKED_FAILURE),
        ("executor stream #fail", &[""]),
        ("llm stream #fail", &[""]),
    ]);
    judge.both_directions(Framework::start("mastra").await).await;
}

#[tokio::test]
async fn microsoft() {
    let framework = Framework::start("microsoft").await;
    let mut judge = Judge::new(&[
        ("executor * #fail", UNMARKED_FAILURE),
        ("llm * #fail", UNMARKED_FAILURE),
        ("theirs * #ask", FORGOTTEN),
        ("theirs * #file", NO_FILE),
    ]);
    judge.we_call(&format!("{}/streaming", framework.agent_url())).await;
    judge.both_directions(framework).await;
}

#[tokio::test]
async fn pydantic_ai() {
    let judge = Judge::new(&[("* #report", ONLY_TEXT), ("theirs * #fail", &["[error: *]"])]);
    judge.both_directions(Framework::start("pydantic_ai").await).await;
}

#[tokio::test]
async fn strands() {
    let framework = Framework::start("strands").await;
    let judge = Judge::new(&[
        ("executor * #stream", &["It \nis \nPar\nis."]),
        ("* #report", ONLY_TEXT),
        ("theirs * #ask", &["*Which country?", "[error: *awaiting an interrupt response*]"]),
        ("* #ask", FORGOTTEN),
        ("theirs * #fail", &["[error: *Agent execution failed]"]),
    ]);
    assert_eq!(answer_an_interrupt(framework.agent_url()).await.unwrap(), "France has Paris.\n");
    judge.both_directions(framework).await;
}

/// Strands takes the answer to its question only as data.
async fn answer_an_interrupt(url: &str) -> Result<String> {
    let mut chat = A2AClient::connect(url).await?.conversation();
    let question = chat.ask("#ask").await?;
    let interrupts = question.answer().parts().find_map(Part::as_data).unwrap().clone();
    let id = &interrupts["interrupts"][0]["interruptId"];
    let answer = json!({"interruptResponse": {"interruptId": id, "response": "France"}});
    Ok(chat.ask(Part::data(&answer)?).await?.text().into_owned())
}
