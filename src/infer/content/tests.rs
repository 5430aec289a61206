use serde_json::json;

use super::LayerRules;
use crate::catalog::Catalog;
use crate::load::Loader;
use crate::read::Source;
use crate::trace::Changes;

/// The layers of the last system prompt in two sessions of three requests.
fn layers(rules: LayerRules) -> Vec<(String, Changes)> {
    // Enough lines for several passages.
    let identity: String = (0..100)
        .map(|rule| format!("Follow rule {rule}.\n"))
        .collect();
    let line = |session: u32, step: usize| {
        let system = format!(
            "{identity}Now: 10:0{session}:0{step}\n# Memory\nLikes {session} teas\n# Rules\nBe brief."
        );
        let messages = vec![json!({"role": "user", "content": "hi"}); step + 1];
        let request = json!({"model": "claude-sonnet-4-6", "system": system, "messages": messages});
        format!("{}\n", json!({"session": session, "request": request}))
    };
    let log: String = [1, 2]
        .into_iter()
        .flat_map(|session| (0..3).map(move |step| line(session, step)))
        .collect();
    let catalog = Catalog::default();
    let loader = Loader {
        layers: rules,
        ..Loader::new(&catalog)
    };
    let trace = loader
        .sources(vec![Source::in_memory("log", log.into())], Vec::new())
        .unwrap();
    let blocks = trace
        .chains
        .between(crate::trace::Node::ROOT, trace.requests[5].prompt.head);
    let layers = blocks
        .into_iter()
        .filter_map(|block| trace.chains.block(block).layer);
    let layers = layers.map(|layer| trace.layers.get(layer));
    layers
        .map(|layer| (layer.name.to_string(), layer.changes))
        .collect()
}

#[test]
fn layers_are_found_from_what_changes() {
    let found = layers(LayerRules::default());
    assert_eq!(found[0], ("identity".into(), Changes::Never));
    assert_eq!(found[1], ("clock".into(), Changes::Request));
    assert!(
        found.contains(&("memory".into(), Changes::Session)),
        "{found:?}"
    );
}

#[test]
fn a_layers_file_names_spans_by_heading_and_pattern() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let rules = "version = 1
        [[layer]]
        name = 'time'
        pattern = 'Now: .*'
        [[layer]]
        name = 'policy'
        heading = 'Rules'
        changes = 'release'";
    std::fs::write(&file, rules).unwrap();
    let found = layers(LayerRules::read(file.path()).unwrap());
    assert_eq!(found[1], ("time".into(), Changes::Request));
    assert_eq!(found.last(), Some(&("policy".into(), Changes::Release)));
}
