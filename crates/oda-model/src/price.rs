//! What tokens cost, and what the bundled catalog knows. The catalog takes a while to parse on its first use.

use genai_prices::{Calculator, PriceCalculation, PriceRequest, UsageKey};

use crate::Prices;

/// Windows by provider and the start of an id, for providers that name none. They are at hand for the first request,
/// which does not wait for the catalog, and for a model that is newer than the catalog.
const FAMILY_WINDOWS: [(&str, &str, u64); 4] = [
    ("openai", "gpt-6", 1_050_000),
    ("openai", "gpt-5.6-", 1_050_000),
    ("deepseek", "deepseek-v4", 1_000_000),
    ("deepseek", "deepseek-flash", 1_000_000),
];

/// A request's tokens as a provider reported them. `input` includes those read from and written to a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tokens {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    /// The provider's own figure.
    pub cost: Option<f64>,
}

impl Tokens {
    /// Caps the cached tokens at the input that includes them, whatever the provider reported.
    pub fn consistent(self) -> Self {
        let cache_read = self.cache_read.min(self.input);
        Self {
            cache_read,
            cache_write: self.cache_write.min(self.input - cache_read),
            ..self
        }
    }
}

pub(crate) fn at_prices(prices: Prices, tokens: Tokens) -> f64 {
    let fresh = tokens.input - tokens.cache_read - tokens.cache_write;
    let parts = [
        (fresh, prices.input),
        (tokens.cache_read, prices.cache_read.unwrap_or(prices.input)),
        (
            tokens.cache_write,
            prices.cache_write.unwrap_or(prices.input),
        ),
        (tokens.output, prices.output),
    ];
    parts
        .iter()
        .map(|(count, price)| *count as f64 * price)
        .sum::<f64>()
        / 1e6
}

fn look_up(provider: &str, model: &str, tokens: Tokens) -> Option<PriceCalculation> {
    let usage = genai_prices::Usage::from([
        (UsageKey::INPUT_TOKENS, tokens.input as f64),
        (UsageKey::CACHE_READ_TOKENS, tokens.cache_read as f64),
        (UsageKey::CACHE_WRITE_TOKENS, tokens.cache_write as f64),
        (UsageKey::OUTPUT_TOKENS, tokens.output as f64),
    ]);
    genai_prices::calculate(&PriceRequest::new(model, &usage).with_provider_id(provider)).ok()
}

pub(crate) fn catalog_cost(provider: &str, model: &str, tokens: Tokens) -> Option<f64> {
    look_up(provider, model, tokens).map(|price| price.total_price)
}

pub(crate) fn catalog_window(provider: &str, model: &str) -> Option<u64> {
    let found = look_up(provider, model, Tokens::default())?;
    let provider = Calculator::bundled()
        .providers()
        .find(|provider| provider.id() == found.provider_id)?;
    provider
        .models()
        .find(|model| model.id() == found.model_id)?
        .context_window()
}

pub(crate) fn family_window(provider: &str, model: &str) -> Option<u64> {
    FAMILY_WINDOWS
        .iter()
        .find(|(owner, id_prefix, _)| *owner == provider && model.starts_with(id_prefix))
        .map(|(.., window)| *window)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_familys_window_is_the_one_that_the_catalog_gives_each_of_its_models() {
        for (provider, start, window) in FAMILY_WINDOWS {
            let models = Calculator::bundled()
                .providers()
                .find(|found| found.id() == provider)
                .unwrap()
                .models();
            let family = models.filter(|model| model.id().starts_with(start));
            let mut windows: Vec<u64> = family.filter_map(|model| model.context_window()).collect();
            windows.dedup();
            assert_eq!(windows, [window], "{start}");
        }
    }
}
