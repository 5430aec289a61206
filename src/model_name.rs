//! One plain name for a model's dated, Bedrock, Vertex and gateway spellings.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

/// `us.anthropic.claude-sonnet-4-5-20250929-v1:0` becomes `claude-sonnet-4-5`. A version is never
/// shortened, so a new model cannot take an older one's price.
pub(crate) fn normalize(spelling: &str) -> String {
    static VENDOR: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(.*/)?(([a-z-]+\.)?(anthropic|openai|amazon)(\.|--))?"));
    static RELEASE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(-latest|-20\d{6}|-20\d\d-\d\d-\d\d)?(-v\d(:\d+)?)?(@\w+)?(\[1m\])?$")
    });
    static CLAUDE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^claude-(?:([a-z]+)-)?(\d)(?:[.-](\d\d?))?(?:-(opus|sonnet|haiku))?(?:-low|-medium|-high|-max)?(?:-thinking)?$",
        )
    });

    let lower = spelling.trim().to_lowercase();
    let name = VENDOR.replace(&lower, "");
    let is_hosted = name.starts_with("claude")
        || name.len() < lower.len() - lower.rfind('/').map_or(0, |at| at + 1);
    let name = match RELEASE.find(&name) {
        // Elsewhere `-v3` is the model's own version, not a cloud's revision of it.
        Some(suffix) if is_hosted || !suffix.as_str().starts_with("-v") => &name[..suffix.start()],
        _ => &name,
    };
    let Some(parts) = CLAUDE.captures(name) else { return name.to_owned() };
    let minor = parts.get(3).map(|minor| minor.as_str()).filter(|&minor| minor != "0");
    let version = minor.map_or(parts[2].to_owned(), |minor| format!("{}-{minor}", &parts[2]));
    match (parts.get(1), parts.get(4)) {
        (Some(family), None) | (None, Some(family)) if &parts[2] <= "3" => {
            format!("claude-{version}-{}", family.as_str())
        }
        (Some(family), None) | (None, Some(family)) => {
            format!("claude-{}-{version}", family.as_str())
        }
        _ => name.to_owned(),
    }
}

/// Whether a Bedrock model id names a regional endpoint rather than the global one.
pub(crate) fn is_regional(spelling: &str) -> bool {
    let id = spelling.rsplit('/').next().unwrap_or_default();
    id.split_once(".anthropic.").is_some_and(|(region, _)| region != "global")
}

#[cfg(test)]
mod tests {
    #[test]
    fn spellings_resolve_without_losing_the_version() {
        for (spelling, name) in [
            ("claude-sonnet-4-5-20250929", "claude-sonnet-4-5"),
            ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5"),
            (
                "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-opus-4-6-v1",
                "claude-opus-4-6",
            ),
            ("claude-3-5-sonnet-v2@20241022", "claude-3-5-sonnet"),
            ("vertex_ai/claude-haiku-4-5@20251001", "claude-haiku-4-5"),
            ("anthropic/claude-4.6-sonnet-20260217", "claude-sonnet-4-6"),
            ("Claude-Opus-4.6[1m]", "claude-opus-4-6"),
            ("claude-4.6-opus-high-thinking", "claude-opus-4-6"),
            ("claude-sonnet-4-0", "claude-sonnet-4"),
            ("claude-3-5-haiku-latest", "claude-3-5-haiku"),
            ("claude-opus-4-99", "claude-opus-4-99"),
            ("openai/gpt-5.4-mini-2026-03-17", "gpt-5.4-mini"),
            ("deepseek/deepseek-v3", "deepseek-v3"),
        ] {
            assert_eq!(super::normalize(spelling), name);
        }
    }
}
