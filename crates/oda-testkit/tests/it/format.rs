//! Logs that a released Oda wrote. They and what they add up to are never changed: every later Oda must read them so.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use oda_core::{Line, Rules, State, Transcript};
use oda_host::{DurableChat, KINDS, Store};
use oda_log::{Place, RealDisk};
use serde_json::{Value, json};

const KINDS_OF_RECORD: usize = 33;

fn folder(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "format-1", name]
        .iter()
        .collect()
}

/// Whether `now` holds all that `released` does. It may have gained fields.
fn holds(now: &Value, released: &Value) -> bool {
    match (now, released) {
        (Value::Object(now), Value::Object(released)) => released
            .iter()
            .all(|(key, value)| now.get(key).is_some_and(|now| holds(now, value))),
        (Value::Array(now), Value::Array(released)) => {
            now.len() == released.len()
                && now
                    .iter()
                    .zip(released)
                    .all(|(now, value)| holds(now, value))
        }
        _ => now == released,
    }
}

#[test]
fn a_log_of_format_1_with_every_kind_of_record_opens_whole() {
    for name in ["plain", "compressed"] {
        let place = Place {
            disk: Arc::new(RealDisk),
            folder: folder(name),
            kinds: KINDS,
        };
        let store = Store::new(folder(name), place.disk.clone());
        let durable = DurableChat::open(
            &name.parse().unwrap(),
            place,
            Rules::default(),
            None,
            &store,
        )
        .unwrap();
        assert_eq!(
            (
                durable.view(Default::default()).unwrap().notices,
                durable.chat().unsaved()
            ),
            (vec![], &[][..])
        );

        let (mut state, mut transcript, mut kinds, mut contexts) = (
            State::default(),
            Transcript::default(),
            BTreeSet::new(),
            Vec::new(),
        );
        let read = durable.reader().unwrap().read(1, |record| {
            let line = Line::decode(record.seq, record.json, record.fields).unwrap();
            let written: Value =
                serde_json::from_slice(&[b"{", record.fields, b"}"].concat()).unwrap();
            assert!(
                holds(&json!(line), &written),
                "record {} lost a field",
                record.seq
            );
            kinds.insert(written["type"].to_string());
            contexts
                .extend((written["type"] == "compacted").then(|| json!(state.context.messages())));
            state.apply(&line);
            line.event()
                .iter()
                .for_each(|event| transcript.apply(event));
            ControlFlow::Continue(())
        });
        assert_eq!(
            (read.ok(), kinds.len(), &state),
            (Some(()), KINDS_OF_RECORD, durable.chat().state())
        );

        // The contexts are here because a request must start with the same bytes after an upgrade too.
        contexts.push(json!(state.context.messages()));
        let now = json!({ "ledger": state.saved, "contexts": contexts, "transcript": transcript.entries() });
        let path = folder(name).join("expected.json");
        assert!(
            holds(
                &now,
                &serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
            ),
            "{name} reads differently now"
        );
    }
}
