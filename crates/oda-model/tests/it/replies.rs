//! Streams as servers really send them.

use oda_core::{Channel, ModelErrorKind, Usage};
use serde_json::{Value, json};

use crate::chat::{Chat, PROTOCOLS, call};
use crate::server::Answer;

const A: &str = r#"{"command": "a"}"#;
const B: &str = r#"{"command": "b"}"#;
const PASSING: ModelErrorKind = ModelErrorKind::Passing { wait_ms: None };

fn piece(index: Option<u64>, id: &str, name: &str, arguments: impl Into<Value>) -> Value {
    json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments.into()}}]})
}

#[tokio::test]
async fn every_protocol_gives_the_same_reply_and_shows_it_as_it_comes() {
    for protocol in PROTOCOLS {
        let prices = json!({"input": 10, "output": 100, "cache_read": 1, "cache_write": 20});
        let (mut chat, _server) =
            Chat::start(json!({"protocol": protocol, "prices": prices})).await;
        let done = chat.step().await;
        assert_eq!(
            (done.reply.text.as_str(), done.reply.reasoning.as_str()),
            ("Voilà 😀", "Hm, naïve.")
        );
        assert_eq!(
            done.reply.calls,
            [call("call_1", "bash", r#"{"command": "echo é😀"}"#)]
        );
        assert_eq!(
            done.usage,
            Some(Usage {
                input: 1000,
                cached: 600,
                output: 50,
                cost: Some(0.0126)
            })
        );
        assert!(!done.cut_off);
        assert_eq!(chat.shown_on(Channel::Text), done.reply.text);
        assert_eq!(chat.shown_on(Channel::Reasoning), done.reply.reasoning);
        assert_eq!(
            chat.shown_on(Channel::Draft),
            "bash {\"command\": \"echo é😀\"}\n"
        );
    }
}

#[tokio::test]
async fn two_calls_are_two_however_they_are_numbered_and_cut() {
    let zero = Some(0);
    let one = Some(1);
    let (head, tail) = A.split_at(7);
    let cases = [
        (
            "no index",
            vec![
                piece(None, "x", "bash", head),
                piece(None, "", "", tail),
                piece(None, "y", "bash", B),
            ],
        ),
        (
            "one index",
            vec![piece(zero, "x", "bash", A), piece(zero, "y", "bash", B)],
        ),
        (
            "no ids",
            vec![piece(zero, "", "bash", A), piece(one, "", "bash", B)],
        ),
        (
            "neither",
            vec![
                piece(None, "", "bash", A),
                piece(None, "", "bash", ""),
                piece(None, "", "", B),
            ],
        ),
        (
            "one id",
            vec![piece(zero, "x", "bash", A), piece(one, "x", "bash", B)],
        ),
        (
            "one id and index",
            vec![piece(zero, "x", "bash", A), piece(zero, "x", "bash", B)],
        ),
        (
            "in turns",
            vec![
                piece(zero, "x", "bash", head),
                piece(one, "y", "bash", B),
                piece(zero, "", "", tail),
            ],
        ),
        (
            "fresh ids",
            vec![
                piece(zero, "x", "bash", head),
                piece(zero, "z", "", tail),
                piece(one, "y", "bash", B),
            ],
        ),
        (
            "late name",
            vec![
                piece(zero, "x", "", ""),
                piece(zero, "", "bash", A),
                piece(one, "y", "bash", B),
            ],
        ),
        (
            "empty delta",
            vec![
                piece(zero, "x", "bash", A),
                piece(one, "y", "bash", B),
                piece(Some(2), "", "", ""),
            ],
        ),
        (
            "repeated",
            [head, tail, "", B]
                .map(|arguments| piece(zero, "x", "bash", arguments))
                .to_vec(),
        ),
    ];
    let (mut chat, server) = Chat::start(json!({})).await;
    for (case, deltas) in cases {
        server.then(Answer::deltas(deltas, "stop"));
        let calls = chat.step().await.reply.calls;
        let calls: Vec<_> = calls
            .iter()
            .map(|call| (call.name.as_str(), call.arguments.as_str()))
            .collect();
        assert_eq!(calls, [("bash", A), ("bash", B)], "{case}");
    }
}

#[tokio::test]
async fn arguments_are_kept_as_they_came_and_an_object_becomes_text() {
    let (mut chat, server) = Chat::start(json!({})).await;
    let deltas = [
        piece(Some(0), "x", "a", json!({"n": 1})),
        piece(Some(1), "y", "b", ""),
        piece(Some(2), "z", "c", "{\\q"),
    ];
    server.then(Answer::deltas(deltas, "tool_calls"));
    assert_eq!(
        chat.step().await.reply.calls,
        [
            call("x", "a", r#"{"n":1}"#),
            call("y", "b", ""),
            call("z", "c", "{\\q")
        ]
    );
}

#[tokio::test]
async fn a_finish_reason_on_every_chunk_ends_nothing_and_proves_nothing() {
    let (mut chat, server) = Chat::start(json!({})).await;
    let chunk =
        |text: &str| json!({"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]});
    server.then(Answer::events([chunk("a"), chunk("b"), json!("[DONE]")]));
    assert_eq!(chat.send().await.unwrap().reply.text, "ab");
    let (mut chat, server) = Chat::start(json!({"idle_timeout": 0.2})).await;
    server.then(Answer::events([chunk("a")]).staying_open());
    assert_eq!(chat.send().await.unwrap_err().kind, PASSING);
}

#[tokio::test]
async fn a_character_cut_between_two_events_is_joined() {
    let (mut chat, server) = Chat::start(json!({})).await;
    let chunks = [r"a\\ud83d\ud83d\ude00\ud83d", r"\ude00é\ud800b\udc00"];
    let chunks = chunks.map(|text| {
        json!(format!(
            r#"{{"choices":[{{"delta":{{"content":"{text}"}}}}]}}"#
        ))
    });
    server.then(Answer::events(chunks.into_iter().chain([json!("[DONE]")])));
    assert_eq!(
        chat.step().await.reply.text,
        "a\\ud83d😀😀é\u{fffd}b\u{fffd}"
    );
}

#[tokio::test]
async fn reasoning_under_two_names_is_shown_once() {
    let (mut chat, server) = Chat::start(json!({})).await;
    server.then(Answer::deltas(
        [json!({"reasoning_content": "hm", "reasoning": "hm"})],
        "stop",
    ));
    assert_eq!(chat.send().await.unwrap().reply.reasoning, "hm");
}

#[tokio::test]
async fn usage_is_found_wherever_it_is_put_and_only_a_trusted_cost_counts() {
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4, "cost": 0.5});
    for (dialect, chunk, cost) in [
        ("openrouter", json!({"usage": usage}), Some(0.5)),
        ("chat", json!({"choices": [{"usage": usage}]}), None),
        ("groq", json!({"x_groq": {"usage": usage}}), None),
    ] {
        let (mut chat, server) = Chat::start(json!({"dialect": dialect})).await;
        server.then(Answer::events([
            chunk,
            json!({"choices": [{"delta": {"content": "a"}}], "usage": null}),
            json!("[DONE]"),
        ]));
        assert_eq!(
            chat.step().await.usage,
            Some(Usage {
                input: 9,
                cached: 4,
                output: 2,
                cost
            })
        );
        server.then(Answer::deltas([json!({"content": "a"})], "stop"));
        assert_eq!(chat.step().await.usage, None);
    }
}

#[tokio::test]
async fn a_reply_that_a_limit_ended_is_marked() {
    for (protocol, old, new) in [
        ("chat", ":\"tool_calls\"}", ":\"length\"}"),
        ("anthropic", "reason\":\"tool_use", "reason\":\"max_tokens"),
        ("responses", "response.completed", "response.incomplete"),
    ] {
        let (mut chat, server) = Chat::start(json!({"protocol": protocol})).await;
        server.then(Answer::fixture(protocol).replacing(old, new));
        assert!(chat.step().await.cut_off, "{new}");
    }
}

#[tokio::test]
async fn a_reply_that_is_empty_or_ends_in_a_fault_is_no_answer() {
    let (mut chat, server) = Chat::start(json!({"context_window": 1000})).await;
    let full = json!({"choices": [{"finish_reason": "length"}], "usage": {"prompt_tokens": 999}});
    for (answer, kind) in [
        (Answer::deltas([json!({"content": " "})], "stop"), PASSING),
        (
            Answer::deltas([json!({"content": "a"})], "insufficient_system_resource"),
            PASSING,
        ),
        (
            Answer::events([
                json!({"choices": [{"delta": {"content": "a"}}]}),
                json!({"choices": []}),
            ]),
            PASSING,
        ),
        (
            Answer::fixture("chat").replacing("\"😀\"}", "\"😀"),
            PASSING,
        ),
        (
            Answer::events([json!({"x_groq": {"error": "over capacity"}})]),
            PASSING,
        ),
        (Answer::new(200, ""), PASSING),
        (
            Answer::new(200, "<html>a web page</html>"),
            ModelErrorKind::Final,
        ),
        (
            Answer::events([full]),
            ModelErrorKind::Overflow { window: None },
        ),
    ] {
        server.then(answer);
        assert_eq!(chat.send().await.unwrap_err().kind, kind);
    }
}

#[tokio::test]
async fn responses_items_count_without_deltas_but_not_without_their_end() {
    let (mut chat, server) = Chat::start(json!({"protocol": "responses"})).await;
    server.then(Answer::fixture("responses").replacing(".delta", ".unknown"));
    assert_eq!(chat.send().await.unwrap().reply.reasoning, "Hm, naïve.");
    assert_eq!(chat.shown_on(Channel::Text), "Voilà 😀");
    let begun = json!({"type": "response.output_item.added", "item": {"type": "function_call", "name": "bash"}});
    let text = json!({"type": "response.output_text.delta", "delta": "a"});
    server.then(Answer::events([
        text,
        begun,
        json!({"type": "response.completed", "response": {}}),
    ]));
    assert_eq!(chat.send().await.unwrap_err().kind, PASSING);
}

#[tokio::test]
async fn a_reply_is_refused_past_its_limits() {
    let (mut chat, server) = Chat::start(json!({})).await;
    let calls = |count| {
        Answer::deltas(
            (0..count).map(|index| piece(Some(index), "", "bash", A)),
            "stop",
        )
    };
    server.then(calls(256)).then(calls(257));
    assert_eq!(chat.send().await.unwrap().reply.calls.len(), 256);
    assert!(
        chat.send()
            .await
            .unwrap_err()
            .message
            .contains("more than 256 calls")
    );
    server.then(Answer::deltas(
        vec![json!({"content": "a".repeat(1 << 20)}); 9],
        "stop",
    ));
    assert!(
        chat.send()
            .await
            .unwrap_err()
            .message
            .contains("more than 8 MiB")
    );

    let (mut chat, server) = Chat::start(json!({"protocol": "responses"})).await;
    let item = json!({"type": "function_call", "name": "bash", "arguments": "a".repeat(9 << 20)});
    let whole = json!({"type": "response.output_item.done", "item": item});
    server.then(Answer::events([
        whole,
        json!({"type": "response.completed", "response": {}}),
    ]));
    assert!(
        chat.send()
            .await
            .unwrap_err()
            .message
            .contains("more than 8 MiB")
    );
}

#[tokio::test]
async fn what_is_nested_too_deep_to_be_read_again_is_not_kept() {
    let (mut chat, server) = Chat::start(json!({})).await;
    let mut delta = piece(Some(0), "x", "bash", A);
    delta["tool_calls"][0]["extra"] = (0..118).fold(json!(1), |inner, _| json!([inner]));
    server.then(Answer::deltas([delta], "stop"));
    assert_eq!(chat.step().await.reply.native, None);
}

#[tokio::test]
async fn a_reply_that_a_filter_ended_is_a_final_error_that_says_so() {
    let response = json!({"incomplete_details": {"reason": "content_filter"}});
    for (protocol, answer) in [
        (
            "chat",
            Answer::deltas([json!({"content": "a"})], "content_filter"),
        ),
        (
            "anthropic",
            Answer::fixture("anthropic").replacing("reason\":\"tool_use", "reason\":\"refusal"),
        ),
        (
            "responses",
            Answer::events([json!({"type": "response.incomplete", "response": response})]),
        ),
    ] {
        let (mut chat, server) = Chat::start(json!({"protocol": protocol})).await;
        server.then(answer);
        let error = chat.send().await.unwrap_err();
        assert!(
            error.kind == ModelErrorKind::Final && error.message.contains("content filter"),
            "{error:?}"
        );
    }
}
