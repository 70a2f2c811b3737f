//! The variables that programs get: which of the user's are withheld, and which the sandbox adds.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::caches::Caches;
use crate::guards::held_hooks::SANDBOX_VARIABLE;
use crate::network::{
    JAVA_STORE_PASSWORD, SandboxGate, Trust, is_registry_variable, settings_files,
};
use crate::policy::{Places, real, trusted_search_path};
use crate::secrets::{Secrets, is_secret_name, secrets_in};
use crate::settings_file::read_settings;
use crate::{Options, Variables};

pub type Added = Vec<(String, OsString)>;

/// No command works without these, whatever they hold.
const NEVER_WITHHELD: [&str; 2] = ["PATH", "HOME"];
const PROXY_VARIABLES: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];
/// For npm, pnpm, Yarn and cargo, these beat a proxy in the user's settings, which is out of reach.
const TOOL_PROXY_VARIABLES: [&str; 6] = [
    "npm_config_proxy",
    "npm_config_https_proxy",
    "PIP_PROXY",
    "CARGO_HTTP_PROXY",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];
const LOOPBACK_NAMES: [&str; 4] = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"];

/// The user's variables without the `keys` of model providers. No program gets those.
pub fn without_keys(options: &Options, keys: &Secrets) -> Variables {
    let is_kept = |(name, value): &(&OsStr, &OsStr)| {
        let is_hidden = options
            .hidden_variables
            .iter()
            .any(|hidden| *name == hidden.as_str());
        NEVER_WITHHELD.iter().any(|needed| name == needed)
            || !(is_hidden || keys.are_in(value.as_encoded_bytes()))
    };
    options.variables.iter().filter(is_kept).collect()
}

/// Also returns the names of those that were withheld.
pub fn without_secrets(variables: &Variables, options: &Options) -> (Variables, Vec<String>) {
    let settings: String = settings_files(variables)
        .iter()
        .map(|file| read_settings(file))
        .collect();
    let is_needed = |name: &str| {
        let is_in_settings = [format!("${{{name}}}"), format!("${{env.{name}}}")]
            .iter()
            .any(|mention| settings.contains(mention));
        let is_users_proxy = options.sandbox.network == Some(true)
            && PROXY_VARIABLES.contains(&name.to_lowercase().as_str());
        NEVER_WITHHELD.contains(&name)
            || is_registry_variable(name)
            || is_in_settings
            || is_users_proxy
            || options
                .sandbox
                .env
                .iter()
                .any(|listed| listed.trim() == name)
    };
    let mut kept = Vec::new();
    let mut withheld = Vec::new();
    for (name, value) in variables.iter() {
        let plain_name = name.to_string_lossy();
        let is_secret = is_secret_name(&plain_name)
            || !secrets_in(&plain_name, &value.to_string_lossy()).is_empty();
        if !is_secret || is_needed(&plain_name) {
            kept.push((name, value));
        } else if plain_name.starts_with("GIT_CONFIG_VALUE_") {
            // Git refuses to run if one of these is missing.
            kept.push((name, OsStr::new("")));
        } else {
            withheld.push(plain_name.into_owned());
        }
    }
    (kept.into_iter().collect(), withheld)
}

/// For the user's own tools, run outside the sandbox: none that leads to what a command can write.
pub fn without_project(variables: &Variables, places: &Places) -> Variables {
    let leads_into_project = |value: &OsStr| {
        std::env::split_paths(value)
            .any(|path| path.is_absolute() && places.may_be_written(&real(&path)))
    };
    let is_guarded = |name: &OsStr| {
        ["HOME", "XDG_CONFIG_HOME", "CARGO_HOME", "RUSTUP_HOME"]
            .iter()
            .any(|guarded| name == *guarded)
    };
    let search_path = trusted_search_path(variables);
    let kept = variables
        .iter()
        .filter(|(name, value)| is_guarded(name) || !leads_into_project(value));
    kept.chain([(OsStr::new("PATH"), search_path.as_os_str())])
        .collect()
}

/// What a sandbox has made for its commands.
pub struct Provided<'a> {
    pub places: &'a Places,
    pub caches: &'a Caches,
    pub overlaid: &'a [PathBuf],
    pub proxy: Option<ProvidedProxy<'a>>,
}

pub struct ProvidedProxy<'a> {
    pub port: u16,
    pub trust: &'a Trust,
    pub gate: &'a SandboxGate,
}

impl Provided<'_> {
    pub fn variables(&self) -> Added {
        let users = &self.places.variables;
        let temporary = &self.places.temporary;
        let mut added = self.caches.redirect(self.overlaid);
        let mut add = |name: &str, value: &dyn AsRef<OsStr>| {
            added.push((name.to_owned(), value.as_ref().to_owned()))
        };
        add(SANDBOX_VARIABLE, &"1");
        for name in [
            "TMUX_TMPDIR",
            "CHROME_CONFIG_HOME",
            "XDG_RUNTIME_DIR",
            "DOTNET_CLI_HOME",
        ] {
            add(name, temporary);
        }
        // A cache and a project are on different mounts, and uv warns of each link that fails.
        add("UV_LINK_MODE", &"copy");
        if !self
            .overlaid
            .iter()
            .any(|folder| folder == Path::new("/tmp"))
        {
            add(
                "JAVA_TOOL_OPTIONS",
                &java_options(
                    users,
                    "JAVA_TOOL_OPTIONS",
                    &[("java.io.tmpdir", temporary.clone())],
                ),
            );
        }

        // The keys that sign are hidden, and git would refuse every commit.
        let count = users
            .get("GIT_CONFIG_COUNT")
            .and_then(|count| count.to_str()?.parse::<u16>().ok())
            .map_or(0, u32::from);
        add(&format!("GIT_CONFIG_KEY_{count}"), &"commit.gpgSign");
        add(&format!("GIT_CONFIG_VALUE_{count}"), &"false");
        add("GIT_CONFIG_COUNT", &(count + 1).to_string());

        let mut java = Vec::new();
        if let Some(ProvidedProxy { port, trust, gate }) = self.proxy {
            let url = format!("http://127.0.0.1:{port}");
            for name in PROXY_VARIABLES {
                add(name, &url);
                add(&name.to_uppercase(), &url);
            }
            for name in TOOL_PROXY_VARIABLES {
                add(name, &url);
            }
            for (name, bundle) in trust.variables() {
                add(name, &bundle);
            }
            add("NODE_USE_ENV_PROXY", &"1");
            // An audit is a POST, which would be refused at each install.
            add("npm_config_audit", &"false");
            java = java_proxy_properties(port, trust, gate);
            add("GRADLE_OPTS", &java_options(users, "GRADLE_OPTS", &java));
        }
        java.extend(self.caches.maven_options(self.overlaid));
        add("MAVEN_OPTS", &java_options(users, "MAVEN_OPTS", &java));
        added
    }
}

/// Commands reach their own servers directly. A name by which the user has named a server of theirs
/// goes to the proxy instead.
fn direct_names(gate: &SandboxGate) -> impl Iterator<Item = &'static str> {
    LOOPBACK_NAMES
        .into_iter()
        .filter(|name| !gate.is_named(name))
}

/// It changes with the hosts that are allowed.
pub fn no_proxy(gate: &SandboxGate) -> Added {
    let list = direct_names(gate)
        .map(|name| name.trim_matches(['[', ']']))
        .collect::<Vec<_>>()
        .join(",");
    ["no_proxy", "NO_PROXY", "npm_config_noproxy"]
        .map(|name| (name.to_owned(), list.clone().into()))
        .into()
}

fn java_proxy_properties(
    port: u16,
    trust: &Trust,
    gate: &SandboxGate,
) -> Vec<(&'static str, PathBuf)> {
    vec![
        ("http.proxyHost", "127.0.0.1".into()),
        ("http.proxyPort", port.to_string().into()),
        (
            "http.nonProxyHosts",
            direct_names(gate).collect::<Vec<_>>().join("|").into(),
        ),
        ("https.proxyHost", "127.0.0.1".into()),
        ("https.proxyPort", port.to_string().into()),
        ("aether.connector.http.useSystemProperties", "true".into()),
        ("javax.net.ssl.trustStore", trust.java_store()),
        ("javax.net.ssl.trustStoreType", "JKS".into()),
        (
            "javax.net.ssl.trustStorePassword",
            JAVA_STORE_PASSWORD.into(),
        ),
    ]
}

/// The user's own options and then these, as the last of each counts.
fn java_options(users: &Variables, name: &str, properties: &[(&str, PathBuf)]) -> OsString {
    let mut options = users.get(name).unwrap_or_default().to_owned();
    for (property, value) in properties {
        options.push(format!(" -D{property}="));
        options.push(value);
    }
    options
}
