//! Reports in headless Chromium, which is driven through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::{MARKUP, SAMPLES, html, lacking, long_history, named};
use crate::support::*;

/// Chromium's pipe is its descriptors 3 and 4. It is given no network.
const LAUNCH: &str = "exec chromium --headless --no-sandbox --disable-gpu --remote-debugging-pipe \
    --disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=\"$0\" \
    3<&0 4>&1 </dev/null >/dev/null 2>&1";
/// A4 less its margins, in pixels.
const PAPER_WIDTH: u32 = 718;
const SCREENS: [(u32, &str); 4] = [
    (1280, "light"),
    (700, "dark"),
    (390, "light"),
    (320, "dark"),
];

struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    events: Vec<Value>,
    scratch: Scratch,
}

impl Browser {
    fn open() -> Browser {
        let scratch = Scratch::new();
        let mut launch = Command::new("sh");
        launch
            .args(["-c", LAUNCH])
            .arg(scratch.path().join("profile"));
        let mut process = launch
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Browser {
            process,
            replies,
            session: None,
            events: Vec::new(),
            scratch,
        };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let tab = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", tab)["sessionId"].take());
        for domain in ["Page", "Network", "Log", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    fn receive(&mut self) -> Value {
        let mut message = Vec::new();
        self.replies.read_until(0, &mut message).unwrap();
        assert_eq!(
            message.pop(),
            Some(0),
            "Chromium is missing, or has stopped"
        );
        let message: Value = serde_json::from_slice(&message).unwrap();
        self.events.push(message.clone());
        message
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut message = json!({"id": 1, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        write!(self.process.stdin.as_ref().unwrap(), "{message}\0").unwrap();
        let mut reply = std::iter::repeat_with(|| self.receive())
            .find(|it| it["id"] == 1)
            .unwrap();
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    fn evaluate(&mut self, code: &str) -> Value {
        let params = json!({"expression": code, "returnByValue": true});
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    fn set_width(&mut self, width: u32) {
        let size = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    /// Every console message, every request but the page's own, and every fault of layout.
    fn faults(&mut self, page: &str) -> Vec<String> {
        let url = format!(
            "file://{}",
            self.scratch.file("report.html", page).display()
        );
        self.events.clear();
        self.call("Page.navigate", json!({"url": url}));
        while !self
            .events
            .iter()
            .any(|event| event["method"] == "Page.loadEventFired")
        {
            self.receive();
        }
        // Printing comes first, since the check of the layout opens every fold.
        self.set_width(PAPER_WIDTH);
        self.call("Emulation.setEmulatedMedia", json!({"media": "print"}));
        let unprinted = self.evaluate(include_str!("print.js"));
        let mut faults: Vec<String> = list(&unprinted)
            .iter()
            .map(|fault| format!("in print, {fault}"))
            .collect();
        for (width, theme) in SCREENS {
            self.set_width(width);
            let scheme = json!({"media": "screen", "features": [{"name": "prefers-color-scheme", "value": theme}]});
            self.call("Emulation.setEmulatedMedia", scheme);
            let found = self.evaluate(include_str!("layout.js"));
            faults.extend(
                list(&found)
                    .iter()
                    .map(|fault| format!("at {width} pixels, {fault}")),
            );
            let paper = self.evaluate("getComputedStyle(document.body).backgroundColor");
            if (paper == "rgb(255, 255, 255)") != (theme == "light") {
                faults.push(format!("the {theme} theme's paper is {paper}"));
            }
        }
        for event in &self.events {
            let (params, asked) = (&event["params"], event["params"]["request"]["url"].as_str());
            match event["method"].as_str().unwrap_or_default() {
                "Network.requestWillBeSent" if asked != Some(&url) => {
                    faults.push(format!("requested {}", asked.unwrap_or_default()))
                }
                "Log.entryAdded" | "Runtime.consoleAPICalled" | "Runtime.exceptionThrown" => {
                    faults.push(format!("logged {params}"))
                }
                _ => {}
            }
        }
        faults
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium leaves when its pipe is closed, which waiting does.
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs Chromium and the real logs"]
fn reports_load_nothing_log_nothing_and_fit_every_screen() {
    let mut browser = Browser::open();
    let scratch = Scratch::new();
    let recorded = [
        "logs/claude-code",
        "logs/codex",
        "logs",
        "captures/anthropic/letta--memgpt1.jsonl",
        "captures/openai",
        "layouts/calls.jsonl",
    ];
    let odd = lacking(&scratch).into_iter().map(|(logs, _)| logs);
    let odd = odd.chain([named(&MARKUP.repeat(9), &scratch), long_history(&scratch)]);
    let mut faults = Vec::new();
    for logs in recorded
        .map(real)
        .into_iter()
        .chain(SAMPLES.map(sample))
        .chain(odd)
    {
        let name = logs.file_name().unwrap().display();
        faults.extend(
            browser
                .faults(&html(&logs))
                .iter()
                .map(|fault| format!("{name}: {fault}")),
        );
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_faulty_page_is_caught() {
    let page = "<img src=missing.png><script>console.error('oops')</script>\
        <svg width=900 height=40><text y=20>one</text><text y=20>two</text><text x=890 y=20>three</text></svg>\
        <details><table><tr><td>folded</table></details>\
        <div style='overflow: auto; width: 40px'><table><tr><td>name<td>$1,234.56</table></div>";
    let faults = Browser::open().faults(page).join("\n");
    for fault in [
        "requested file:",
        "oops",
        "overlaps",
        "cut off",
        "sideways",
        "paper is",
        "is left out",
        "is hidden in part",
    ] {
        assert!(faults.contains(fault), "no {fault} in {faults}");
    }
}
