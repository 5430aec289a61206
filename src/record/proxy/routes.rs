//! Where the proxy sends each call. The path chooses among the upstreams, and nothing else does.

use std::net::SocketAddr;

use reqwest::Url;

use crate::error::{Error, Result};

/// A variable by which clients are told an API's base URL.
struct Api {
    variable: &'static str,
    /// The variable that its clients read where it is not set.
    fallback: Option<&'static str>,
    /// Its path at the proxy. Hermes Agent needs Anthropic's to end in `/anthropic`.
    prefix: &'static str,
    /// What its base URL has after the server, where its clients do not add that.
    version: &'static str,
    vendor: &'static str,
    /// The paths that only this API has, and that so need no prefix.
    paths: &'static [&'static str],
}

const ANTHROPIC: Api = Api {
    variable: "ANTHROPIC_BASE_URL",
    fallback: None,
    prefix: "/anthropic",
    version: "",
    vendor: "https://api.anthropic.com",
    paths: &["/v1/messages"],
};
const OPENAI: Api = Api {
    variable: "OPENAI_BASE_URL",
    fallback: None,
    prefix: "/openai",
    version: "/v1",
    vendor: "https://api.openai.com/v1",
    paths: &["/v1/chat/completions", "/v1/responses"],
};
/// LiteLLM, and so aider, has variables of its own, which may have held other upstreams.
const APIS: [Api; 5] = [
    ANTHROPIC,
    OPENAI,
    Api {
        variable: "GOOGLE_GEMINI_BASE_URL",
        fallback: None,
        prefix: "/gemini",
        version: "",
        vendor: "https://generativelanguage.googleapis.com",
        paths: &["/v1beta/models"],
    },
    Api {
        variable: "ANTHROPIC_API_BASE",
        fallback: Some(ANTHROPIC.variable),
        prefix: "/litellm/anthropic",
        paths: &[],
        ..ANTHROPIC
    },
    Api {
        variable: "OPENAI_API_BASE",
        fallback: Some(OPENAI.variable),
        prefix: "/litellm/openai",
        paths: &[],
        ..OPENAI
    },
];

pub(crate) struct Routes {
    /// The upstream of every call, where the user named one.
    only: Option<Url>,
    /// The base URL of each of [`APIS`] otherwise.
    bases: Vec<Url>,
}

impl Routes {
    /// `held` gives what a variable held before the proxy took it over.
    pub fn new(
        only: Option<&str>,
        held: impl Fn(&str) -> Option<String>,
        own: SocketAddr,
    ) -> Result<Routes> {
        if let Some(url) = only {
            return Ok(Routes {
                only: Some(upstream("the upstream", url, own)?),
                bases: Vec::new(),
            });
        }
        let base = |api: &Api| {
            let mut names = [api.variable].into_iter().chain(api.fallback);
            match names.find_map(|name| Some((name, held(name).filter(|it| !it.is_empty())?))) {
                Some((name, url)) => upstream(name, &url, own),
                None => upstream(api.variable, api.vendor, own),
            }
        };
        Ok(Routes {
            only: None,
            bases: APIS.iter().map(base).collect::<Result<_>>()?,
        })
    }

    /// Each variable, with the value that sends its clients to a proxy at `own`.
    pub fn variables(own: SocketAddr) -> Vec<(&'static str, String)> {
        let value = |api: &Api| format!("http://{own}{}{}", api.prefix, api.version);
        Vec::from_iter(APIS.iter().map(|api| (api.variable, value(api))))
    }

    /// The upstream's URL for a call to the proxy.
    pub fn url(&self, path: &str, query: Option<&str>) -> Option<Url> {
        let found = APIS.iter().enumerate().find_map(|(index, api)| {
            let is_own = api.paths.iter().any(|own| under(path, own).is_some());
            Some((index, under(path, api.prefix).or(is_own.then_some(path))?))
        });
        let path = found.map_or(path, |(_, rest)| rest);
        let (base, mut path) = match &self.only {
            Some(only) if ends_in_version(only) => (only, under(path, "/v1").unwrap_or(path)),
            Some(only) => (only, path),
            None => {
                let (index, _) = found?;
                let rest = under(path, APIS[index].version).unwrap_or(path);
                (&self.bases[index], rest)
            }
        };
        // Vercel's AI SDK expects Anthropic's base URL to hold the version.
        if path == "/messages" && !ends_in_version(base) {
            path = "/v1/messages";
        }
        let mut url = base.clone();
        url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
        let queries = Vec::from_iter(base.query().into_iter().chain(query));
        url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
        Some(url)
    }
}

/// The rest of a path that begins with these whole segments.
fn under<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    path.strip_prefix(prefix)
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn ends_in_version(url: &Url) -> bool {
    let last = url.path().trim_end_matches('/').rsplit_once("/v");
    last.is_some_and(|(_, number)| number.parse::<u8>().is_ok())
}

/// No error quotes the URL, which may hold a key.
fn upstream(name: &str, url: &str, own: SocketAddr) -> Result<Url> {
    let url = Url::parse(url).ok();
    let Some(url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
        return Err(Error::Invalid(format!(
            "{name} must be a URL that begins with http:// or https://"
        )));
    };
    if matches!(url.host_str(), Some("127.0.0.1" | "localhost")) && url.port() == Some(own.port()) {
        return Err(Error::Invalid(format!(
            "{name} points at the recorder itself, so calls would go round for ever. Unset it, or name the real upstream"
        )));
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(only: Option<&str>, held: &[(&str, &str)], path: &str) -> Option<String> {
        let held = |name: &str| Some(held.iter().find(|it| it.0 == name)?.1.to_owned());
        let routes = Routes::new(only, held, ([127, 0, 0, 1], 9).into()).unwrap();
        routes.url(path, None).map(String::from)
    }

    #[test]
    fn a_call_goes_to_its_vendor_by_default() {
        for (path, expected) in [
            ("/anthropic/v1/messages", "api.anthropic.com/v1/messages"),
            ("/anthropic/messages", "api.anthropic.com/v1/messages"),
            ("/v1/messages", "api.anthropic.com/v1/messages"),
            ("/openai/v1/models", "api.openai.com/v1/models"),
            ("/v1/responses", "api.openai.com/v1/responses"),
            (
                "/gemini/v1beta/models/m:f",
                "generativelanguage.googleapis.com/v1beta/models/m:f",
            ),
            (
                "/anthropic//other.example/x",
                "api.anthropic.com//other.example/x",
            ),
        ] {
            assert_eq!(url(None, &[], path), Some(format!("https://{expected}")));
        }
        assert_eq!(url(None, &[], "/v1/models"), None);
        assert_eq!(url(None, &[], "/anthropic.other.example/"), None);
    }

    #[test]
    fn a_call_goes_where_its_variable_would_have_sent_it() {
        let held = [
            ("OPENAI_BASE_URL", "http://a/llm/"),
            ("ANTHROPIC_API_BASE", "http://b"),
        ];
        for (path, expected) in [
            ("/openai/v1/responses", "http://a/llm/responses"),
            ("/litellm/openai/v1/responses", "http://a/llm/responses"),
            ("/litellm/anthropic/v1/messages", "http://b/v1/messages"),
            (
                "/anthropic/v1/messages",
                "https://api.anthropic.com/v1/messages",
            ),
        ] {
            assert_eq!(url(None, &held, path).unwrap(), expected);
        }
    }

    #[test]
    fn a_named_upstream_takes_every_call_and_no_version_is_repeated() {
        let held = [("OPENAI_BASE_URL", "http://a")];
        for (only, path, expected) in [
            (
                "http://u/api",
                "/openai/v1/responses",
                "http://u/api/v1/responses",
            ),
            (
                "http://u/api/v4/",
                "/openai/v1/responses",
                "http://u/api/v4/responses",
            ),
            (
                "http://u/v1",
                "/anthropic/v1/messages",
                "http://u/v1/messages",
            ),
            ("http://u", "/model/m/converse", "http://u/model/m/converse"),
        ] {
            assert_eq!(url(Some(only), &held, path).unwrap(), expected);
        }
    }
}
