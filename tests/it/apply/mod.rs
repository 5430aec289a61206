//! The planner, on whole strategies.

mod advice;
mod check;
mod landmarks;
mod obstacles;
mod sessions;
mod shapes;
mod whole_loop;

use std::path::Path;

use cachereplay::{Catalog, Plan, Planner};
use serde_json::{Value, json};

use crate::support::Scratch;

const POLICY: &str = "# Policy\nBe kind.";
const LAYERS: &str = "version = 1\nlayer = [\
    {name = 'policy', heading = 'Policy', changes = 'never'},\
    {name = 'docs', heading = 'Docs', changes = 'turn'}]";
/// Long markers on the system prompt and the last message.
const MARKS: &str = "mark = [{at = 'system', ttl = '1h'}, {at = 'message', ttl = '1h'}]";

fn planner_of<'a>(catalog: &'a Catalog, provider: &str, strategy: &Path) -> Planner<'a> {
    let strategy = strategy.to_str().unwrap().parse().unwrap();
    Planner::new(catalog, provider, strategy).unwrap()
}

/// A planner for a strategy with these `rules`, and the layer file `layers`.
fn planner<'a>(catalog: &'a Catalog, provider: &str, rules: &str, layers: &str) -> Planner<'a> {
    let scratch = Scratch::new();
    let strategy = scratch.file("mine.toml", format!("version = 1\n{rules}"));
    let planner = planner_of(catalog, provider, &strategy);
    planner.layers(scratch.file("layers.toml", layers)).unwrap()
}

/// The rules that do this with the documents, and have the long markers.
fn docs_with(keys: &str) -> String {
    format!("place = [{{layers = ['docs'], {keys}}}]\n{MARKS}")
}

fn system(docs: &str) -> String {
    format!("{POLICY}\n\n# Docs\n{docs}")
}

/// A body for Anthropic, in which the user and the model speak by turns.
fn chat(system: &str, texts: &[&str]) -> Value {
    let roles = ["user", "assistant"].into_iter().cycle();
    let message = |(text, role)| json!({"role": role, "content": text});
    let messages: Value = texts.iter().zip(roles).map(message).collect();
    json!({"model": "claude-sonnet-4-6", "system": system, "messages": messages})
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn for_an_hour(text: &str) -> Value {
    json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral", "ttl": "1h"}})
}

fn codes(plan: &Plan) -> Vec<&str> {
    plan.warnings.iter().map(|warning| warning.code).collect()
}

/// The body of a plan that did all that the strategy says.
#[track_caller]
fn applied(planner: &Planner<'_>, body: Value, session: Option<&str>) -> Value {
    let plan = planner.apply(body, session).unwrap();
    assert_eq!(plan.warnings, []);
    plan.body
}

/// The reason for which a body is left as it was.
#[track_caller]
fn declined(planner: &Planner<'_>, body: Value, session: Option<&str>) -> String {
    let plan = planner.apply(body.clone(), session).unwrap();
    assert_eq!((codes(&plan), &plan.body), (vec!["not_applied"], &body));
    plan.warnings[0].message.clone()
}
