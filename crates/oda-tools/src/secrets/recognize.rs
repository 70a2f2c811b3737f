//! Telling a secret by its name or its shape.

/// A name with one of these as a word is a secret's.
const SECRET_WORDS: [&str; 11] = [
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "CREDENTIALS",
    "APIKEY",
    "AUTHTOKEN",
    "AUTHORIZATION",
];
/// These only as the last word: `SSH_AUTH_SOCK` and `GIT_CONFIG_KEY_0` hold none.
const LAST_WORDS: [&str; 9] = [
    "KEY", "KEYS", "PASS", "AUTH", "PAT", "DSN", "COOKIE", "WEBHOOK", "JWT",
];
const SECRET_ENDINGS: [&str; 9] = [
    "PASSWORD",
    "TOKEN",
    "SECRET",
    "APIKEY",
    "_PWD",
    "_KEY_ID",
    "_KEY_BASE",
    "WEBHOOK_URL",
    "CONNECTION_STRING",
];
/// The unlocked sessions of password managers.
const SECRET_STARTS: [&str; 2] = ["BW_SESSION", "OP_SESSION"];
/// A name that ends in one of these describes a secret, and is none.
const DESCRIBING_WORDS: [&str; 14] = [
    "FILE", "PATH", "DIR", "URL", "URI", "ENDPOINT", "NAME", "TYPE", "HEADER", "TTL", "EXPIRY",
    "LENGTH", "PROVIDER", "STORE",
];

/// How the tokens of well-known services start.
const TOKEN_STARTS: [&str; 22] = [
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "sk-",
    "sk_live_",
    "sk_test_",
    "rk_live_",
    "xoxb-",
    "xoxp-",
    "xapp-",
    "AKIA",
    "ASIA",
    "AIza",
    "npm_",
    "pypi-",
    "hf_",
    "dop_v1_",
    "eyJ",
];
const MIN_TOKEN_BYTES: usize = 20;

/// Anything shorter is a stand-in such as "none", and would match ordinary text.
const MIN_BYTES: usize = 8;
/// So is a word such as "postgres", with fewer letters than any generated password of letters alone.
const MIN_LETTERS: usize = 16;
/// What local servers, which need no key, are often given as one.
const STAND_INS: [&str; 3] = ["lm-studio", "not-needed", "sk-no-key-required"];

pub fn is_stand_in(value: &str) -> bool {
    let rest_is = |test: fn(&u8) -> bool| value.bytes().skip(1).all(|byte| test(&byte));
    let is_word = value.starts_with(char::is_alphabetic)
        && (rest_is(u8::is_ascii_lowercase) || rest_is(u8::is_ascii_uppercase));
    let shortest = if is_word { MIN_LETTERS } else { MIN_BYTES };
    value.len() < shortest || STAND_INS.contains(&value)
}

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    let words: Vec<&str> = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let Some(last) = words.last() else {
        return false;
    };
    if SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || SECRET_STARTS.iter().any(|start| name.starts_with(start))
    {
        return true;
    }
    let is_public = words
        .iter()
        .any(|word| ["PUBLIC", "PUBLISHABLE"].contains(word));
    (LAST_WORDS.contains(last) && !is_public)
        || (!DESCRIBING_WORDS.contains(last)
            && words.iter().any(|word| SECRET_WORDS.contains(word)))
}

/// The parts of a setting's value that must not be shown.
pub fn secrets_in<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let value = value.trim();
    let mut found: Vec<&str> = value
        .split_whitespace()
        .filter_map(password_in_url)
        .collect();
    let is_token_character = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if !is_path(value) {
        found.extend(
            value
                .split(|c| !is_token_character(c))
                .filter(|word| is_token(word)),
        );
    }
    if name.starts_with("BUNDLE_") && !value.contains('/') {
        // Bundler keeps `user:password` under the name of a host.
        found.extend(value.split_once(':').map(|(_, password)| password));
    }
    if value.contains("PRIVATE KEY-----") {
        // Its lines are secret one by one, as a program may print them with other line endings.
        let lines = value
            .lines()
            .flat_map(|line| line.split(r"\n"))
            .map(str::trim);
        found.extend(lines.filter(|line| !line.contains("-----")));
    } else if is_secret_name(name) && !is_path(value) && !value.starts_with("${") {
        let scheme = ["Bearer ", "Basic ", "token "]
            .iter()
            .find_map(|scheme| value.strip_prefix(scheme));
        found.push(scheme.unwrap_or(value));
    }
    found.retain(|secret| !is_stand_in(secret));
    found
}

/// The same for a setting of an MCP server. Those are few and mostly credentials, so any name with
/// one of these endings counts, and so does any scheme before the value.
pub fn credentials_in<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    const ENDINGS: [&str; 5] = ["key", "token", "secret", "password", "authorization"];
    let mut found = secrets_in(name, value);
    if ENDINGS
        .iter()
        .any(|ending| name.to_lowercase().ends_with(ending))
    {
        found.extend(value.split_whitespace().last());
    }
    found
}

/// A key in Base64 can start with a slash too, but then no such folder exists.
fn is_path(value: &str) -> bool {
    let top = std::path::Path::new(value)
        .ancestors()
        .filter(|folder| folder.parent().is_some())
        .last();
    value.starts_with("./")
        || value.starts_with("~/")
        || (value.starts_with('/') && top.is_some_and(std::path::Path::exists))
}

fn is_token(word: &str) -> bool {
    word.len() >= MIN_TOKEN_BYTES
        && TOKEN_STARTS.iter().any(|start| word.starts_with(start))
        && word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
}

fn password_in_url(word: &str) -> Option<&str> {
    let authority = word.split_once("://")?.1.split('/').next()?;
    let password = authority.rsplit_once('@')?.0.split_once(':')?.1;
    (!password.starts_with('$')).then_some(password)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_mcp_servers_credential_is_found_under_any_such_name_and_scheme() {
        for (name, value) in [
            ("accessKey", "dummy-1234"),
            ("Authorization", "Custom dummy-1234"),
        ] {
            assert!(
                credentials_in(name, value).contains(&"dummy-1234"),
                "{name}"
            );
        }
    }

    #[test]
    fn names_of_secrets_are_told_from_those_that_only_look_alike() {
        for name in [
            "GITHUB_TOKEN",
            "aws_secret_access_key",
            "AWS_ACCESS_KEY_ID",
            "PGPASSWORD",
            "MYSQL_PWD",
            "x-api-key",
            "//a.test/:_authToken",
            "OP_SESSION_me",
            "SLACK_WEBHOOK_URL",
        ] {
            assert!(is_secret_name(name), "{name}");
        }
        for name in [
            "PWD",
            "OLDPWD",
            "SSH_AUTH_SOCK",
            "XAUTHORITY",
            "GIT_AUTHOR_NAME",
            "GIT_CONFIG_KEY_0",
            "TOKENIZERS_PARALLELISM",
            "MAX_TOKENS",
            "TOKEN_URL",
            "PASSWORD_STORE_DIR",
            "STRIPE_PUBLIC_KEY",
            "",
        ] {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn only_the_secret_part_of_a_value_is_found() {
        assert_eq!(
            secrets_in("DATABASE_URL", "postgres://app:dummy-1234@db.test/app"),
            ["dummy-1234"]
        );
        assert_eq!(
            secrets_in("OPTIONS", "--x=ghp_DUMMY0123456789abcdef -v"),
            ["ghp_DUMMY0123456789abcdef"]
        );
        assert_eq!(
            secrets_in("Authorization", "Bearer dummy-1234"),
            ["dummy-1234"]
        );
        assert_eq!(
            secrets_in("A_KEY", "/dummy+1234/abc="),
            ["/dummy+1234/abc="]
        );
        assert_eq!(
            secrets_in(
                "X",
                r"-----BEGIN PRIVATE KEY-----\ndummy+1234\n-----END PRIVATE KEY-----"
            ),
            ["dummy+1234"]
        );
        assert_eq!(secrets_in("DB_PASSWORD", "CorrectHorse"), ["CorrectHorse"]);
        assert_eq!(
            secrets_in("BUNDLE_A__TEST", "me:dummy-1234"),
            ["dummy-1234"]
        );
        for (name, value) in [
            ("A_PASSWORD", "Password"),
            ("DATABASE_URL", "postgres://postgres:postgres@localhost"),
            ("TLS_KEY", "/etc/tls/key.pem"),
            ("_authToken", "${NPM_TOKEN}"),
            ("DIR", "sk-learn-notebooks-and-more"),
        ] {
            assert_eq!(secrets_in(name, value), [""; 0], "{value}");
        }
    }
}
