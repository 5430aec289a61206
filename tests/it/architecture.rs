//! Which module may import which. `docs/architecture.md` gives the reasons.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

/// These hold no idea of the product's own, so any module may use them.
const BASICS: [&str; 8] = [
    "units",
    "merge",
    "text",
    "error",
    "warning",
    "config",
    "model_name",
    "zone",
];

/// Each module, with those that it may import beside the basics. All are earlier in the list.
const LAYERS: [(&str, &[&str]); 20] = [
    ("trace", &[]),
    ("price", &["trace"]),
    ("provider", &["trace"]),
    ("client", &["trace"]),
    ("stand_in", &["trace", "client"]),
    ("read", &["trace", "client", "stand_in"]),
    ("generate", &["trace"]),
    ("strategy", &["trace", "provider"]),
    ("catalog", &["trace", "price", "provider"]),
    (
        "infer",
        &[
            "trace", "stand_in", "read", "price", "provider", "client", "catalog",
        ],
    ),
    ("plan", &["trace", "read", "provider", "strategy", "infer"]),
    (
        "replay",
        &["trace", "price", "provider", "strategy", "catalog"],
    ),
    ("calibrate", &["trace", "provider", "catalog", "replay"]),
    (
        "load",
        &[
            "trace",
            "read",
            "catalog",
            "infer",
            "calibrate",
            "strategy",
            "generate",
        ],
    ),
    (
        "shard",
        &["trace", "read", "catalog", "infer", "calibrate", "load"],
    ),
    (
        "analysis",
        &[
            "trace",
            "price",
            "provider",
            "client",
            "strategy",
            "catalog",
            "replay",
            "calibrate",
        ],
    ),
    (
        "report",
        &[
            "trace", "price", "provider", "strategy", "replay", "analysis",
        ],
    ),
    ("record", &["trace", "stand_in", "read"]),
    (
        "api",
        &[
            "trace", "price", "provider", "read", "generate", "strategy", "catalog", "infer",
            "plan", "replay", "load", "shard", "analysis", "report", "record",
        ],
    ),
    // The command line says `cachereplay::`, as any other program would.
    ("cli", &[]),
];

/// Each top-level module that imports another, outside its tests.
fn imports() -> BTreeSet<(String, String)> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let import = Regex::new(r"\bcrate::([a-z_]+)").unwrap();
    let mut imports = BTreeSet::new();
    for entry in WalkDir::new(&source) {
        let path = entry.unwrap().into_path();
        let inside = path.strip_prefix(&source).unwrap().with_extension("");
        if path.extension().is_none_or(|it| it != "rs") || inside.iter().any(|it| it == "tests") {
            continue;
        }
        let module = inside.iter().next().unwrap().to_str().unwrap();
        let text = fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for line in code
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
        {
            let others = import.captures_iter(line).map(|found| found[1].to_owned());
            imports.extend(
                others
                    .filter(|it| it != module)
                    .map(|it| (module.to_owned(), it)),
            );
        }
    }
    imports
}

#[test]
fn each_module_imports_only_what_it_may() {
    let imports = imports();
    assert!(imports.contains(&("replay".to_owned(), "provider".to_owned())));
    let is_allowed = |(module, other): &&(String, String)| {
        let basic = |name: &str| BASICS.iter().position(|&it| it == name);
        match LAYERS.iter().find(|layer| layer.0 == module) {
            Some((_, allowed)) => allowed.contains(&&**other) || basic(other).is_some(),
            None => basic(other).is_some() && basic(other) < basic(module),
        }
    };
    let forbidden: Vec<_> = imports
        .iter()
        .filter(|import| !is_allowed(import))
        .collect();
    assert!(forbidden.is_empty(), "{forbidden:?}");
}

#[test]
fn no_imports_can_form_a_cycle() {
    for (place, (module, allowed)) in LAYERS.iter().enumerate() {
        for other in *allowed {
            assert!(
                LAYERS[..place].iter().any(|layer| layer.0 == *other),
                "{module} > {other}"
            );
        }
    }
}
