//! The template's own test runs as an example, and `.ci/suites packages` builds a whole project.

use std::fs;
use std::path::Path;

use serde_json::json;
use toml_edit::DocumentMut;

use crate::support::Shell;

/// One key of the project's dependency on a2akit.
fn dependency(shell: &Shell, project: &str, key: &str) -> String {
    let text = fs::read_to_string(shell.path(project).join("Cargo.toml")).unwrap();
    let manifest: DocumentMut = text.parse().unwrap();
    assert_eq!(manifest["package"]["name"].as_str(), Some(project));
    manifest["dependencies"]["a2akit"][key].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_project_depends_on_the_checkout_that_a2actl_was_built_in() {
    let shell = Shell::new(&[]);
    let said = shell.run("new my-agent").await.text();
    let checkout = dependency(&shell, "my-agent", "path");
    assert_eq!(Path::new(&checkout).join("a2actl"), Path::new(env!("CARGO_MANIFEST_DIR")));
    assert!(said.contains(&checkout), "{said}");
    let main = fs::read_to_string(shell.path("my-agent/src/main.rs")).unwrap();
    assert_eq!(main, include_str!("../../template/main.rs"));
}

#[tokio::test]
async fn a_project_depends_on_the_url_or_the_path_that_is_given() {
    let shell = Shell::new(&[]);
    let said = shell.run("new by_url --git file:///kit -o json").await.json();
    assert_eq!(
        (&said["folder"], &said["a2akit"]["git"]),
        (&json!("by_url"), &json!("file:///kit"))
    );
    assert_eq!(dependency(&shell, "by_url", "git"), "file:///kit");

    fs::create_dir(shell.path("Ada's {name}")).unwrap();
    shell.write("Ada's {name}/Cargo.toml", "[package]\nname = 'a2akit'");
    shell.run("new by-path --path Ada's~{name}").await.text();
    let from_the_project = shell.path("by-path").join(dependency(&shell, "by-path", "path"));
    assert!(from_the_project.ends_with("Ada's {name}") && from_the_project.is_dir());
}

#[tokio::test]
async fn a_refusal_says_why_and_writes_nothing() {
    let shell = Shell::new(&[]);
    fs::create_dir(shell.path("taken")).unwrap();
    for (arguments, cause) in [
        ("taken", "taken exists already"),
        ("", "begin with a letter"),
        ("7up", "begin with a letter"),
        ("taken/inner", "only ASCII letters"),
        ("two~words", "only ASCII letters"),
        ("tenki天気", "only ASCII letters"),
        ("build", "Cargo keeps that name"),
        ("a2akit-core", "a2akit's own packages"),
        ("fine --path taken", "no Cargo.toml of a2akit"),
        ("fine --git host:kit.git", "a URL with a scheme"),
        ("fine --git file:///kit --path taken", "cannot be used with"),
    ] {
        shell.run(&format!("new {arguments}")).await.fails_with(cause);
    }
    assert_eq!(fs::read_dir(shell.path(".")).unwrap().count(), 1);
    assert_eq!(fs::read_dir(shell.path("taken")).unwrap().count(), 0);
}
