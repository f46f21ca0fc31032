//! Where a new project takes a2akit from, as the crates are in no registry.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use toml_edit::{Array, DocumentMut, InlineTable};
use url::Url;

/// Its JSON has the keys of a dependency in `Cargo.toml`.
#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum Dependency {
    Git { git: String, rev: Option<String> },
    Checkout { path: String },
}

impl Dependency {
    pub fn git(url: String) -> Result<Self> {
        ensure!(
            Url::parse(&url).is_ok_and(|it| !it.cannot_be_a_base()),
            "--git needs a URL with a scheme, such as https://, ssh:// or file://"
        );
        Ok(Self::Git { git: url, rev: None })
    }

    pub fn checkout(folder: &Path) -> Result<Self> {
        let manifest = read_toml(&folder.join("Cargo.toml")).unwrap_or_default();
        let name = manifest.get("package").and_then(|package| package.get("name")?.as_str());
        ensure!(
            name == Some("a2akit"),
            "{} has no Cargo.toml of a2akit: give --path the top folder of a checkout",
            folder.display()
        );
        let path = std::path::absolute(folder)?;
        Ok(Self::Checkout { path: path.to_str().context("the path is not UTF-8")?.to_owned() })
    }

    /// The source that this program was built from, which is the one that its template fits.
    pub fn of_this_program() -> Option<Self> {
        // Cargo's record comes first: a git install is built in a cache, which Cargo may clear.
        let installed = || {
            let root = env::current_exe().ok()?.parent()?.parent()?.to_owned();
            Self::installed_from_git(&read_toml(&root.join(".crates.toml"))?)
        };
        installed().or_else(|| Self::checkout(Path::new(env!("CARGO_MANIFEST_DIR")).parent()?).ok())
    }

    /// The keys of `cargo install`'s record look like `NAME VERSION (git+URL?branch=B#COMMIT)`.
    fn installed_from_git(record: &DocumentMut) -> Option<Self> {
        let prefix = concat!("a2actl ", env!("CARGO_PKG_VERSION"), " (git+");
        let mut packages = record.get("v1")?.as_table()?.iter();
        let source = packages.find_map(|(key, _)| key.strip_prefix(prefix)?.strip_suffix(')'))?;
        let (url, commit) = source.rsplit_once('#')?;
        Some(Self::Git { git: url.split('?').next()?.to_owned(), rev: Some(commit.to_owned()) })
    }

    pub fn location(&self) -> &str {
        let (Self::Git { git: location, .. } | Self::Checkout { path: location }) = self;
        location
    }

    pub fn toml(&self) -> String {
        let mut table = match self {
            Self::Git { git, rev } => {
                [("git", git)].into_iter().chain(rev.iter().map(|rev| ("rev", rev))).collect()
            }
            Self::Checkout { path } => InlineTable::from_iter([("path", path)]),
        };
        table.insert("features", Array::from_iter(["cli"]).into());
        table.to_string()
    }
}

fn read_toml(file: &Path) -> Option<DocumentMut> {
    fs::read_to_string(file).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_git_install_of_a2actl_gives_a_url_and_a_commit() {
        let read = |package: &str, source: &str| {
            let key = format!("{package} {} ({source})", env!("CARGO_PKG_VERSION"));
            Dependency::installed_from_git(&format!("[v1]\n\"{key}\" = []").parse().unwrap())
        };
        assert_eq!(
            read("a2actl", "git+file:///kit?branch=next#1f2e").unwrap().toml(),
            r#"{ git = "file:///kit", rev = "1f2e", features = ["cli"] }"#
        );
        assert_eq!(read("a2actl", "path+file:///kit/a2actl"), None);
        assert_eq!(read("other", "git+file:///other#1f2e"), None);
    }
}
