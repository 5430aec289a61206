//! The bodies of over 100 KB, which Bedrock moves to `data/REQUEST_ID_input.json.gz` beside its log.

use std::fs;
use std::path::{Path, PathBuf};

use crate::read::Source;
use crate::read::calls::gateway::is_uuid;

const FOLDER: &str = "data";

pub(super) fn is_one(path: &str) -> bool {
    let path = Path::new(path);
    let name = path.file_name().and_then(|name| name.to_str());
    name.is_some_and(is_name_of_one) && path.parent().is_some_and(|it| it.ends_with(FOLDER))
}

fn is_name_of_one(name: &str) -> bool {
    name.split_once('_').is_some_and(|(id, rest)| {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
        is_uuid(id)
            && (rest.starts_with("input") || rest.starts_with("output"))
            && name.chars().all(is_plain)
    })
}

/// The folder of one log's large bodies, unless the log is no file.
pub(super) struct LargeBodies(Option<PathBuf>);

impl LargeBodies {
    pub fn beside(log: &str) -> LargeBodies {
        let log = Path::new(log);
        LargeBodies(log.is_file().then(|| log.with_file_name(FOLDER)))
    }

    /// The body at an `s3://` address, if it is here and whole. Only the address's last part is used,
    /// so that a log can name no file elsewhere.
    pub fn read(&self, address: &str) -> Option<String> {
        let name = address.rsplit('/').next().filter(|it| is_name_of_one(it))?;
        let folder = self.0.as_ref()?;
        // The folder may have been unpacked since.
        let path = [name, name.trim_end_matches(".gz")]
            .map(|name| folder.join(name))
            .into_iter()
            .find(|path| path.is_file())?;
        let source = Source {
            bytes: fs::metadata(&path).ok()?.len(),
            path,
            named: false,
            memory: None,
        };
        let body = String::from_utf8(source.open(&|_| {}).ok()?.whole().ok()?).ok()?;
        let is_whole = serde_json::from_str::<serde::de::IgnoredAny>(&body).is_ok();
        is_whole.then_some(body)
    }
}
