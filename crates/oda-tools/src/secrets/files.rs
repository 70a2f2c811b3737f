//! Secrets that work needs: those in a project's `.env` files and in the settings of package tools.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::SystemTime;

use super::Secrets;
use super::recognize::secrets_in;
use crate::settings_file::read_settings;

/// With these endings, such a file holds only placeholders.
const TEMPLATE_ENDINGS: [&str; 4] = [".example", ".sample", ".template", ".dist"];

const MAX_VALUE_BYTES: usize = 16 << 10;

pub fn is_env_file(name: &OsStr) -> bool {
    let name = name.to_string_lossy().trim().to_lowercase();
    let has_name = name.starts_with(".env.")
        || name.ends_with(".env")
        || [".envrc", ".dev.vars", ".npmrc"].contains(&name.as_str());
    has_name && !TEMPLATE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Files whose secrets are learned again whenever they have changed.
#[derive(Default)]
pub struct SecretFiles(Vec<(PathBuf, Option<(SystemTime, u64)>)>);

impl SecretFiles {
    /// They need not exist.
    pub fn add(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths {
            if self.0.iter().all(|(known, _)| *known != path) {
                self.0.push((path, None));
            }
        }
    }

    /// Blocks briefly.
    pub fn teach(&mut self, secrets: &Secrets) {
        for (path, learned) in &mut self.0 {
            let version = path
                .metadata()
                .ok()
                .and_then(|found| Some((found.modified().ok()?, found.len())));
            if std::mem::replace(learned, version) == version {
                continue;
            }
            for (name, value) in settings_in(&read_settings(path)) {
                for secret in secrets_in(name, value) {
                    secrets.add(secret);
                }
            }
        }
    }
}

/// Each name with its value, from lines of `name=value`, `name: value` or `<name>value</name>`. A line
/// that is commented out counts, as its secret may still be good.
fn settings_in(text: &str) -> Vec<(&str, &str)> {
    let mut settings = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let line = rest.split(['\n', '\r']).next().unwrap_or(rest);

        if line.trim_start().starts_with('<') {
            settings.extend(
                line.split('<')
                    .filter_map(|element| element.split_once('>')),
            );
        } else if let Some((name, after)) = line
            .split_once('=')
            .filter(|(name, _)| !name.contains(": "))
            .or_else(|| line.split_once(": "))
        {
            let start = line.len() - after.trim_start().len();
            let bare = after
                .split(" #")
                .next()
                .unwrap_or(after)
                .trim()
                .trim_start_matches(['"', '\'']);
            let is_whole = |value: &&str| !value.contains('\n') || value.starts_with(['-', '{']);
            let value = quoted(&rest[start..]).filter(is_whole).unwrap_or(bare);

            settings.push((name.trim(), value));
        } else {
            // Yarn writes a name and its value with only a space between.
            let (name, value) = line.trim().split_once("\" ").unwrap_or(("", line));
            settings.push((name.trim_matches('"'), value.trim_matches('"')));
        }

        rest = rest.get(line.len() + 1..).unwrap_or_default();
    }
    settings
}

/// What is between the quotes that `text` starts with. A key or a JSON object may have several lines.
fn quoted(text: &str) -> Option<&str> {
    let quote = text
        .chars()
        .next()
        .filter(|first| ['"', '\''].contains(first))?;
    let inside = &text[1..text.floor_char_boundary(MAX_VALUE_BYTES)];
    let (end, _) = inside
        .match_indices(quote)
        .find(|(at, _)| !inside[..*at].ends_with('\\'))?;
    Some(&inside[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_found_however_people_write_them() {
        let text = "PORT=3000\r\nexport A_TOKEN = dummy-0001 # old\r# B_KEY='dummy #0002'\nC_KEY=\"-----BEGIN PRIVATE KEY-----\ndummy-0003\n\"\n\
            D_KEY=\"dummy-0004\nnpmAuthToken: dummy-0005==\n <id>a</id><password>dummy-0006</password>\n  https://a:dummy-0007@b.test/\n\"//a.test/:_authToken\" \"dummy-0008\"";
        let found: Vec<&str> = settings_in(text)
            .into_iter()
            .flat_map(|(name, value)| secrets_in(name, value))
            .collect();
        assert_eq!(
            found,
            [
                "dummy-0001",
                "dummy #0002",
                "dummy-0003",
                "dummy-0004",
                "dummy-0005==",
                "dummy-0006",
                "dummy-0007",
                "dummy-0008"
            ]
        );
    }
}
