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
use super::repository::{FIRST_PART, Repository, file_name, is_safe_name, names_in};
use crate::fault::Fault;
use crate::keys::create_private_folder;
use crate::{Environment, http, provider};

const HUB: &str = "https://huggingface.co";
const TIMEOUT: Duration = Duration::from_secs(60);

/// A file as the hub lists it.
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

/// Why a download failed. The text may still hold the token.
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

/// The path of the model's first file. If that file is on the disk, the network is not used.
pub(super) async fn fetch(
    repository: &Repository,
    environment: &Environment,
    data_dir: &Path,
    progress: &(dyn Fn(String) + Sync),
) -> Result<PathBuf, Refusal> {
    let folder = repository.folder(data_dir);
    if let Some(name) = repository.file_on_disk(&folder) {
        return Ok(folder.join(name));
    }
    download(repository, environment, &folder, progress)
        .await
        .map_err(|error| refusal(error, repository, environment, &folder))
}

fn refusal(
    error: DownloadError,
    repository: &Repository,
    environment: &Environment,
    folder: &Path,
) -> Refusal {
    let DownloadError(mut cause) = error;
    if let Some(token) = environment.variable("HF_TOKEN") {
        cause = cause.replace(token, "[key]");
    }
    let cause = oda_core::text::one_line(&cause, 500);
    let can_resume = names_in(folder).iter().any(|file| file.ends_with(".part"));
    let advice = if can_resume {
        "Another try goes on from there"
    } else {
        "Try again, or name another model"
    };
    let name = &repository.name;
    let message = format!("{name} could not be downloaded: {cause}. {advice}");
    Refusal::new(Code::ModelFailed, message)
}

async fn download(
    repository: &Repository,
    environment: &Environment,
    folder: &Path,
    progress: &(dyn Fn(String) + Sync),
) -> Result<PathBuf, DownloadError> {
    let name = &repository.name;
    let hub = Hub::new(environment)?;
    let files = hub.gguf_files(name).await?;
    let paths = files.iter().map(|file| file.path.as_str());
    let Some(first) = repository.choose_file(paths) else {
        return Err(DownloadError(match &repository.quantisation {
            Some(tag) => format!("it has no GGUF file for {tag}"),
            None => "it has no GGUF file".to_owned(),
        }));
    };
    let parts = parts_in_download_order(&files, first);

    create_private_folder(folder)?;
    let _lock = wait_for_lock(&folder.join("lock"), progress).await?;
    let sizes = parts.iter().map(|part| part.bytes);
    let total_bytes = sizes.fold(0, u64::saturating_add).max(1);
    let total_gb = total_bytes as f64 / 1e9;
    let mut earlier_bytes: u64 = 0;
    let mut shown_percent = None;
    for part in parts {
        let mut report = |part_bytes: u64| {
            let done_bytes = earlier_bytes.saturating_add(part_bytes);
            let percent = u128::from(done_bytes) * 100 / u128::from(total_bytes);
            if shown_percent != Some(percent) {
                shown_percent = Some(percent);
                progress(format!("Downloading {name} ({total_gb:.1} GB): {percent}%"));
            }
        };
        let target = folder.join(file_name(&part.path));
        if !target.exists() {
            let request = hub.get(&format!("{name}/resolve/main/{}", part.path));
            part.save(request, &target, &mut report).await?;
        }
        earlier_bytes = earlier_bytes.saturating_add(part.bytes);
    }
    repository.remember_default(folder, file_name(first))?;
    Ok(folder.join(file_name(first)))
}

/// All files of the model that starts with `first`. That one comes last, so that its presence proves the model whole.
fn parts_in_download_order<'a>(files: &'a [RemoteFile], first: &str) -> Vec<&'a RemoteFile> {
    let mut parts: Vec<&RemoteFile> = files.iter().collect();
    if let Some((stem, _)) = first.split_once(FIRST_PART) {
        let prefix = format!("{stem}-0");
        parts.retain(|file| file.path.starts_with(&prefix));
    } else {
        parts.retain(|file| file.path == first);
    }
    parts.sort_by(|a, b| b.path.cmp(&a.path));
    parts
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

    async fn gguf_files(&self, repository: &str) -> Result<Vec<RemoteFile>, DownloadError> {
        let request = self
            .get(&format!("api/models/{repository}/tree/main"))
            .header("accept", "application/json");
        let Value::Array(entries) = http::fetch_json(request, TIMEOUT).await? else {
            return Ok(Vec::new());
        };
        Ok(entries.iter().filter_map(RemoteFile::from_entry).collect())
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
        let request = self.client.get(url);
        match self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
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
        let mut saved_bytes = fs::metadata(&partial).map_or(0, |file| file.len());
        if saved_bytes < self.bytes {
            saved_bytes = self.resume(request, &partial, saved_bytes, report).await?;
        }
        if saved_bytes < self.bytes {
            return Err(DownloadError("the download broke off".into()));
        }
        let path = partial.clone();
        let hashing = tokio::task::spawn_blocking(move || sha256(&path));
        let hash = hashing.await.map_err(io::Error::other)??;
        let wrong_hash = self.sha256.as_ref().is_some_and(|listed| *listed != hash);
        if saved_bytes > self.bytes || wrong_hash {
            fs::remove_file(&partial)?;
            return Err(DownloadError(
                "the file was not the one that the hub lists, and was deleted".into(),
            ));
        }
        Ok(fs::rename(&partial, target)?)
    }

    /// Appends the rest of the file to `partial`, which holds `saved_bytes`, and returns its new size.
    async fn resume(
        &self,
        request: RequestBuilder,
        partial: &Path,
        mut saved_bytes: u64,
        report: &mut (dyn FnMut(u64) + Send),
    ) -> Result<u64, DownloadError> {
        let request = request.header(RANGE, format!("bytes={saved_bytes}-"));
        let mut response = http::send(request, TIMEOUT).await?;
        // A server that ignores the range sends the file from its start.
        if response.status() != StatusCode::PARTIAL_CONTENT {
            File::create(partial)?;
            saved_bytes = 0;
        }
        let file = tokio::fs::File::options()
            .create(true)
            .append(true)
            .open(partial)
            .await?;
        let mut file = BufWriter::with_capacity(1 << 20, file);
        let transfer = loop {
            report(saved_bytes.min(self.bytes));
            match response.chunk().await {
                Ok(Some(chunk)) if saved_bytes <= self.bytes => {
                    file.write_all(&chunk).await?;
                    saved_bytes += chunk.len() as u64;
                }
                // The body has ended, or is already longer than the hub listed.
                Ok(_) => break Ok(()),
                Err(error) => break Err(Fault::transport(error)),
            }
        };
        // The bytes are synced after a broken transfer too, so that the next try goes on from them.
        file.flush().await?;
        file.get_ref().sync_all().await?;
        transfer?;
        Ok(saved_bytes)
    }
}

async fn wait_for_lock(path: &Path, progress: &(dyn Fn(String) + Sync)) -> io::Result<File> {
    let file = File::options()
        .create(true)
        .truncate(false)
        .write(true)
        .open(path)?;
    let mut told_user = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {}
        }
        if !told_user {
            progress("Waiting for another Oda to finish the download".into());
            told_user = true;
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// The file's hash in lower-case hexadecimal.
fn sha256(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut context = Context::new(&SHA256);
    let mut buffer = vec![0; 1 << 20];
    loop {
        let length = file.read(&mut buffer)?;
        if length == 0 {
            break;
        }
        context.update(&buffer[..length]);
    }
    let digest = context.finish();
    Ok(digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect())
}
