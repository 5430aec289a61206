use super::*;

fn routes(only: Option<&str>, held: &[(&str, &str)]) -> Routes {
    let held = |name: &str| Some(held.iter().find(|it| it.0 == name)?.1.to_owned());
    Routes::new(only, held, ([127, 0, 0, 1], 9).into()).unwrap()
}

fn url(only: Option<&str>, held: &[(&str, &str)], path: &str) -> Option<String> {
    let url = routes(only, held).url(&path.parse().unwrap(), &HeaderMap::new());
    url.ok().map(String::from)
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
        ("/anthropic/v1/messages", "http://b/v1/messages"),
    ] {
        assert_eq!(url(None, &held, path).unwrap(), expected);
    }
}

#[test]
fn a_gateway_in_one_variable_takes_both_routes_and_is_named_without_its_key() {
    let held = [("OPENAI_API_BASE", "http://me:key@a/key/v1")];
    for path in ["/openai/v1/responses", "/litellm/openai/v1/responses"] {
        assert_eq!(
            url(None, &held, path).unwrap(),
            "http://me:key@a/key/v1/responses"
        );
    }
    assert_eq!(
        routes(None, &held).remarks()[0],
        "Calls to /openai go to http://a, as OPENAI_API_BASE says."
    );
    assert_eq!(routes(None, &[]).remarks(), [""; 0]);
}

#[test]
fn a_base_that_ends_in_a_calls_path_does_not_get_it_twice() {
    let held = [
        ("ANTHROPIC_API_BASE", "http://a/gw/v1/messages"),
        ("OPENAI_API_BASE", "http://a/v1/chat/completions/"),
    ];
    for (path, expected) in [
        ("/litellm/anthropic/v1/messages", "/gw/v1/messages"),
        ("/litellm/anthropic", "/gw/v1/messages"),
        ("/anthropic/v1/models", "/gw/v1/models"),
        ("/openai/v1/chat/completions", "/v1/chat/completions"),
    ] {
        assert_eq!(url(None, &held, path), Some(format!("http://a{expected}")));
    }
    let only = "http://a/v1/messages";
    assert_eq!(url(Some(only), &[], "/v1/messages").unwrap(), only);
}

#[test]
fn a_call_for_azure_goes_only_where_the_user_said() {
    let azure = [(AZURE.variable, "http://z/")];
    let call = "/openai/responses?api-version=1";
    let path = format!("/azure{call}");
    assert_eq!(url(None, &azure, &path), Some(format!("http://z{call}")));
    assert_eq!(url(None, &[], &path), None);
    assert_eq!(url(None, &[], "/openai/v1/responses?api-version=1"), None);

    let key = HeaderMap::from_iter([("api-key".parse().unwrap(), "k".parse().unwrap())]);
    let is_sent = |routes: Routes| routes.url(&Uri::from_static("/v1/responses"), &key).is_ok();
    assert!(!is_sent(routes(None, &[])) && !is_sent(routes(None, &azure)));
    assert!(is_sent(routes(None, &[(OPENAI.variable, "http://z")])));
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
