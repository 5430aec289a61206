//! One plain name for a model's dated, Bedrock, Vertex and gateway spellings.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

/// The makers whose names Bedrock puts before a model's, after the region if there is one.
const BEDROCK_MAKERS: &str = "anthropic|openai|amazon|xai|zai|moonshotai|minimax|qwen";

/// `us.anthropic.claude-sonnet-4-5-20250929-v1:0` becomes `claude-sonnet-4-5`. A version is never
/// shortened, so a new model cannot take an older one's price.
pub(crate) fn normalize(spelling: &str) -> String {
    let name = without_release(&without_path(spelling));
    claude(&name).unwrap_or_else(|| without_effort(&name).to_owned())
}

/// The name in lower case without a gateway's path. Fireworks' `glm-5p3` becomes `glm-5.3`, and
/// Kimi Code's `k3` becomes `kimi-k3`.
pub(crate) fn without_path(spelling: &str) -> String {
    static POINT: LazyLock<Regex> = LazyLock::new(|| pattern(r"([0-9])p([0-9])"));
    let name = spelling
        .trim()
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .to_lowercase();
    let maker = if matches!(name.as_bytes(), [b'k', b'0'..=b'9', ..]) {
        "kimi-"
    } else {
        ""
    };
    format!("{maker}{}", POINT.replace_all(&name, "$1.$2"))
}

/// The name without a cloud's prefix, and without the date or revision that follows it.
fn without_release(id: &str) -> String {
    static CLOUD: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"^([a-z-]+\.)?({BEDROCK_MAKERS})(\.|--)")));
    static RELEASE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(-latest|-20\d{6}|-20\d\d-\d\d-\d\d)?(-v\d(:\d+)?)?(@\w+)?(\[1m\])?$")
    });
    let name = CLOUD.replace(id, "");
    let is_hosted = name.starts_with("claude") || name.len() < id.len();
    match RELEASE.find(&name) {
        // Outside a cloud, `-v3` is the model's own version and not a revision of it.
        Some(suffix) if is_hosted || !suffix.as_str().starts_with("-v") => {
            name[..suffix.start()].to_owned()
        }
        _ => name.into_owned(),
    }
}

/// Anthropic's own name for a Claude model. Gateways reorder its parts, and Cursor adds an effort.
fn claude(name: &str) -> Option<String> {
    static CLAUDE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^claude-(?:([a-z]+)-)?(\d)(?:[.-](\d\d?))?(?:-(opus|sonnet|haiku|fable|mythos))?(?:-(?:low|medium|x?high|max|thinking))*$",
        )
    });
    let parts = CLAUDE.captures(name)?;
    let family = parts.get(1).xor(parts.get(4))?.as_str();
    let major = &parts[2];
    let minor = parts
        .get(3)
        .map(|minor| minor.as_str())
        .filter(|&minor| minor != "0");
    let version = minor.map_or(major.to_owned(), |minor| format!("{major}-{minor}"));
    Some(if major <= "3" {
        format!("claude-{version}-{family}")
    } else {
        format!("claude-{family}-{version}")
    })
}

/// Cursor puts the effort after a name. Only some families lose it, and never `-max`, because
/// `mistral-medium` and `gpt-5.1-codex-max` are models of their own.
fn without_effort(name: &str) -> &str {
    static EFFORT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^((?:gpt-|o|gemini-|grok-)\d.*?)-(?:none|minimal|low|medium|(?:x|extra-)?high)$")
    });
    EFFORT
        .captures(name)
        .and_then(|parts| parts.get(1))
        .map_or(name, |model| model.as_str())
}

/// Whether a Bedrock model id names a regional endpoint rather than the global one.
pub(crate) fn is_regional(spelling: &str) -> bool {
    let id = without_path(spelling);
    let parts: Vec<&str> = id.splitn(3, '.').collect();
    matches!(parts[..], [region, maker, _]
        if region != "global" && BEDROCK_MAKERS.split('|').any(|known| known == maker))
}

#[cfg(test)]
mod tests {
    #[test]
    fn spellings_resolve_without_losing_the_version() {
        for (spelling, name) in [
            ("claude-sonnet-4-5-20250929", "claude-sonnet-4-5"),
            (
                "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
                "claude-sonnet-4-5",
            ),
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
            ("claude-opus-4-7-thinking-high", "claude-opus-4-7"),
            ("gpt-5.4-mini-xhigh", "gpt-5.4-mini"),
            ("gpt-5.1-codex-max-high", "gpt-5.1-codex-max"),
            ("mistral-medium", "mistral-medium"),
            ("us.xai.grok-4.7", "grok-4.7"),
            ("accounts/fireworks/models/glm-5p3", "glm-5.3"),
            ("k3.1-pro", "kimi-k3.1-pro"),
        ] {
            assert_eq!(super::normalize(spelling), name);
        }
    }
}
