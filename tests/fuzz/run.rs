//! Running cases, and telling which failed.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use a2akit_tests::setting;
use fastrand::Rng;

const FAILURES_SHOWN: usize = 8;

/// A generator for each case.
pub fn cases(usually: u64) -> impl Iterator<Item = Rng> {
    let mut seeds = Rng::with_seed(setting("A2A_FUZZ_SEED").unwrap_or(1));
    (0..setting("A2A_FUZZ_CASES").unwrap_or(usually)).map(move |_| seeds.fork())
}

/// Checks many inputs. `check` tells whether its decoder took the input.
pub fn fuzz<T: Debug>(make: impl Fn(&mut Rng) -> T, check: impl Fn(&T) -> bool) {
    let (mut outcomes, mut failures) = (Outcomes::default(), 0);
    for mut rng in cases(1000) {
        let input = make(&mut rng);
        match catch_unwind(AssertUnwindSafe(|| check(&input))) {
            Ok(is_taken) => outcomes.add(is_taken),
            Err(_) => {
                eprintln!("the input was {input:?}");
                failures += 1;
                assert!(failures < FAILURES_SHOWN);
            }
        }
    }
    assert_eq!(failures, 0);
    outcomes.assert_mixed();
}

#[derive(Debug, Default)]
pub struct Outcomes {
    taken: u64,
    refused: u64,
}

impl Outcomes {
    pub fn add(&mut self, is_taken: bool) {
        *(if is_taken { &mut self.taken } else { &mut self.refused }) += 1;
    }

    /// Mutations that were all taken, or all refused, would have shown little.
    pub fn assert_mixed(self) {
        println!("{self:?}");
        assert!(self.taken > 0 && self.refused > 0);
    }
}

/// Like `assert_eq`, but shows only where two long values begin to differ.
#[track_caller]
pub fn assert_same<T: Debug + PartialEq>(first: &T, again: &T) {
    if first != again {
        let texts = [first, again].map(|it| format!("{it:?}"));
        let same = texts[0].chars().zip(texts[1].chars()).take_while(|(a, b)| a == b).count();
        let [first, again] =
            texts.map(|it| String::from_iter(it.chars().skip(same.saturating_sub(60)).take(160)));
        panic!("a round trip changed\n  {first}\nto\n  {again}");
    }
}
