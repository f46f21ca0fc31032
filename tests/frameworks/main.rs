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

use a2akit_tests::Framework;

use crate::judge::Judge;

const PARIS: &[&str] = &["It is Paris."];
/// The answer to the question came without the conversation that it belongs to.
const FORGOTTEN: &[&str] = &["Which country?", "That is not in the script."];
const NO_FILE: &[&str] = &["No file came."];

#[tokio::test]
async fn adk() {
    let judge = Judge::new(&[("executor stream #stream", &["is."])]);
    judge.both_directions(Framework::start("adk").await).await;
}

#[tokio::test]
async fn crewai() {
    let judge = Judge::new(&[
        ("executor stream #stream", &["It  is  Par is."]),
        ("* #report", PARIS),
        ("theirs * #ask", FORGOTTEN),
    ]);
    judge.both_directions(Framework::start("crewai").await).await;
}

#[tokio::test]
async fn langgraph() {
    let framework = Framework::start("langgraph").await;
    let mut judge = Judge::new(&[("theirs * #file", &["[error: *Unsupported part type*]"])]);
    judge.we_call(framework.agent_url()).await;
    judge.finish(framework);
}

#[tokio::test]
async fn litellm() {
    let mut framework = Framework::start("litellm").await;
    let mut judge = Judge::new(&[("* #file", NO_FILE), ("* #report", PARIS)]);
    judge.they_call(&mut framework).await;
    judge.finish(framework);
}

#[tokio::test]
async fn mastra() {
    let judge = Judge::new(&[("theirs * #report", PARIS)]);
    judge.both_directions(Framework::start("mastra").await).await;
}

#[tokio::test]
async fn microsoft() {
    let framework = Framework::start("microsoft").await;
    let mut judge = Judge::new(&[("theirs * #ask", FORGOTTEN), ("theirs * #file", NO_FILE)]);
    judge.we_call(&format!("{}/streaming", framework.agent_url())).await;
    judge.both_directions(framework).await;
}

#[tokio::test]
async fn pydantic_ai() {
    let judge = Judge::new(&[("theirs * #report", PARIS)]);
    judge.both_directions(Framework::start("pydantic_ai").await).await;
}

#[tokio::test]
async fn strands() {
    let judge =
        Judge::new(&[("executor * #stream", &["It \nis \nPar\nis."]), ("* #report", PARIS)]);
    judge.both_directions(Framework::start("strands").await).await;
}
