//! Every spelling of a prompt gives the diagnosis that its request body would.

use serde_json::json;

use super::spans::*;
use super::*;

/// The system prompt and messages of a call: a question, and so many rounds of a tool loop.
struct Prompt {
    system: String,
    rounds: usize,
}

/// Gives the attributes that hold a prompt.
type Spelling = fn(&Prompt) -> Value;

const QUESTION: &str = "Where is my synthetic order?";

impl Prompt {
    fn messages(&self, opening: &[Value], round: fn(String) -> [Value; 2]) -> Value {
        let rounds = (0..self.rounds).flat_map(|number| round(format!("call_{number}")));
        opening.iter().cloned().chain(rounds).collect()
    }

    fn chat_opening(&self) -> [Value; 2] {
        [
            json!({"role": "system", "content": self.system}),
            json!({"role": "user", "content": QUESTION}),
        ]
    }

    fn conventions(&self) -> Value {
        let question = json!({"role": "user", "parts": [{"type": "text", "content": QUESTION}]});
        let messages = self.messages(&[question], |id| [
            json!({"role": "assistant", "parts": [{"type": "tool_call", "id": id, "name": "find", "arguments": {}}]}),
            json!({"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": "found"}]}),
        ]);
        json!({
            "gen_ai.system_instructions": json!([{"type": "text", "content": self.system}]).to_string(),
            "gen_ai.input.messages": messages.to_string(),
        })
    }

    fn ai_sdk(&self) -> Value {
        let mut messages = self.messages(&self.chat_opening(), |id| [
            json!({"role": "assistant", "content": [{"type": "tool-call", "toolCallId": id, "toolName": "find", "input": {}}]}),
            json!({"role": "tool", "content": [{"type": "tool-result", "toolCallId": id, "output": {"type": "text", "value": "found"}}]}),
        ]);
        messages[1 + 2 * self.rounds]["providerOptions"] =
            json!({"anthropic": {"cacheControl": {"type": "ephemeral"}}});
        json!({"ai.prompt.messages": messages.to_string()})
    }

    fn langchain(&self) -> Value {
        let opening = [("system", &*self.system), ("human", QUESTION)];
        let opening = opening.map(|(kind, text)| json!({"type": kind, "content": text}));
        let messages = self.messages(&opening, |id| [
            json!({"type": "ai", "content": "", "tool_calls": [{"name": "find", "args": {}, "id": id}]}),
            json!({"type": "tool", "content": "found", "tool_call_id": id}),
        ]);
        // Each run gives every message a new id.
        let object =
            |it: &Value| json!({"lc": 1, "kwargs": with(it.clone(), json!({"id": self.rounds}))});
        let messages: Value = list(&messages).iter().map(object).collect();
        json!({"input.value": json!({"messages": [messages]}).to_string()})
    }

    fn spelled_out(&self) -> Value {
        let messages = self.messages(&self.chat_opening(), |id| [
            json!({"role": "assistant", "tool_calls.0.id": id, "tool_calls.0.name": "find", "tool_calls.0.arguments": "{}"}),
            json!({"role": "tool", "content": "found", "tool_call_id": id}),
        ]);
        let numbered = list(&messages).iter().enumerate();
        let attributes = numbered.flat_map(|(index, message)| {
            let members = message.as_object().unwrap().iter();
            members.map(move |(key, value)| (format!("gen_ai.prompt.{index}.{key}"), value.clone()))
        });
        attributes.collect()
    }
}

/// Five calls, each 50 tokens longer than the last. With a `clock` on top, each writes all anew.
fn session(scope: &'static str, spell: Spelling, clock: bool) -> Vec<Span> {
    let call = |rounds: usize| {
        let second = if clock { rounds } else { 0 };
        let rules = "Follow this synthetic rule.\n".repeat(300);
        let system = format!("Now: 2026-06-01T10:00:0{second}Z\n{rules}");
        let size = 2_000 + 50 * rounds as u64;
        let read = if clock || rounds == 0 { 0 } else { size - 50 };
        let attributes = with(
            chat([0, read, size - read, 9]),
            spell(&Prompt { system, rounds }),
        );
        let attributes = with(attributes, json!({"session.id": "s"}));
        span(scope, rounds as u8 + 1, 0, 10 * rounds as u64, attributes)
    };
    (0..5).map(call).collect()
}

fn causes(spans: Vec<Span>) -> Vec<String> {
    let losses = losses(Scratch::new().spans("spans.jsonl", spans));
    losses.into_iter().map(|(cause, _)| cause).collect()
}

#[test]
fn a_clock_is_found_in_every_spelling_and_a_healthy_session_has_no_miss() {
    let spellings: [(_, Spelling); 4] = [
        (OTEL, Prompt::conventions),
        ("ai", Prompt::ai_sdk),
        ("openinference.instrumentation.langchain", Prompt::langchain),
        (
            "opentelemetry.instrumentation.anthropic",
            Prompt::spelled_out,
        ),
    ];
    for (scope, spell) in spellings {
        assert_eq!(
            causes(session(scope, spell, true)),
            ["timestamp"],
            "{scope}"
        );
        let scratch = Scratch::new();
        let healthy = scratch.spans("healthy.jsonl", session(scope, spell, false));
        assert_eq!(losses(&healthy), [], "{scope}");
        let replay = json("replay", &healthy);
        assert!(!warns(&replay, "outside_warmth"), "{scope}");
        assert_eq!(
            replay["totals"]["tokens"], replay["billed"]["tokens"],
            "{scope}"
        );
        assert_eq!(warns(&replay, "inferred_markers"), scope != "ai", "{scope}");
    }
}

#[test]
fn messages_that_are_events_make_their_spans_prompt() {
    let mut items = Vec::new();
    for mut call in session(OTEL, Prompt::spelled_out, true) {
        let system = call.attributes["gen_ai.prompt.0.content"].clone();
        let attributes = call.attributes.as_object_mut().unwrap();
        attributes.retain(|key, _| !key.starts_with("gen_ai.prompt"));
        for (at, role, content) in [(0, "system", system), (1, "user", QUESTION.into())] {
            let name = json!({"event.name": format!("gen_ai.{role}.message")});
            items.push(Span {
                body: json!({"content": content}),
                ..event(OTEL, call.id, call.start + at, name)
            });
        }
        items.push(call);
    }
    items.reverse();
    assert_eq!(causes(items), ["timestamp"]);
}

#[test]
fn a_prompt_that_was_cut_is_never_taken_for_a_change() {
    let cuts: [fn(&mut Span); 4] = [
        |span| span.attributes["gen_ai.input.messages"] = r#"[{"role":"user","parts":[{"ty"#.into(),
        |span| span.attributes["gen_ai.system_instructions"] = r#"[{"type":"text","con"#.into(),
        |span| {
            span.attributes["gen_ai.input.messages"] =
                r#"[{"role":"user","parts":[{"type":"text"}]}]"#.into()
        },
        |span| {
            span.attributes["gen_ai.system_instructions"].take();
            span.dropped = 1;
        },
    ];
    for (number, cut) in cuts.into_iter().enumerate() {
        for places in [&[2][..], &[0], &[3, 4], &[1, 2, 3, 4]] {
            let mut spans = session(OTEL, Prompt::conventions, false);
            places.iter().for_each(|&place| cut(&mut spans[place]));
            let scratch = Scratch::new();
            let file = scratch.spans("cut.jsonl", spans);
            assert_eq!(losses(&file), [], "cut {number} at {places:?}");
            let result = json("replay", &file);
            assert!(warning(&result, "not_recorded").contains("uncut prompts"));
            assert_eq!(
                result["totals"]["tokens"], result["billed"]["tokens"],
                "cut {number} at {places:?}"
            );
        }
    }
}

#[test]
fn one_cut_prompt_does_not_hide_the_cause_of_the_other_misses() {
    let mut spans = session(OTEL, Prompt::conventions, true);
    spans[4].attributes["gen_ai.input.messages"] = "[{".into();
    assert_eq!(causes(spans), ["timestamp", "unexplained"]);
}

#[test]
fn without_markers_and_cache_counts_no_prompt_is_called_unmarked() {
    let mut spans = session("home.made", Prompt::conventions, false);
    for span in &mut spans {
        let attributes = span.attributes.as_object_mut().unwrap();
        attributes.retain(|key, _| !key.contains("cache"));
    }
    assert_eq!(causes(spans), [""; 0]);
}

#[test]
fn plain_text_at_a_round_length_is_taken_as_cut() {
    let mut spans = session(
        "opentelemetry.instrumentation.anthropic",
        Prompt::spelled_out,
        false,
    );
    for span in &mut spans {
        span.attributes["gen_ai.prompt.0.content"] = "é".repeat(1_024).into();
    }
    let result = json("explain", Scratch::new().spans("cut.jsonl", spans));
    assert_eq!(result["without_prompts"], 5);
}
