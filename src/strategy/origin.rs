//! What a file that `optimize` wrote says of the layers that it was found with.

use std::path::Path;

use super::assembly::{At, Place, Refresh};
use crate::trace::{Changes, Trace};
use crate::warning::{Warning, WarningKind};

/// The `about` of such a file, in every version.
pub(crate) const OPTIMIZED: &str = "Found by cachereplay optimize";
/// The words before and after the name of a layer file, in a comment.
const NEEDS: [&str; 2] = [
    "It needs the layers of ",
    ": give that file again to replay it.",
];

/// The comment by which a strategy names a layer or profile `file` that it was found with.
pub(crate) fn needs_comment(file: &str) -> String {
    NEEDS.join(file)
}

#[derive(Clone, Debug, Default)]
pub(super) struct Origin {
    layer_files: Vec<String>,
    /// Whether it selects layers by the rates of change that version 0.1.0 measured.
    has_old_rates: bool,
}

impl Origin {
    pub fn of(text: &str) -> Origin {
        let needed = |line: &str| {
            let comment = line.strip_prefix("# ")?;
            let file = comment.strip_prefix(NEEDS[0])?.strip_suffix(NEEDS[1])?;
            Some(file.to_owned())
        };
        Origin {
            layer_files: text.lines().filter_map(needed).collect(),
            has_old_rates: false,
        }
    }

    /// Takes the `rules` for those that version 0.1.0 found. To order a prompt, it wrote a rule for
    /// each rate that it saw, and it often drew the line between `turn` and `request` elsewhere. So
    /// where it saw only one of the two, that rule took all that changed within a session.
    pub fn adopt_first_release(&mut self, rules: &mut [Place]) {
        const IN_SESSION: [Changes; 2] = [Changes::Turn, Changes::Request];
        let by_rate = || rules.iter().filter(|rule| !rule.changes.is_empty());
        self.has_old_rates = by_rate().next().is_some();
        let orders = by_rate().any(|rule| rule.at == At::System && rule.refresh == Refresh::Live);
        let takes_one = |rule: &&mut Place| IN_SESSION.iter().any(|it| rule.changes.contains(it));
        if let [only] = &mut Vec::from_iter(rules.iter_mut().filter(takes_one))[..]
            && orders
        {
            only.changes.retain(|rate| !IN_SESSION.contains(rate));
            only.changes.extend(IN_SESSION);
        }
    }

    /// Why the strategy `name` may give another figure on `trace` than the one that it was found with.
    pub fn warnings(&self, name: &str, trace: &Trace) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for file in &self.layer_files {
            let mut given = trace.layer_files.iter();
            if !given.any(|path| path.file_name() == Path::new(file).file_name()) {
                let message = format!(
                    "the strategy `{name}` needs the layers of {file}, and may give another figure without them. \
                     Give that file again, with --layers or --profile"
                );
                warnings.push(Warning::new(WarningKind::MissingLayerFile, message));
            }
        }
        if self.has_old_rates {
            let message = format!(
                "version 0.1.0 found the strategy `{name}`, which selects layers by how often they change. That version \
                 judged single lines and this one judges whole sections, so the figure may differ. `cachereplay optimize` \
                 writes a strategy that names its layers"
            );
            warnings.push(Warning::new(WarningKind::OldStrategy, message));
        }
        warnings
    }
}
