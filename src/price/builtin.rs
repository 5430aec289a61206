//! The built-in price file. A run needs few of its hundreds of models, so each is parsed on demand.

use std::sync::{LazyLock, OnceLock};

use super::{Model, file};
use crate::config::Document;

const TABLE: &str = include_str!("table.toml");
/// The script that writes the table gives each entry one line, in order of name, that begins so.
const ENTRY: &str = "{ models = [\"";

struct Listed {
    name: &'static str,
    lines: Vec<&'static str>,
    model: OnceLock<Model>,
}

static INDEX: LazyLock<Vec<Listed>> = LazyLock::new(|| {
    let name = |line: &'static str| Some(line.strip_prefix(ENTRY)?.split_once('"')?.0);
    let entries: Vec<_> = TABLE
        .lines()
        .filter_map(|line| Some((name(line)?, line)))
        .collect();
    let by_model = entries.chunk_by(|a, b| a.0 == b.0);
    by_model
        .map(|entries| Listed {
            name: entries[0].0,
            lines: entries.iter().map(|&(_, line)| line).collect(),
            model: OnceLock::new(),
        })
        .collect()
});

pub(super) fn names<'a>() -> impl Iterator<Item = &'a str> {
    INDEX.iter().map(|listed| listed.name)
}

pub(super) fn get(name: &str) -> Option<&'static Model> {
    let listed = &INDEX[INDEX
        .binary_search_by_key(&name, |listed| listed.name)
        .ok()?];
    Some(listed.model.get_or_init(|| {
        let header = TABLE.split(ENTRY).next().unwrap_or_default();
        let text = format!("{header}{}]", listed.lines.concat());
        let models = file::parse(Document {
            origin: "built-in prices",
            text: &text,
        });
        models
            .expect("the built-in prices are valid")
            .remove(name)
            .expect("its own lines name it")
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Rate;

    #[test]
    fn each_model_is_found_as_the_whole_file_has_it_and_is_never_free() {
        let whole = file::parse(Document {
            origin: "table",
            text: TABLE,
        })
        .unwrap();
        assert!(names().eq(whole.keys()));
        for (name, model) in &whole {
            assert_eq!(format!("{:?}", get(name).unwrap()), format!("{model:?}"));
            for usd in model.periods.iter().map(|period| period.usd) {
                let rates = [
                    usd.input,
                    usd.output,
                    usd.read,
                    usd.write_short,
                    usd.write_long,
                ];
                assert!(
                    !rates.contains(&Rate::ZERO) && usd.read <= usd.input,
                    "{name}"
                );
            }
        }
    }
}
