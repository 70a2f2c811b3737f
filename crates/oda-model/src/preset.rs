//! The providers that need no section in the configuration, in the order in which a first run tries them.

use std::cmp::Reverse;

#[derive(Debug)]
pub(crate) struct Preset {
    pub name: &'static str,
    pub label: &'static str,
    pub dialect: &'static str,
    /// Where there are several, the first that answers is used.
    pub addresses: &'static [&'static str],
    /// None for a server on this computer.
    pub key_variable: Option<&'static str>,
    /// The provider's id in the price catalog.
    pub catalog: Option<&'static str>,
    /// Parts of the ids of the models that suit an agent, best first. The provider's list gives the versions.
    pub prefers: &'static [&'static str],
}

/// The provider whose server Oda starts itself.
pub(crate) const GGUF: &str = "gguf";

const fn hosted(
    name: &'static str,
    label: &'static str,
    addresses: &'static [&'static str],
    key_variable: &'static str,
    catalog: &'static str,
    prefers: &'static [&'static str],
) -> Preset {
    Preset {
        name,
        label,
        dialect: name,
        addresses,
        key_variable: Some(key_variable),
        catalog: Some(catalog),
        prefers,
    }
}

const fn local(
    name: &'static str,
    label: &'static str,
    addresses: &'static [&'static str],
) -> Preset {
    Preset {
        name,
        label,
        dialect: name,
        addresses,
        key_variable: None,
        catalog: None,
        prefers: OPEN_MODELS,
    }
}

const OPEN_MODELS: &[&str] = &["coder", "gpt-oss", "qwen", "devstral", "glm"];

#[rustfmt::skip]
pub(crate) const PRESETS: &[Preset] = &[
    hosted("anthropic", "Anthropic", &["https://api.anthropic.com/v1"], "ANTHROPIC_API_KEY", "anthropic", &["sonnet", "opus"]),
    hosted("openai", "OpenAI", &["https://api.openai.com/v1"], "OPENAI_API_KEY", "openai", &["-sol", "-terra", "gpt-"]),
    hosted("deepseek", "DeepSeek", &["https://api.deepseek.com"], "DEEPSEEK_API_KEY", "deepseek", &["-pro", "-flash"]),
    hosted("openrouter", "OpenRouter", &["https://openrouter.ai/api/v1"], "OPENROUTER_API_KEY", "openrouter", &["anthropic/claude-sonnet", "openai/gpt-"]),
    hosted("gemini", "Gemini", &["https://generativelanguage.googleapis.com/v1beta/openai"], "GEMINI_API_KEY", "google", &["-flash", "-pro"]),
    hosted("mistral", "Mistral", &["https://api.mistral.ai/v1"], "MISTRAL_API_KEY", "mistral", &["mistral-medium-latest", "devstral", "mistral-large"]),
    hosted("groq", "Groq", &["https://api.groq.com/openai/v1"], "GROQ_API_KEY", "groq", &["gpt-oss-120b", "qwen"]),
    local("ollama", "Ollama", &["http://127.0.0.1:11434/v1"]),
    local("lmstudio", "LM Studio", &["http://127.0.0.1:1234/v1"]),
    local("llamacpp", "llama.cpp", &["http://127.0.0.1:9931/v1", "http://127.0.0.1:8080/v1"]),
    local("vllm", "vLLM", &["http://127.0.0.1:8000/v1"]),
    Preset { dialect: "llamacpp", ..local(GGUF, "A GGUF model, run by Oda", &[]) },
];

/// Parts of the ids of listed models that cannot hold a chat.
const NOT_FOR_CHAT: [&str; 15] = [
    "embed",
    "rerank",
    "moderation",
    "whisper",
    "tts",
    "transcribe",
    "-audio",
    "realtime",
    "-live",
    "dall-e",
    "-image",
    "imagen",
    "sora-",
    "-ocr",
    "-guard",
];

/// The ids that can hold a chat, with the best default first: the newest of the first preferred kind.
pub(crate) fn rank(mut ids: Vec<String>, prefers: &[&str]) -> Vec<String> {
    ids.retain(|id| {
        !NOT_FOR_CHAT
            .iter()
            .any(|word| id.to_ascii_lowercase().contains(word))
    });
    ids.sort_by_cached_key(|id| {
        let id = id.to_ascii_lowercase();
        match prefers.iter().position(|part| id.contains(part)) {
            // A longer id is a variant of a shorter one, so it comes later.
            Some(preference) => (preference, Reverse(version(&id)), id.len()),
            // The other ids all tie, and so keep the provider's order.
            None => (usize::MAX, Reverse(Vec::new()), 0),
        }
    });
    ids
}

/// The first two short numbers in an id. Numbers of more than two digits are dates or sizes.
fn version(id: &str) -> Vec<u8> {
    id.split(|c: char| !c.is_ascii_digit())
        .filter(|digits| (1..=2).contains(&digits.len()))
        .filter_map(|digits| digits.parse().ok())
        .take(2)
        .collect()
}
