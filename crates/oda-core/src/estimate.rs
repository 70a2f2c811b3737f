//! Usage that no provider reported. A budget must hold on a server that reports none, and on streams that break off.

use crate::context::tokens_in;
use crate::{Chat, Rates, Record, Usage};

/// The request that is out.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    pub sent_tokens: u64,
    pub streamed_bytes: usize,
    pub rates: Option<Rates>,
}

impl Chat {
    pub(crate) fn learned(&mut self, window: Option<u64>, rates: Option<Rates>) {
        self.live
            .turn
            .iter_mut()
            .for_each(|turn| turn.meter.rates = rates);
        if window.is_some() && window != self.state.saved.window {
            self.record(Record::ModelChosen {
                name: self.state.saved.model.clone(),
                window,
            });
        }
    }

    /// The usage of the request that is out, if its answer has `output` tokens.
    pub(crate) fn estimate(&self, output: u64) -> Usage {
        let Some(Meter {
            sent_tokens: input,
            rates,
            ..
        }) = self.live.turn.as_ref().map(|turn| &turn.meter)
        else {
            return Usage::default();
        };
        let cost = rates.map(|rates| *input as f64 * rates.input + output as f64 * rates.output);
        Usage {
            input: *input,
            cached: 0,
            output,
            cost,
        }
    }

    /// Counts a request that failed or was stopped after the model had begun to answer.
    pub(crate) fn count_unfinished_request(&mut self) {
        let streamed = self
            .live
            .turn
            .as_mut()
            .map_or(0, |turn| std::mem::take(&mut turn.meter.streamed_bytes));
        if streamed > 0 {
            self.used(self.estimate(tokens_in(streamed)));
        }
    }

    /// Counts requests that leave no whole reply in this chat.
    pub(crate) fn used(&mut self, usage: Usage) {
        self.record(Record::Used { usage });
        self.charge_goal(usage);
    }
}
