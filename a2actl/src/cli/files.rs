//! Reading the user's files, and saving those that an agent sends.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// No task can hold more by default, and a mistaken name must not use up the memory.
const MAX_READ_BYTES: u64 = 256 << 20;
/// Leaves room for a number within the 255 bytes that file systems allow.
const MAX_STEM_CHARS: usize = 48;
const MAX_EXTENSION_CHARS: usize = 12;

/// A file's bytes, or those of standard input for `-`.
pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read_from =
        |source: &mut dyn Read| source.take(MAX_READ_BYTES + 1).read_to_end(&mut bytes);
    let (name, read) = match path.to_str() {
        Some("-") => ("standard input".into(), read_from(&mut io::stdin())),
        _ => (path.to_string_lossy(), File::open(path).and_then(|mut it| read_from(&mut it))),
    };
    let size = read.with_context(|| format!("{name} cannot be read"))?;
    ensure!(size as u64 <= MAX_READ_BYTES, "{name} is over the limit of {MAX_READ_BYTES} bytes");
    Ok(bytes)
}

/// Saves into `folder` under a name like the proposed one. It never overwrites or follows a link.
pub(super) fn save(folder: &Path, proposed: &str, bytes: &[u8]) -> Result<PathBuf> {
    let (stem, extension) = safe_name(proposed);
    let attempt = || -> io::Result<PathBuf> {
        std::fs::create_dir_all(folder)?;
        let mut path = folder.join(format!("{stem}{extension}"));
        for number in 2_u64.. {
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    path = folder.join(format!("{stem}-{number}{extension}"));
                }
                file => {
                    file?.write_all(bytes)?;
                    break;
                }
            }
        }
        Ok(path)
    };
    attempt().with_context(|| format!("a file cannot be saved in {}", folder.display()))
}

/// The stem, and the extension with its dot. They name no folder, hidden file, option or device.
fn safe_name(proposed: &str) -> (String, String) {
    let last = proposed.rsplit(['/', '\\']).next().unwrap_or_default();
    let is_plain = |it: char| it.is_alphanumeric() || matches!(it, '.' | '-');
    let name = last.replace(|it| !is_plain(it), "_");
    let name = name.trim_matches(['.', '-']);
    let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
    let first_word = stem.split('.').next().unwrap_or_default().to_ascii_uppercase();
    let device = first_word.trim_end_matches(char::is_numeric);
    let prefix = match device {
        "CON" | "PRN" | "AUX" | "NUL" | "COM" | "LPT" => "file-",
        _ if stem.is_empty() => "file",
        _ => "",
    };
    (format!("{prefix}{stem:.MAX_STEM_CHARS$}"), format!("{extension:.MAX_EXTENSION_CHARS$}"))
}
