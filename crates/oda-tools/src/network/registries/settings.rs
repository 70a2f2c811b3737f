//! The user's own settings for package tools, and the registries that they name.

use std::path::{Path, PathBuf};

use oda_core::Destination;

use crate::Variables;
use crate::settings_file::read_settings;

const IN_HOME: [&str; 12] = [
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".bunfig.toml",
    ".pip/pip.conf",
    "Library/Application Support/pip/pip.conf",
    "Library/Preferences/pnpm/rc",
    ".m2/settings.xml",
    ".gemrc",
    ".bundle/config",
    ".gradle/gradle.properties",
    ".mavenrc",
];
const IN_CONFIG_HOME: [&str; 6] = [
    "pip/pip.conf",
    "uv/uv.toml",
    "pnpm/rc",
    "pnpm/auth.ini",
    ".bunfig.toml",
    "gem/gemrc",
];
const IN_CARGO_HOME: [&str; 4] = ["config.toml", "config", "credentials.toml", "credentials"];
const OF_THE_SYSTEM: [&str; 6] = [
    "/etc/pip.conf",
    "/etc/xdg/pip/pip.conf",
    "/etc/uv/uv.toml",
    "/etc/npmrc",
    "/etc/maven/settings.xml",
    "/etc/gemrc",
];
const FILE_VARIABLES: [&str; 5] = [
    "PIP_CONFIG_FILE",
    "UV_CONFIG_FILE",
    "NPM_CONFIG_USERCONFIG",
    "npm_config_userconfig",
    "GEMRC",
];

const VARIABLE_PREFIXES: [&str; 9] = [
    "PIP_",
    "UV_",
    "NPM_CONFIG_",
    "PNPM_CONFIG_",
    "YARN_",
    "BUN_CONFIG_",
    "CARGO_REGISTRIES_",
    "POETRY_HTTP_BASIC_",
    "BUNDLE_",
];
/// In the name of a setting whose value is a place to download from.
const SOURCE_WORDS: [&str; 5] = ["registr", "index", "links", "source", "mirror"];

/// They need not exist.
pub fn settings_files(variables: &Variables) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> = OF_THE_SYSTEM.map(PathBuf::from).into();
    files.extend(
        FILE_VARIABLES
            .iter()
            .filter_map(|name| variables.path(name)),
    );
    let folders = [
        (variables.home(), &IN_HOME[..]),
        (variables.config_home(), &IN_CONFIG_HOME),
        (
            variables.path_or_in_home("CARGO_HOME", ".cargo"),
            &IN_CARGO_HOME,
        ),
    ];
    for (folder, names) in folders {
        files.extend(
            names
                .iter()
                .filter_map(|name| Some(folder.as_ref()?.join(name))),
        );
    }
    files
}

/// Whether a package tool reads it in order to download. Those that serve publishing do not count.
pub fn is_registry_variable(name: &str) -> bool {
    let name = name.to_uppercase();
    VARIABLE_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
        && !name.contains("PUBLISH")
}

pub struct Settings {
    pub registries: Vec<Destination>,
    /// Changes whenever a setting does.
    pub fingerprint: blake3::Hash,
}

impl Settings {
    /// Blocks.
    pub fn read(variables: &Variables) -> Self {
        let mut text = String::new();
        for file in settings_files(variables) {
            text += &without_xml_comments(&file, read_settings(&file));
            text.push('\n');
        }
        for (name, value) in variables.iter() {
            let name = name.to_string_lossy();
            if is_registry_variable(&name) {
                text += &format!("{name}={}\n", value.to_string_lossy());
            }
        }
        Self {
            registries: registries_in(&text),
            fingerprint: blake3::hash(text.as_bytes()),
        }
    }
}

fn without_xml_comments(file: &Path, text: String) -> String {
    if file.extension().is_none_or(|extension| extension != "xml") {
        return text;
    }
    let mut pieces = text.split("<!--");
    let before_first = pieces.next().unwrap_or_default();
    let after_each = pieces.filter_map(|piece| Some(piece.split_once("-->")?.1));
    std::iter::once(before_first).chain(after_each).collect()
}

/// The tools' formats differ, but in each a registry is a URL after its setting's name, or alone on a
/// line of a list.
fn registries_in(text: &str) -> Vec<Destination> {
    let mut found = Vec::new();
    for line in text
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.starts_with(['#', ';']))
    {
        let line = line.split(" #").next().unwrap_or(line).to_ascii_lowercase();
        let Some(start) = ["http://", "https://"]
            .iter()
            .filter_map(|scheme| line.find(scheme))
            .min()
        else {
            continue;
        };
        let (name, values) = line.split_at(start);
        let is_source = |name: &str| {
            let letters: String = name.chars().filter(char::is_ascii_alphabetic).collect();
            letters.is_empty()
                || letters == "url"
                || name.ends_with("<url>")
                || SOURCE_WORDS.iter().any(|word| name.contains(word))
        };
        if is_source(name) && !name.contains("publish") && !name.contains("xmlns") {
            let words = values.split(|c: char| c.is_whitespace() || "\"'<>,".contains(c));
            found.extend(words.filter_map(Destination::of_url));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registries_are_found_in_each_tools_format_and_other_urls_are_not() {
        let text = "registry = https://a.test/npm-proxy/\r\n@scope:Registry=http://b.test:81\n\
            ; registry=https://no.test\ninit-author-url=https://no.test\nhttps-proxy=http://no.test:3128\n\
            extra-index-url =\n    https://user:word@c.test/simple # https://no.test\n\
            index = \"sparse+https://d.test/\"\npublish-url = \"https://no.test\"\nurl = 'https://e.test'\n\
            <settings xmlns=\"http://no.test\"\n xsi:schemaLocation=\"http://no.test\">\n\
            <id>x</id><url>https://f.test/m2</url>\n:sources:\n- https://g.test/\n";
        let found: Vec<String> = registries_in(text)
            .iter()
            .map(|registry| registry.pattern().to_string())
            .collect();
        assert_eq!(
            found,
            [
                "a.test",
                "b.test:81",
                "c.test",
                "d.test",
                "e.test",
                "f.test",
                "g.test"
            ]
        );
    }

    #[test]
    fn the_examples_in_mavens_comments_are_no_registries() {
        let text = "<!-- <url>http://no.test</url>\n--><url>http://a.test</url><!-- x".to_owned();
        assert_eq!(
            without_xml_comments(Path::new("settings.xml"), text),
            "<url>http://a.test</url>"
        );
    }
}
