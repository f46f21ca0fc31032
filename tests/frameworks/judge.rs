//! Holds each conversation of the script, and compares what the user saw with what is right.

use a2akit_tests::Framework;

use crate::ours;

/// The user's turns, and what the user should see after each. A `*` stands for any text.
const SCENARIOS: [(&[&str], &[&str]); 6] = [
    (&["#plain"], &["It is Paris."]),
    (&["#stream"], &["It is Paris."]),
    (&["#ask", "France"], &["Which country?", "France has Paris."]),
    (&["#file"], &["The file says Lyon."]),
    (&["#report"], &["It is Paris.[file: Lyon]"]),
    (&["#fail"], &["[error: *the model*]"]),
];

/// A framework's own fault: the cases that it affects, and what the user sees in them.
///
/// A case is named `AGENT MODE SCENARIO`, as in `executor stream #ask`, and a `*` stands for any
/// text. The agent is our `executor`, our `llm` agent or `theirs`, and the mode is `send` or `stream`.
/// The first fault that fits a case counts.
pub type Fault = (&'static str, &'static [&'static str]);

/// Collects every wrong result, so that one run shows them all.
pub struct Judge {
    faults: &'static [Fault],
    wrong: Vec<String>,
}

impl Judge {
    pub fn new(faults: &'static [Fault]) -> Self {
        Self { faults, wrong: Vec::new() }
    }

    pub async fn both_directions(mut self, mut framework: Framework) {
        self.they_call(&mut framework).await;
        self.we_call(framework.agent_url()).await;
        self.finish(framework);
    }

    /// The framework's client calls both of our agents.
    pub async fn they_call(&mut self, framework: &mut Framework) {
        let agents = ours::Agents::start().await;
        for (agent, url) in [("executor", agents.executor.url()), ("llm", agents.llm.url())] {
            for (mode, stream) in [("send", false), ("stream", true)] {
                for (turns, right) in SCENARIOS {
                    // A model gives only text.
                    if agent == "llm" && turns == ["#report"] {
                        continue;
                    }
                    let seen = framework.converse(&url, turns, stream).await;
                    self.compare(&format!("{agent} {mode} {}", turns[0]), &seen, right);
                }
            }
        }
    }

    /// Our client calls the framework's agent.
    pub async fn we_call(&mut self, url: &str) {
        for (mode, stream) in [("send", false), ("stream", true)] {
            for (turns, right) in SCENARIOS {
                let seen = ours::converse(url, turns, stream).await;
                self.compare(&format!("theirs {mode} {}", turns[0]), &seen, right);
            }
        }
    }

    fn compare(&mut self, case: &str, seen: &[String], right: &[&str]) {
        let fault = self.faults.iter().find(|(cases, _)| matches(cases, case));
        let expected = fault.map_or(right, |(_, expected)| expected);
        let is_expected = seen.len() == expected.len()
            && expected.iter().zip(seen).all(|(pattern, text)| matches(pattern, text));
        if !is_expected {
            self.wrong.push(format!("{case}: saw {seen:?}, not {expected:?}"));
        }
    }

    pub fn finish(self, framework: Framework) {
        framework.assert_offline();
        assert!(self.wrong.is_empty(), "\n{}", self.wrong.join("\n"));
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(start).is_some_and(|text| {
        (0..=text.len()).filter_map(|index| text.get(index..)).any(|end| matches(rest, end))
    })
}
