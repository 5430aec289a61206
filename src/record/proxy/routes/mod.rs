//! Where the proxy sends each call. The path chooses among the upstreams, and nothing else does.

use std::net::SocketAddr;

use hyper::{HeaderMap, Uri};
use reqwest::Url;

use crate::error::{Error, Result};

/// A variable by which clients are told an API's base URL.
struct Api {
    variable: &'static str,
    /// The other variable for the same API. A client that read only that one may prefer this one,
    /// once the proxy has set both.
    fallback: Option<&'static str>,
    /// Its path at the proxy. Hermes Agent needs Anthropic's to end in `/anthropic`.
    prefix: &'static str,
    /// What its base URL has after the server, where its clients do not add that.
    version: &'static str,
    /// Without one, the API has a route only where its variable is set.
    vendor: Option<&'static str>,
    /// The paths that only this API has, and that so need no prefix.
    paths: &'static [&'static str],
}

const ANTHROPIC: Api = Api {
    variable: "ANTHROPIC_BASE_URL",
    fallback: Some("ANTHROPIC_API_BASE"),
    prefix: "/anthropic",
    version: "",
    vendor: Some("https://api.anthropic.com"),
    paths: &["/v1/messages"],
};
const OPENAI: Api = Api {
    variable: "OPENAI_BASE_URL",
    fallback: Some("OPENAI_API_BASE"),
    prefix: "/openai",
    version: "/v1",
    vendor: Some("https://api.openai.com/v1"),
    paths: &["/v1/chat/completions", "/v1/responses"],
};
const AZURE: Api = Api {
    variable: "AZURE_OPENAI_ENDPOINT",
    fallback: None,
    prefix: "/azure",
    version: "",
    vendor: None,
    paths: &[],
};
/// LiteLLM, and so aider, has variables of its own, which may have held other upstreams.
const APIS: [Api; 6] = [
    ANTHROPIC,
    OPENAI,
    AZURE,
    Api {
        variable: "GOOGLE_GEMINI_BASE_URL",
        fallback: None,
        prefix: "/gemini",
        version: "",
        vendor: Some("https://generativelanguage.googleapis.com"),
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

/// LiteLLM takes a base URL that already ends in a call's path.
const CALL_PATHS: [&str; 3] = ["/v1/messages", "/chat/completions", "/responses"];

pub(crate) struct Routes {
    /// The upstream of every call, where the user named one.
    only: Option<Url>,
    /// The upstream of each of [`APIS`] otherwise.
    bases: Vec<Option<Base>>,
    /// Each variable that is to be set, with the value that sends its clients to the proxy.
    pub variables: Vec<(&'static str, String)>,
    /// The variables that stay unset, because Azure's clients would take them for their endpoint.
    withheld: Vec<&'static str>,
}

struct Base {
    url: Url,
    /// The variable that named it. Without one it is the vendor's.
    source: Option<&'static str>,
}

impl Routes {
    /// `held` gives what a variable held before the proxy took it over.
    pub fn new(
        only: Option<&str>,
        held: impl Fn(&str) -> Option<String>,
        own: SocketAddr,
    ) -> Result<Routes> {
        let held = |name: &str| held(name).filter(|it| !it.is_empty());
        let mut routes = Routes {
            only: only
                .map(|url| upstream("the upstream", url, own))
                .transpose()?,
            bases: Vec::new(),
            variables: Vec::new(),
            withheld: Vec::new(),
        };
        for api in &APIS {
            let is_set = held(api.variable).is_some();
            if !is_set && api.vendor == OPENAI.vendor && held(AZURE.variable).is_some() {
                routes.withheld.push(api.variable);
            } else if is_set || api.vendor.is_some() {
                let value = format!("http://{own}{}{}", api.prefix, api.version);
                routes.variables.push((api.variable, value));
            }
            if only.is_none() {
                routes.bases.push(api.base(held, own)?);
            }
        }
        Ok(routes)
    }

    /// Sentences on whatever does not simply go to its vendor. They name only servers, since the
    /// rest of a URL may hold a key.
    pub fn remarks(&self) -> Vec<String> {
        let server = |url: &Url| url.origin().ascii_serialization();
        let only = self.only.iter();
        let mut remarks =
            Vec::from_iter(only.map(|url| format!("Every call goes to {}.", server(url))));
        for (api, base) in APIS.iter().zip(&self.bases) {
            if let Some(Base {
                url,
                source: Some(source),
            }) = base
            {
                let (prefix, server) = (api.prefix, server(url));
                remarks.push(format!(
                    "Calls to {prefix} go to {server}, as {source} says."
                ));
            }
        }
        let has_vendor = self.bases.iter().flatten().any(|it| it.source.is_none());
        if has_vendor && !remarks.is_empty() {
            remarks.push("Other calls go to their vendors.".to_owned());
        }
        remarks.extend(self.withheld.iter().map(|name| {
            format!(
                "{name} stays unset, since Azure's clients would take it for their endpoint. Calls that rely on it are not recorded."
            )
        }));
        remarks
    }

    /// The upstream's URL for a call to the proxy, or why it has none.
    pub fn url(&self, uri: &Uri, headers: &HeaderMap) -> std::result::Result<Url, &'static str> {
        let path = uri.path();
        let found = APIS.iter().enumerate().find_map(|(index, api)| {
            let is_own = api.paths.iter().any(|own| under(path, own).is_some());
            Some((index, under(path, api.prefix).or(is_own.then_some(path))?))
        });
        let path = found.map_or(path, |(_, rest)| rest);
        if let Some(only) = &self.only {
            let mut base = before_call(only, path);
            let path = under(path, "/v1")
                .filter(|_| ends_in_version(&base))
                .unwrap_or(path);
            extend(&mut base, path, uri.query());
            return Ok(base);
        }
        let (api, base) = found
            .and_then(|(index, _)| Some((&APIS[index], self.bases[index].as_ref()?)))
            .ok_or(
                "has no upstream. End the client's base URL in /anthropic, /openai/v1 or /gemini",
            )?;
        if base.source.is_none() && is_for_azure(uri, headers) {
            return Err(
                "is meant for Azure, so it was not sent to another vendor. Set AZURE_OPENAI_ENDPOINT for `record`, and let the client read it",
            );
        }
        let path = under(path, api.version).unwrap_or(path);
        let mut url = before_call(&base.url, path);
        extend(&mut url, path, uri.query());
        Ok(url)
    }
}

impl Api {
    fn base(&self, held: impl Fn(&str) -> Option<String>, own: SocketAddr) -> Result<Option<Base>> {
        let mut names = [self.variable].into_iter().chain(self.fallback);
        let (source, url) = match (
            names.find_map(|name| Some((name, held(name)?))),
            self.vendor,
        ) {
            (Some((name, url)), _) => (Some(name), url),
            (None, Some(vendor)) => (None, vendor.to_owned()),
            (None, None) => return Ok(None),
        };
        let url = upstream(source.unwrap_or(self.variable), &url, own)?;
        Ok(Some(Base { url, source }))
    }
}

/// A call with a token from Entra ID has no `api-key`, and shows it only by its query.
fn is_for_azure(uri: &Uri, headers: &HeaderMap) -> bool {
    let mut pairs = uri.query().unwrap_or_default().split('&');
    headers.contains_key("api-key") || pairs.any(|pair| pair.starts_with("api-version="))
}

/// The base URL without the path of a call at its end, unless the client adds no `path` of its own.
fn before_call(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    let whole = base.path().trim_end_matches('/');
    if let Some(rest) = CALL_PATHS.iter().find_map(|call| whole.strip_suffix(call))
        && !path.is_empty()
    {
        url.set_path(rest);
    }
    url
}

fn extend(url: &mut Url, mut path: &str, query: Option<&str>) {
    // Vercel's AI SDK expects Anthropic's base URL to hold the version.
    if path == "/messages" && !ends_in_version(url) {
        path = "/v1/messages";
    }
    let path = format!("{}{path}", url.path().trim_end_matches('/'));
    let query = Vec::from_iter(url.query().into_iter().chain(query)).join("&");
    url.set_path(&path);
    url.set_query((!query.is_empty()).then_some(&*query));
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
mod tests;
