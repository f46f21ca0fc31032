//! `Size::memory` against what the allocator hands out. It is a program of its own, with one test,
//! because the allocator counts for every thread.

use std::alloc::System;

use a2akit_core::{Artifact, Measure, Task, TaskArtifactUpdateEvent, json};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// About what an allocator loses on each block.
const BYTES_PER_BLOCK: usize = 8;

fn compare(name: &str, build: impl Fn() -> Task) {
    let region = Region::new(ALLOCATOR);
    let task = build();
    let change = region.change();
    let blocks = change.allocations - change.deallocations;
    let held = change.bytes_allocated - change.bytes_deallocated + blocks * BYTES_PER_BLOCK;
    let ratio = held as f64 / task.size().memory() as f64;
    assert!((0.4..1.15).contains(&ratio), "{name} holds {ratio:.2} times what is counted");
}

#[test]
fn a_task_holds_about_what_its_size_says() {
    for (name, frame, item) in [
        ("rows", r#"{"artifacts":[{"parts":[{"data":[@]}]}]}"#, r#"{"id":#,"ok":true}"#),
        ("text parts", r#"{"artifacts":[{"parts":[@]}]}"#, r#"{"text":"a"}"#),
        ("data parts", r#"{"artifacts":[{"parts":[@]}]}"#, r#"{"data":#}"#),
        ("named files", r#"{"artifacts":[{"parts":[@]}]}"#, r#"{"raw":"YQ==","filename":"f"}"#),
        ("artifacts", r#"{"artifacts":[@]}"#, r#"{"artifactId":"a#","parts":[{"text":"a"}]}"#),
        (
            "messages",
            r#"{"history":[@]}"#,
            r#"{"messageId":"m#","taskId":"t","parts":[{"text":"a"}]}"#,
        ),
        ("extensions", r#"{"history":[{"extensions":[@]}]}"#, r#""e""#),
        ("references", r#"{"history":[{"referenceTaskIds":[@]}]}"#, r#""t""#),
        ("metadata keys", r#"{"metadata":{@}}"#, r#""k#":"v""#),
        ("metadata rows", r#"{"metadata":{"rows":[@]}}"#, r#"{"id":#}"#),
    ] {
        let items = (10_000..15_000).map(|index| item.replace('#', &index.to_string()));
        let text = frame.replace('@', &items.collect::<Vec<_>>().join(","));
        compare(name, || json::read(&text).unwrap());
    }
    compare("streamed text", || {
        let mut task = Task::default();
        let chunk = TaskArtifactUpdateEvent::new(Artifact::new("token ").id("a")).append(true);
        for _ in 0..20_000 {
            task.apply(chunk.clone().into());
        }
        task
    });
}
