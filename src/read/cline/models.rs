//! Which model a task's call went to, where its entry does not say.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::folder::Folder;
use crate::text::pattern;
use crate::trace::Name;
use crate::units::Time;

#[derive(Clone, Default, Deserialize)]
pub(super) struct Model {
    #[serde(alias = "modelId")]
    pub model_id: Name,
    #[serde(alias = "providerId")]
    pub model_provider_id: Option<Name>,
    /// In a list of the models that a task used, when this one was named.
    ts: Option<Time>,
}

/// The models that a task used, from the files beside it.
pub(super) enum Models {
    /// Cline names a model before the first call to it.
    Cline(Vec<Model>),
    /// Roo Code names one in each message, which it writes after the entry of the call.
    Roo(Vec<Model>),
}

impl Models {
    pub fn of_cline(folder: &Folder) -> Option<Vec<Model>> {
        #[derive(Deserialize)]
        struct Metadata {
            model_usage: Vec<Model>,
        }
        Some(folder.parse::<Metadata>("task_metadata.json")?.model_usage)
    }

    pub fn of_roo(folder: &Folder) -> Option<Vec<Model>> {
        static TAG: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"</name>\\n<model>([^<\\"]{1,200})</model>"#));
        #[derive(Deserialize)]
        struct Message<'a> {
            ts: Option<Time>,
            #[serde(borrow)]
            content: &'a RawValue,
        }
        let history = folder.bytes("api_conversation_history.json")?;
        let messages: Vec<Message<'_>> = serde_json::from_slice(&history).ok()?;
        let model = |message: Message<'_>| {
            Some(Model {
                model_id: TAG.captures_iter(message.content.get()).last()?[1].into(),
                model_provider_id: None,
                ts: message.ts,
            })
        };
        Some(messages.into_iter().filter_map(model).collect())
    }

    pub fn at(&self, time: Time) -> Model {
        let time = Some(time);
        let model = match self {
            Models::Cline(all) => {
                all.get(all.partition_point(|it| it.ts <= time).saturating_sub(1))
            }
            Models::Roo(all) => all
                .get(all.partition_point(|it| it.ts < time))
                .or(all.last()),
        };
        model.cloned().unwrap_or_default()
    }
}
