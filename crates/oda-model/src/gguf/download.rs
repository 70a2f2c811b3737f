//! Fetching a GGUF model from Hugging Face into the data folder, from where an earlier try left off.
//!
//! A file has its name only once it is whole and its SHA-256 is right. Until then it ends in `.part`.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use oda_core::{Code, Refusal};
use reqwest::header::RANGE;
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use ring::digest::{Context, SHA256};
use serde_json::Value;
use tokio::io::{AsyncWriteExt, BufWriter};

use super::is_gguf;
use crate::fault::Fault;
use crate::keys::create_private_folder;
use crate::{Environment, http, provider};

const HUB: &str = "https://huggingface.co";
const TIMEOUT: Duration = Duration::from_secs(60);
/// In order of how well they trade size for quality.
const QUANTISATIONS: [&str; 5] = ["q4_k_m", "q4_k_s", "q4_0", "q5_k_m", "q8_0"];
/// Names the file that the hub's list gave when no quantisation was asked for.
const DEFAULT_MARKER: &str = "usual";

pub(crate) struct Repository {
    /// `owner/repo`, safe in a path and a URL.
    name: String,
    quantisation: Option<String>,
}

struct RemoteFile {
    path: String,
    bytes: u64,
    sha256: Option<String>,
}

struct Hub<'a> {
    client: Client,
    base: Url,
    token: Option<&'a str>,
}

/// Why a download stopped, in words.
struct DownloadError(String);

impl From<io::Error> for DownloadError {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<Fault> for DownloadError {
    fn from(fault: Fault) -> Self {
        Self(match fault.status {
            Some(401 | 403 | 404) => format!(
                "{}; check the name, and set HF_TOKEN if it is gated",
                fault.message
            ),
            _ => fault.message,
        })
    }
}

fn is_safe_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-+".contains(&byte);
    (1..=200).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(allowed)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

/// The ids that need no download.
pub(super) fn downloaded(data_dir: &Path) -> Vec<String> {
    let root = data_dir.join("models");
    let repositories = |owner: String| {
        names_in(&root.join(&owner))
            .into_iter()
            .map(move |r| format!("{owner}/{r}"))
    };
    let ids = |name: String| {
        let (folder, plain) = (
            root.join(&name),
            Repository {
                name: name.clone(),
                quantisation: None,
            },
        );
        let usual = plain.on_disk(&folder);
        let id = |file: &String| {
            let stem = plain
                .choose([file.as_str()].into_iter())?
                .rsplit_once('.')?
                .0;
            let tag = stem.split("-00001-of-").next()?.rsplit(['-', '.']).next()?;
            Some(if usual.as_ref() == Some(file) {
                name.clone()
            } else {
                format!("{name}:{tag}")
            })
        };
        names_in(&folder).iter().filter_map(id).collect::<Vec<_>>()
    };
    names_in(&root)
        .into_iter()
        .flat_map(repositories)
        .flat_map(ids)
        .collect()
}

/// Whether a file's name has this lower-case tag as whole words, so that `f16` is not found in `bf16`.
fn has_tag(name: &str, tag: &str) -> bool {
    let name = format!("-{}", name.to_ascii_lowercase());
    let is_whole = |at: usize| {
        name[..at].ends_with(['-', '.', '_']) && name[at + tag.len()..].starts_with(['-', '.'])
    };
    name.match_indices(tag).any(|(at, _)| is_whole(at))
}

impl Repository {
    pub fn parse(id: &str) -> Option<Self> {
        let (name, quantisation) = id
            .split_once(':')
            .map_or((id, None), |(name, tag)| (name, Some(tag)));
        let (owner, repository) = name.split_once('/')?;
        let valid = [owner, repository]
            .into_iter()
            .chain(quantisation)
            .all(is_safe_name);
        valid.then(|| Self {
            name: name.to_owned(),
            quantisation: quantisation.map(str::to_ascii_lowercase),
        })
    }

    /// The path of the model's first file. Once it is there, the network is not used.
    pub async fn fetch(
        &self,
        environment: &Environment,
        data_dir: &Path,
        progress: &(dyn Fn(String) + Sync),
    ) -> Result<PathBuf, Refusal> {
        let folder = data_dir.join("models").join(&self.name);
        if let Some(name) = self.on_disk(&folder) {
            return Ok(folder.join(name));
        }
        self.download(environment, &folder, progress)
            .await
            .map_err(|DownloadError(cause)| {
                let cause = environment
                    .variable("HF_TOKEN")
                    .map_or(cause.clone(), |token| cause.replace(token, "[key]"));
                let (name, cause) = (&self.name, oda_core::text::one_line(&cause, 500));
                let begun = names_in(&folder).iter().any(|file| file.ends_with(".part"));
                let advice = if begun {
                    "Another try goes on from there"
                } else {
                    "Try again, or name another model"
                };
                let message = format!("{name} could not be downloaded: {cause}. {advice}");
                Refusal::new(Code::ModelFailed, message)
            })
    }

    /// Without a quantisation, a file that was fetched for another one must not stand in for a better one on the hub.
    fn on_disk(&self, folder: &Path) -> Option<String> {
        let usual = fs::read_to_string(folder.join(DEFAULT_MARKER)).unwrap_or_default();
        let counts = |name: &&str| {
            self.quantisation.is_some() || *name == usual || has_tag(name, QUANTISATIONS[0])
        };
        self.choose(names_in(folder).iter().map(String::as_str).filter(counts))
            .map(str::to_owned)
    }

    /// The file to load: of a model in several files, the first.
    fn choose<'a>(&self, paths: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        let rank = |path: &str| {
            let name = file_name(path).to_ascii_lowercase();
            let is_later_part = name.contains("-of-0") && !name.contains("-00001-of-");
            if !is_gguf(&name)
                || is_later_part
                || name.contains("mmproj")
                || name.contains("imatrix")
            {
                return None;
            }
            let has = |tag: &str| has_tag(&name, tag);
            match &self.quantisation {
                Some(tag) => has(tag).then_some((0, name.len())),
                None => Some((
                    QUANTISATIONS
                        .into_iter()
                        .position(has)
                        .unwrap_or(usize::MAX),
                    name.len(),
                )),
            }
        };
        paths
            .filter_map(|path| Some((rank(path)?, path)))
            .min()
            .map(|(_, path)| path)
    }

    async fn download(
        &self,
        environment: &Environment,
        folder: &Path,
        progress: &(dyn Fn(String) + Sync),
    ) -> Result<PathBuf, DownloadError> {
        let hub = Hub::new(environment)?;
        let tree = hub
            .get(&format!("api/models/{}/tree/main", self.name))
            .header("accept", "application/json");
        let tree = http::fetch_json(tree, TIMEOUT).await?;
        let files: Vec<RemoteFile> = tree
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(RemoteFile::from_entry)
            .collect();
        let first = self
            .choose(files.iter().map(|file| file.path.as_str()))
            .ok_or_else(|| {
                let wanted = self
                    .quantisation
                    .as_ref()
                    .map(|tag| format!(" for {tag}"))
                    .unwrap_or_default();
                DownloadError(format!("it has no GGUF file{wanted}"))
            })?;
        let stem = first
            .split_once("-00001-of-")
            .map(|(stem, _)| format!("{stem}-0"));
        let is_part =
            |path: &str| path == first || stem.as_ref().is_some_and(|stem| path.starts_with(stem));
        let mut parts: Vec<&RemoteFile> = files.iter().filter(|file| is_part(&file.path)).collect();
        // The first file comes last, so that where it is, all are.
        parts.sort_by(|a, b| b.path.cmp(&a.path));

        create_private_folder(folder)?;
        let _lock = wait_for_lock(&folder.join("lock"), progress).await?;
        let total = parts
            .iter()
            .fold(0u64, |sum, part| sum.saturating_add(part.bytes))
            .max(1);
        let (mut before, mut shown) = (0u64, None);
        for part in parts {
            let mut report = |bytes: u64| {
                let percent = u128::from(before.saturating_add(bytes)) * 100 / u128::from(total);
                if shown.replace(percent) != Some(percent) {
                    progress(format!(
                        "Downloading {} ({:.1} GB): {percent}%",
                        self.name,
                        total as f64 / 1e9
                    ));
                }
            };
            let target = folder.join(file_name(&part.path));
            if !target.exists() {
                part.save(
                    hub.get(&format!("{}/resolve/main/{}", self.name, part.path)),
                    &target,
                    &mut report,
                )
                .await?;
            }
            before = before.saturating_add(part.bytes);
        }
        if self.quantisation.is_none() {
            fs::write(folder.join(DEFAULT_MARKER), file_name(first))?;
        }
        Ok(folder.join(file_name(first)))
    }
}

impl<'a> Hub<'a> {
    fn new(environment: &'a Environment) -> Result<Self, DownloadError> {
        let address = environment
            .variable("HF_ENDPOINT")
            .or(environment.system.then_some(HUB));
        let base = address.and_then(|address| provider::base_url(address).ok());
        let base =
            base.ok_or_else(|| DownloadError("HF_ENDPOINT must be an http or https URL".into()))?;
        // Files lie behind a redirect, on which the client drops the token if the host changes.
        let client = http::builder(&base)
            .read_timeout(TIMEOUT)
            .build()
            .map_err(Fault::transport)?;
        Ok(Self {
            client,
            base,
            token: environment.variable("HF_TOKEN"),
        })
    }

    fn get(&self, path: &str) -> RequestBuilder {
        let mut url = self.base.clone();
        url.set_path(&format!(
            "{}/{path}",
            self.base.path().trim_end_matches('/')
        ));
        if path.starts_with("api/") {
            url.query_pairs_mut().append_pair("recursive", "true");
        }
        self.token
            .into_iter()
            .fold(self.client.get(url), RequestBuilder::bearer_auth)
    }
}

impl RemoteFile {
    fn from_entry(entry: &Value) -> Option<Self> {
        let path = entry["path"]
            .as_str()
            .filter(|path| is_gguf(path) && path.split('/').all(is_safe_name))?;
        // The hub hides the hashes of a gated repository behind stars.
        let sha256 = entry["lfs"]["oid"]
            .as_str()
            .filter(|oid| oid.bytes().all(|byte| byte.is_ascii_hexdigit()));
        Some(Self {
            path: path.to_owned(),
            bytes: entry["size"].as_u64()?,
            sha256: sha256.map(str::to_lowercase),
        })
    }

    async fn save(
        &self,
        request: RequestBuilder,
        target: &Path,
        report: &mut (dyn FnMut(u64) + Send),
    ) -> Result<(), DownloadError> {
        let partial = target.with_added_extension("part");
        let mut have = fs::metadata(&partial).map_or(0, |file| file.len());
        if have < self.bytes {
            let mut response =
                http::send(request.header(RANGE, format!("bytes={have}-")), TIMEOUT).await?;
            if response.status() != StatusCode::PARTIAL_CONTENT {
                File::create(&partial)?;
                have = 0;
            }
            let file = tokio::fs::File::options()
                .create(true)
                .append(true)
                .open(&partial)
                .await?;
            let mut file = BufWriter::with_capacity(1 << 20, file);
            let ended = loop {
                report(have.min(self.bytes));
                match response.chunk().await {
                    Ok(Some(chunk)) if have <= self.bytes => {
                        file.write_all(&chunk).await?;
                        have += chunk.len() as u64;
                    }
                    other => break other,
                }
            };
            file.flush().await?;
            file.get_ref().sync_all().await?;
            ended.map_err(Fault::transport)?;
        }
        if have < self.bytes {
            return Err(DownloadError("the download broke off".into()));
        }
        let path = partial.clone();
        let hash = tokio::task::spawn_blocking(move || sha256(&path))
            .await
            .map_err(io::Error::other)??;
        if have > self.bytes
            || self
                .sha256
                .as_ref()
                .is_some_and(|expected| *expected != hash)
        {
            fs::remove_file(&partial)?;
            return Err(DownloadError(
                "the file was not the one that the hub lists, and was deleted".into(),
            ));
        }
        Ok(fs::rename(&partial, target)?)
    }
}

async fn wait_for_lock(path: &Path, progress: &(dyn Fn(String) + Sync)) -> io::Result<File> {
    let (file, mut told) = (
        File::options()
            .create(true)
            .truncate(false)
            .write(true)
            .open(path)?,
        false,
    );
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if std::mem::replace(&mut told, true) => {}
            Err(TryLockError::WouldBlock) => {
                progress("Waiting for another Oda to finish the download".into())
            }
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

fn sha256(path: &Path) -> io::Result<String> {
    let (mut file, mut context, mut buffer) =
        (File::open(path)?, Context::new(&SHA256), vec![0; 1 << 20]);
    while let read @ 1.. = file.read(&mut buffer)? {
        context.update(&buffer[..read]);
    }
    Ok(context
        .finish()
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect())
}
