//! A Hugging Face repository of GGUF models: its id, which of its files to load, and what is already on the disk.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::is_gguf;

/// In order of how well they trade size for quality.
const QUANTISATIONS: [&str; 5] = ["q4_k_m", "q4_k_s", "q4_0", "q5_k_m", "q8_0"];
/// A file that holds the name of the model file which was chosen when no quantisation was asked for.
const DEFAULT_MARKER: &str = "usual";
/// A model in several files has this in the name of its first.
pub(super) const FIRST_PART: &str = "-00001-of-";

pub(crate) struct Repository {
    /// `owner/repo`, safe in a path and a URL.
    pub name: String,
    /// In lower case.
    pub quantisation: Option<String>,
}

impl Repository {
    /// Reads `owner/repo` or `owner/repo:quantisation`.
    pub fn parse(id: &str) -> Option<Self> {
        let (name, quantisation) = match id.split_once(':') {
            Some((name, tag)) => (name, Some(tag)),
            None => (id, None),
        };
        let (owner, repository) = name.split_once('/')?;
        let valid = is_safe_name(owner)
            && is_safe_name(repository)
            && quantisation.is_none_or(is_safe_name);
        if !valid {
            return None;
        }
        Some(Self {
            name: name.to_owned(),
            quantisation: quantisation.map(str::to_ascii_lowercase),
        })
    }

    pub fn folder(&self, data_dir: &Path) -> PathBuf {
        data_dir.join("models").join(&self.name)
    }

    /// The name of the file to load, if it was downloaded.
    ///
    /// Without a quantisation, a file that was fetched for another one must not stand in for a better one on the hub.
    pub fn file_on_disk(&self, folder: &Path) -> Option<String> {
        let mut names = names_in(folder);
        if self.quantisation.is_none() {
            let default = fs::read_to_string(folder.join(DEFAULT_MARKER)).unwrap_or_default();
            names.retain(|name| *name == default || has_tag(name, QUANTISATIONS[0]));
        }
        let chosen = self.choose_file(names.iter().map(String::as_str))?;
        Some(chosen.to_owned())
    }

    /// Notes which file was downloaded for an id without a quantisation, so that `file_on_disk` finds it.
    pub fn remember_default(&self, folder: &Path, name: &str) -> io::Result<()> {
        if self.quantisation.is_none() {
            fs::write(folder.join(DEFAULT_MARKER), name)?;
        }
        Ok(())
    }

    /// The file to load: the one with the best quantisation, and of those the one with the shortest name.
    pub fn choose_file<'a>(&self, paths: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        let mut candidates = Vec::new();
        for path in paths {
            let name = file_name(path);
            if is_loadable(name)
                && let Some(rank) = self.quantisation_rank(name)
            {
                candidates.push((rank, name.len(), path));
            }
        }
        let (_, _, best) = candidates.into_iter().min()?;
        Some(best)
    }

    /// Lower is better. None if the id asks for a quantisation that this file does not have.
    fn quantisation_rank(&self, name: &str) -> Option<usize> {
        if let Some(wanted) = &self.quantisation {
            return has_tag(name, wanted).then_some(0);
        }
        let rank = QUANTISATIONS.iter().position(|tag| has_tag(name, tag));
        Some(rank.unwrap_or(usize::MAX))
    }

    /// The ids of the models in the repository's folder. The default file's id has no quantisation.
    fn ids_on_disk(&self, data_dir: &Path) -> Vec<String> {
        let folder = self.folder(data_dir);
        let default = self.file_on_disk(&folder);
        let mut ids = Vec::new();
        for file in names_in(&folder) {
            if default.as_ref() == Some(&file) {
                ids.push(self.name.clone());
            } else if is_loadable(&file)
                && let Some(tag) = quantisation_tag(&file)
            {
                ids.push(format!("{}:{tag}", self.name));
            }
        }
        ids
    }
}

/// The ids that need no download.
pub(super) fn downloaded_ids(data_dir: &Path) -> Vec<String> {
    let root = data_dir.join("models");
    let mut ids = Vec::new();
    for owner in names_in(&root) {
        for name in names_in(&root.join(&owner)) {
            let repository = Repository {
                name: format!("{owner}/{name}"),
                quantisation: None,
            };
            ids.extend(repository.ids_on_disk(data_dir));
        }
    }
    ids
}

/// Whether `llama-server` can be started on this file. Later parts, vision projectors and importance matrices are
/// GGUF files too.
fn is_loadable(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_later_part = name.contains("-of-0") && !name.contains(FIRST_PART);
    is_gguf(&name) && !is_later_part && !name.contains("mmproj") && !name.contains("imatrix")
}

/// The last word before a file's part number and extension: `Q8_0` in `model-Q8_0-00001-of-00002.gguf`.
fn quantisation_tag(name: &str) -> Option<&str> {
    let (stem, _extension) = name.rsplit_once('.')?;
    let before_part = stem.split(FIRST_PART).next()?;
    before_part.rsplit(['-', '.']).next()
}

/// Whether a file's name has this lower-case tag as whole words, so that `f16` is not found in `bf16`.
fn has_tag(name: &str, tag: &str) -> bool {
    let name = format!("-{}", name.to_ascii_lowercase());
    let is_whole = |at: usize| {
        name[..at].ends_with(['-', '.', '_']) && name[at + tag.len()..].starts_with(['-', '.'])
    };
    name.match_indices(tag).any(|(at, _)| is_whole(at))
}

pub(super) fn is_safe_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-+".contains(&byte);
    (1..=200).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(allowed)
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The sorted names in a folder. A folder that cannot be read has none.
pub(super) fn names_in(folder: &Path) -> Vec<String> {
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut names: Vec<String> = entries
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}
