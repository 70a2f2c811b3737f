//! Estimates usage that no provider reported. A budget must hold on a server that reports none, and
//! on streams that break off.

use crate::saved::tokens_in;
use crate::{Rates, Usage};

/// Measures the request that is out.
#[derive(Debug, Default)]
pub(super) struct Meter {
    sent_tokens: u64,
    streamed_bytes: usize,
    rates: Option<Rates>,
}

impl Meter {
    pub fn set_rates(&mut self, rates: Option<Rates>) {
        self.rates = rates;
    }

    pub fn request_sent(&mut self, tokens: u64) {
        self.sent_tokens = tokens;
    }

    pub fn streamed(&mut self, bytes: usize) {
        self.streamed_bytes += bytes;
    }

    /// The usage of a request that came to its end with `output_tokens` in its answer.
    pub fn finished(&mut self, reported: Option<Usage>, output_tokens: u64) -> Usage {
        self.streamed_bytes = 0;
        reported.unwrap_or_else(|| self.estimate(output_tokens))
    }

    /// The usage of a request that failed or was stopped. None if the model had not begun to answer.
    pub fn broken_off(&mut self) -> Option<Usage> {
        let streamed = std::mem::take(&mut self.streamed_bytes);
        (streamed > 0).then(|| self.estimate(tokens_in(streamed)))
    }

    fn estimate(&self, output: u64) -> Usage {
        let input = self.sent_tokens;
        let cost = self
            .rates
            .map(|rates| input as f64 * rates.input + output as f64 * rates.output);
        Usage {
            input,
            cached: 0,
            output,
            cost,
        }
    }
}
