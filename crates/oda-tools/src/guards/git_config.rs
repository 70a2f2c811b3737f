//! Reading git's config, and telling the settings that a command may change from those that can run
//! a program or send a push elsewhere.

use std::path::{Component, Path};

use gix_config::File;
use gix_config::file::Metadata;

pub const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// By section, in lower case. A `*` stands for every key. Whatever is not here cannot be changed.
const HARMLESS: [(&str, &[&str]); 24] = [
    ("advice", &["*"]),
    ("color", &["*"]),
    ("commit", &["gpgsign", "verbose", "cleanup"]),
    (
        "core",
        &[
            "repositoryformatversion",
            "filemode",
            "sharedrepository",
            "bare",
            "logallrefupdates",
            "ignorecase",
            "symlinks",
            "precomposeunicode",
            "autocrlf",
            "safecrlf",
            "eol",
            "quotepath",
            "sparsecheckout",
            "sparsecheckoutcone",
            "untrackedcache",
            "longpaths",
            "abbrev",
            "compression",
            "whitespace",
        ],
    ),
    ("diff", &["algorithm", "renames", "ignoresubmodules"]),
    (
        "extensions",
        &[
            "objectformat",
            "refstorage",
            "worktreeconfig",
            "partialclone",
            "relativeworktrees",
        ],
    ),
    ("fetch", &["prune", "recursesubmodules"]),
    ("gc", &["auto", "autodetach"]),
    ("index", &["sparse", "version"]),
    ("init", &["defaultbranch"]),
    ("lfs", &["repositoryformatversion", "access", "locksverify"]),
    ("log", &["date", "decorate"]),
    ("maintenance", &["auto"]),
    ("merge", &["ff", "conflictstyle", "renames"]),
    ("pull", &["rebase", "ff"]),
    ("push", &["default", "autosetupremote"]),
    ("rebase", &["autostash", "autosquash"]),
    ("receive", &["denycurrentbranch", "denynonfastforwards"]),
    (
        "remote",
        &["fetch", "tagopt", "promisor", "partialclonefilter", "prune"],
    ),
    ("rerere", &["enabled"]),
    ("status", &["showuntrackedfiles", "short", "branch"]),
    ("submodule", &["active", "url", "branch", "recurse"]),
    ("tag", &["gpgsign", "sort"]),
    ("user", &["name", "email"]),
];

#[derive(Debug, PartialEq)]
struct Setting {
    /// In lower case, as `key` is.
    section: String,
    subsection: Option<String>,
    key: String,
    value: String,
}

impl Setting {
    fn is(&self, section: &str, key: &str) -> bool {
        self.section == section && self.key == key
    }

    fn name(&self) -> String {
        match &self.subsection {
            Some(subsection) => format!("{}.{subsection}.{}", self.section, self.key),
            None => format!("{}.{}", self.section, self.key),
        }
    }
}

/// None if git could not read it.
fn settings(config: &[u8]) -> Option<Vec<Setting>> {
    let file = File::from_bytes_no_includes(config, Metadata::api(), Default::default()).ok()?;
    let mut settings = Vec::new();
    for section in file.sections() {
        let header = section.header();
        for (key, value) in section.body() {
            settings.push(Setting {
                section: header.name().to_string().to_lowercase(),
                subsection: header.subsection_name().map(ToString::to_string),
                key: key.to_lowercase(),
                value: value.to_string(),
            });
        }
    }
    Some(settings)
}

/// The values of `key` in these sections, whatever the subsection.
pub fn values(config: &str, sections: &[&str], key: &str) -> Vec<String> {
    let is_wanted = |setting: &Setting| {
        setting.key.eq_ignore_ascii_case(key)
            && sections
                .iter()
                .any(|name| setting.section.eq_ignore_ascii_case(name))
    };
    let all = settings(config.as_bytes()).unwrap_or_default();
    all.into_iter()
        .filter(is_wanted)
        .map(|setting| setting.value)
        .collect()
}

/// Checks that `new` differs from `old` only in harmless settings. The error names one that is not.
/// `path` is where the config lies.
pub fn check_change(old: &[u8], new: &[u8], path: &Path) -> Result<(), String> {
    let unreadable = || "a line that git and Oda might read differently".to_owned();
    let old_lines: std::collections::HashSet<&[u8]> = old.split(|&byte| byte == b'\n').collect();
    if !new
        .split(|&byte| byte == b'\n')
        .all(|line| old_lines.contains(line) || is_plain_line(line))
    {
        return Err(unreadable());
    }
    let old = settings(old).ok_or_else(unreadable)?;
    let new = settings(new).ok_or_else(unreadable)?;

    // A clone gives a repository its first remote. Any later one could take the user's next push.
    let has_remote = old.iter().any(|setting| setting.is("remote", "url"));
    let is_guarded = |setting: &&Setting| !is_harmless(setting, has_remote, path);
    let old: Vec<&Setting> = old.iter().filter(is_guarded).collect();
    let new: Vec<&Setting> = new.iter().filter(is_guarded).collect();
    if old == new {
        return Ok(());
    }
    let added = new.iter().find(|setting| !old.contains(setting));
    let removed = old.iter().find(|setting| !new.contains(setting));
    Err(added.or(removed).map_or_else(
        || "the order of its settings".to_owned(),
        |setting| setting.name(),
    ))
}

/// A line as `git config` writes it, which no two parsers can disagree on.
fn is_plain_line(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    let is_odd = |byte: &u8| *byte == b'\\' || (byte.is_ascii_control() && *byte != b'\t');
    let quotes = line.iter().filter(|&&byte| byte == b'"').count();
    let is_lone_header = || line.iter().position(|&byte| byte == b']') == Some(line.len() - 1);
    !line.iter().any(is_odd) && quotes % 2 == 0 && (!line.starts_with(b"[") || is_lone_header())
}

fn is_harmless(setting: &Setting, has_remote: bool, path: &Path) -> bool {
    if setting.is("remote", "url") || setting.is("remote", "mirror") {
        // With `::`, a URL names a program to run.
        return !has_remote && !setting.value.contains("::");
    }
    if setting.section == "branch" {
        // Editors keep keys of their own there, which move when a branch is renamed.
        return match setting.key.as_str() {
            // It may also be a URL, which is no remote's name.
            "remote" | "pushremote" => !setting.value.contains([':', '/']),
            "mergeoptions" => false,
            _ => true,
        };
    }
    if setting.is("core", "worktree") {
        return is_submodule_checkout(Path::new(&setting.value), path);
    }
    HARMLESS.iter().any(|(section, keys)| {
        setting.section == *section && keys.iter().any(|key| *key == "*" || setting.key == *key)
    })
}

/// Whether a submodule's config at `path` names a checkout inside the repository that holds it.
/// Any other would have the user's git write where commands cannot.
fn is_submodule_checkout(checkout: &Path, path: &Path) -> bool {
    let is_dot_git = |folder: &&Path| folder.ends_with(".git/modules");
    let Some(root) = path
        .ancestors()
        .find(is_dot_git)
        .and_then(|modules| modules.ancestors().nth(2))
    else {
        return false;
    };
    let mut resolved = path.parent().unwrap_or(path).to_owned();
    for component in checkout.components() {
        match component {
            Component::ParentDir => {
                resolved.pop();
            }
            Component::Normal(name) => resolved.push(name),
            _ => return false,
        }
    }
    resolved.starts_with(root) && !resolved.starts_with(root.join(".git"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_are_read_as_git_reads_them() {
        let folder = tempfile::tempdir().unwrap();
        for config in [
            "[core]\n\thooksPath = .githooks # team hooks\n",
            "\u{feff}[Core] HOOKSPATH=a b ;c\r\n[other]\r\nhooksPath = no\r\n",
            "[core]\n# [other]\n; hooksPath = no\nbare\nhooksPath = \" a#b\"c\\\"\\\\ \nhooksPath = x\\\r\ny",
            "[alias \"a]#\\\"\"] x = \"[core]\" \\\nhooksPath = no\n[other][core]hooksPath=é",
        ] {
            std::fs::write(folder.path().join("config"), config).unwrap();
            let mut git = std::process::Command::new("git");
            git.args(["config", "--file", "config", "--get-all", "core.hooksPath"])
                .current_dir(folder.path());
            let expected = String::from_utf8(git.output().unwrap().stdout).unwrap();
            assert_eq!(
                super::values(config, &["core"], "hooksPath").join("\n") + "\n",
                expected
            );
        }
    }

    #[test]
    fn only_settings_that_run_nothing_and_redirect_no_push_can_change() {
        let old =
            "[core]\n\thooksPath = .hooks\n[remote \"origin\"]\n\turl = https://code.test/a\n";
        let check = |new: &str| {
            super::check_change(old.as_bytes(), new.as_bytes(), "/work/.git/config".as_ref())
        };
        let adding = |more: &str| check(&format!("{old}{more}\n"));
        for harmless in [
            "[user]\n\tname = A B",
            "[branch \"x\"]\n\tremote = origin\n\tmerge = refs/heads/x",
        ] {
            assert_eq!(adding(harmless), Ok(()));
        }
        for (planted, name) in [
            ("[Core]\n\tFSMonitor = x", "core.fsmonitor"),
            ("[core]\n\tworktree = ../..", "core.worktree"),
            ("[alias]\n\tst = !x", "alias.st"),
            ("[include]\n\tpath = ../more", "include.path"),
            ("[filter \"a\"]\n\tclean = x", "filter.a.clean"),
            ("[submodule \"a\"]\n\tupdate = !x", "submodule.a.update"),
            (
                "[remote \"other\"]\n\turl = https://far.test/",
                "remote.other.url",
            ),
            (
                "[branch \"x\"]\n\tremote = https://far.test/",
                "branch.x.remote",
            ),
        ] {
            assert_eq!(adding(planted), Err(name.to_owned()));
        }
        assert_eq!(
            check(&old.replace("\thooksPath = .hooks\n", "")),
            Err("core.hookspath".to_owned())
        );
        for unclear in [
            "[user]\n\tname = a\\",
            "[user] [core]",
            "[user]\n\tname = a\r[core]",
            "[user]\n\tname = \"a",
        ] {
            assert!(adding(unclear).is_err(), "{unclear:?}");
        }
    }

    #[test]
    fn a_new_repository_can_get_its_first_remote_and_a_submodule_its_checkout() {
        let check = |new: &str| {
            super::check_change(
                b"",
                new.as_bytes(),
                "/work/.git/modules/lib/config".as_ref(),
            )
        };
        assert_eq!(
            check(
                "[remote \"origin\"]\n\turl = https://code.test/a\n[core]\n\tworktree = ../../../lib\n"
            ),
            Ok(())
        );
        assert!(check("[remote \"origin\"]\n\turl = ext::sh\n").is_err());
        assert!(check("[core]\n\tworktree = ../../../..\n").is_err());
    }
}
