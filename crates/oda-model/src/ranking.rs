//! Which of a provider's models makes the best default.

use std::cmp::Reverse;

/// A model in a provider's list, and what the server says of it. None is not known.
#[derive(Clone, Debug, Default)]
pub(crate) struct Listed {
    pub id: String,
    pub tools: Option<bool>,
    pub images: Option<bool>,
    /// A local server passes its requests on to a remote one.
    pub is_remote: bool,
    /// Of parameters.
    pub billions: Option<f64>,
}

impl Listed {
    pub fn named(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            is_remote: id.ends_with("-cloud") || id.ends_with(":cloud"),
            billions: billions_in(id),
            ..Self::default()
        }
    }

    /// Whether Oda may choose it unasked.
    pub fn can_be_default(&self) -> bool {
        !self.is_remote && self.tools != Some(false)
    }
}

pub(crate) fn remote_ids(models: &[Listed]) -> Vec<String> {
    let remote = models.iter().filter(|model| model.is_remote);
    remote.map(|model| model.id.clone()).collect()
}

/// Parts of the ids of listed models that cannot hold a chat.
#[rustfmt::skip]
const NOT_FOR_CHAT: [&str; 16] = [
    "embed", "rerank", "moderation", "whisper", "tts", "transcribe", "-audio", "-voice", "realtime", "-live", "dall-e",
    "-image", "imagen", "sora-", "-ocr", "-guard",
];

/// In billions of parameters. On a local server, a model of a higher class beats any of a lower one.
const SIZE_CLASSES: [f64; 3] = [3.0, 7.0, 19.0];

/// The models that can hold a chat, with the best default first: the newest of the first preferred kind.
pub(crate) fn rank(mut models: Vec<Listed>, prefers: &[&str], is_local: bool) -> Vec<Listed> {
    models.retain(|model| {
        let id = model.id.to_ascii_lowercase();
        !NOT_FOR_CHAT.iter().any(|word| id.contains(word))
    });
    models.sort_by_cached_key(|model| {
        let id = model.id.to_ascii_lowercase();
        let is_base = words(&id).any(|word| word == "base");
        let billions = model
            .billions
            .filter(|_| is_local)
            .unwrap_or(SIZE_CLASSES[1]);
        let size_class = SIZE_CLASSES.partition_point(|least| billions >= *least);
        let is_preferred = |parts: &&str| parts.split('|').any(|part| id.contains(part));
        let preference = prefers.iter().position(is_preferred);
        (
            (
                model.is_remote,
                model.tools == Some(false),
                is_base,
                Reverse(size_class),
            ),
            preference.unwrap_or(usize::MAX),
            Reverse(preference.map(|_| version(&id))),
            Reverse((is_local && model.images == Some(true), billions as u64)),
            // A longer id is a variant of a shorter one. The ids that are not preferred keep the provider's order.
            preference.map(|_| id.len()),
        )
    });
    models
}

fn words(id: &str) -> impl Iterator<Item = &str> {
    id.split(|c: char| !c.is_ascii_alphanumeric() && c != '.')
}

/// Reads `27b`, `1.5b`, `135m`, `8x7b`, and the `a3b` or `e4b` of the parameters that are active.
fn size(word: &str) -> Option<f64> {
    let units = [('m', 0.001), ('b', 1.0), ('t', 1000.0)];
    let (number, unit) = units
        .into_iter()
        .find_map(|(suffix, unit)| Some((word.strip_suffix(suffix)?, unit)))?;
    let number = number.strip_prefix(['a', 'e']).unwrap_or(number);
    let factors = number.split('x').map(|factor| {
        factor
            .parse::<f64>()
            .ok()
            .filter(|factor| factor.is_finite())
    });
    Some(factors.product::<Option<f64>>()? * unit)
}

/// The billions of parameters that an id or a server's label names.
pub(crate) fn billions_in(text: &str) -> Option<f64> {
    // In an id, `1m` is a window of a million tokens.
    let sizes = words(&text.to_ascii_lowercase())
        .filter_map(size)
        .filter(|billions| *billions > 0.01)
        .collect::<Vec<_>>();
    sizes.into_iter().reduce(f64::max)
}

/// The first two short numbers in an id, before its size or its tag. Numbers of more than two digits are dates.
fn version(id: &str) -> Vec<u8> {
    let name = id.split(':').next().unwrap_or(id);
    words(name)
        .take_while(|word| size(word).is_none())
        .flat_map(|word| word.split(|c: char| !c.is_ascii_digit()))
        .filter(|digits| (1..=2).contains(&digits.len()))
        .filter_map(|digits| digits.parse().ok())
        .take(2)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preset::PRESETS;

    #[test]
    fn the_default_is_the_newest_of_its_kind_and_a_size_is_no_version() {
        for (provider, ids) in [
            (
                "ollama",
                [
                    "qwen2.5-coder:1.5b-base",
                    "gpt-oss:120b-cloud",
                    "gemma3:27b",
                ],
            ),
            (
                "ollama",
                ["qwen3:8b", "qwen2.5:14b-instruct-q8_0", "qwen3.5:9b"],
            ),
            (
                "vllm",
                [
                    "Qwen/Qwen3-32B-Base",
                    "Qwen/Qwen3.5-4B",
                    "Qwen/Qwen3-30B-A3B",
                ],
            ),
            (
                "gemini",
                ["gemini-3.5-flash", "gemini-4-live", "gemini-4-hydrogen"],
            ),
            ("xai", ["grok-4.20", "grok-4.3", "grok-4.7"]),
            (
                "fireworks",
                [
                    "accounts/fireworks/models/kimi-k3",
                    "accounts/fireworks/models/glm-5p4",
                    "accounts/fireworks/models/kimi-k3p1-pro",
                ],
            ),
            (
                "minimax",
                ["MiniMax-M2.7", "MiniMax-M4-Highspeed", "MiniMax-M4"],
            ),
        ] {
            let preset = PRESETS
                .iter()
                .find(|preset| preset.name == provider)
                .unwrap();
            let ranked = rank(
                ids.map(Listed::named).into(),
                preset.prefers,
                preset.key_variable.is_none(),
            );
            assert_eq!(ranked[0].id, ids[2]);
        }
    }

    #[test]
    fn sizes_are_read_as_people_and_servers_write_them() {
        for (text, billions) in [
            ("3.1B", Some(3.1)),
            ("mixtral:8x7b", Some(56.0)),
            ("26B-A4B", Some(26.0)),
            ("500M", Some(0.5)),
            ("claude-sonnet-5-6[1m]", None),
            ("MiniMax-M4", None),
        ] {
            assert_eq!(billions_in(text), billions, "{text}");
        }
    }
}
