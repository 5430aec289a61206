//! The strategies that the search tries, each as the TOML that it would write and in plain words.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::analysis::layers::LayerUse;
use crate::strategy::KeepAlive;
use crate::trace::{Agent, Changes, Layer};
use crate::units::{Duration, Ttl};

/// What is done with the layers that change within a session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum VolatilePlacement {
    #[default]
    InSystem,
    AtTail,
    WithTurn,
    Frozen,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Whether layers go in order of how often they change.
    pub tiered: bool,
    pub each_turn: VolatilePlacement,
    pub each_request: VolatilePlacement,
    pub sorted_tools: bool,
    pub forks: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    Recorded,
    Stable,
    Project,
    System,
    Scaffold,
    Last,
    LastTwo,
}

/// Fewest markers first, so that a tie goes to the simpler.
pub const MARKER_SETS: &[&[Point]] = {
    use Point::*;
    &[
        &[Recorded],
        &[],
        &[System],
        &[Last],
        &[Stable],
        &[System, Last],
        &[System, Scaffold],
        &[Stable, System, Last],
        &[Project, System, Last],
        &[System, Scaffold, Last],
        &[Stable, System, LastTwo],
        &[Stable, Project, System, Last],
    ]
};

/// How one kind of agent marks and warms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marking {
    pub points: &'static [Point],
    /// For the head and for the history. `None` keeps recorded markers' own.
    pub ttls: Option<[Ttl; 2]>,
    pub warm: Option<KeepAlive>,
}

impl Marking {
    pub const RECORDED: Marking = Marking {
        points: &[Point::Recorded],
        ttls: None,
        warm: None,
    };
    /// Good enough to judge a layout by.
    pub const USUAL: Marking = Marking {
        points: &[Point::Stable, Point::Project, Point::System, Point::Last],
        ttls: Some([Ttl::Short; 2]),
        warm: None,
    };

    fn ttl(&self, point: Point) -> Option<Ttl> {
        self.ttls.map(|[head, history]| {
            if matches!(point, Point::Last | Point::LastTwo) {
                history
            } else {
                head
            }
        })
    }
}

#[derive(Clone, Debug)]
pub struct Design {
    pub layout: Layout,
    pub markings: Vec<(Agent, Marking)>,
    /// The preset whose rewriting of history it takes over.
    pub rewrites_as: Option<String>,
}

fn is_text(layer: &LayerUse) -> bool {
    *layer.name != *Layer::TOOLS
}

impl Layout {
    fn way(&self, changes: Changes) -> VolatilePlacement {
        match changes {
            Changes::Turn => self.each_turn,
            Changes::Request => self.each_request,
            _ => VolatilePlacement::InSystem,
        }
    }

    fn rules(&self, layers: &[LayerUse]) -> Vec<String> {
        let mut rules = Vec::from_iter(
            self.sorted_tools
                .then(|| "layers = [\"tools\"]\nsort = true".to_owned()),
        );
        let rates: BTreeSet<Changes> = layers
            .iter()
            .filter(|layer| is_text(layer))
            .map(|layer| layer.changes)
            .collect();
        for changes in rates {
            let placement = self.way(changes);
            if !self.tiered && placement == VolatilePlacement::InSystem {
                continue;
            }
            let how = match placement {
                VolatilePlacement::InSystem => "",
                VolatilePlacement::AtTail => "\nat = \"tail\"",
                VolatilePlacement::WithTurn => "\nat = \"turn\"",
                VolatilePlacement::Frozen => "\nrefresh = \"session\"",
            };
            rules.push(format!("changes = [\"{changes}\"]{how}"));
        }
        rules
    }
}

impl Design {
    /// The markings, with `None` for one that every agent has.
    fn distinct(&self) -> Vec<(Option<Agent>, Marking)> {
        match self.markings[..] {
            [(_, first), ..] if self.markings.iter().all(|other| other.1 == first) => {
                vec![(None, first)]
            }
            _ => self
                .markings
                .iter()
                .map(|&(agent, marking)| (Some(agent), marking))
                .collect(),
        }
    }

    /// The strategy file, from its second line on.
    pub fn rules(&self, layers: &[LayerUse]) -> String {
        let (mut keys, mut tables) = (String::new(), String::new());
        let mut table =
            |name: &str, body: String| write!(tables, "\n[[{name}]]\n{body}\n").unwrap_or_default();
        let place = self.layout.rules(layers);
        if let Some(preset) = &self.rewrites_as {
            keys += &format!("extends = \"{preset}\"\n");
            keys += if place.is_empty() { "place = []\n" } else { "" };
            keys += if self
                .markings
                .iter()
                .all(|(_, marking)| marking.warm.is_none())
            {
                "warm = []\n"
            } else {
                ""
            };
        }
        keys += if self.layout.forks {
            "subagents = \"fork\"\n"
        } else {
            ""
        };
        keys += if self
            .markings
            .iter()
            .all(|(_, marking)| marking.points.is_empty())
        {
            "mark = []\n"
        } else {
            ""
        };
        place.into_iter().for_each(|rule| table("place", rule));
        for (agent, marking) in self.distinct() {
            let agent = agent.map_or(String::new(), |agent| {
                format!("\nagent = \"{}\"", agent.name())
            });
            for &point in marking.points {
                let ttl = marking.ttl(point).map_or("", |ttl| {
                    if ttl == Ttl::Long {
                        "\nttl = \"1h\""
                    } else {
                        "\nttl = \"5m\""
                    }
                });
                table("mark", format!("{}{ttl}{agent}", point.described().0));
            }
            if let Some(KeepAlive { every, until }) = marking.warm {
                table(
                    "warm",
                    format!("every = \"{every}\"\nuntil = \"{until}\"{agent}"),
                );
            }
        }
        keys + &tables
    }

    /// What to change. `lifetimes` are the provider's short and long TTL.
    pub fn sentences(&self, layers: &[LayerUse], lifetimes: [Duration; 2]) -> Vec<String> {
        const SEEN: &str = "This changes what the model sees";
        let named = |keeps: &dyn Fn(Changes) -> bool| {
            let mut layers: Vec<&LayerUse> = layers
                .iter()
                .filter(|layer| keeps(layer.changes) && is_text(layer))
                .collect();
            layers.sort_by_key(|layer| layer.changes);
            // A section with a fixed part and a changing one is two layers of one name.
            let name = |layer: &&LayerUse| match layer.changes {
                rate if layers
                    .iter()
                    .any(|other| other.name == layer.name && other.changes < rate) =>
                {
                    format!("{} (per {rate})", layer.name)
                }
                _ => layer.name.to_string(),
            };
            let mut names: Vec<String> = layers.iter().map(name).collect();
            names.dedup();
            names.join(", ")
        };
        let mut sentences = Vec::new();
        if self.layout.sorted_tools {
            sentences.push(format!("Sort the tools by name. {SEEN}: their order."));
        }
        if self.layout.tiered {
            let leaves = |changes| {
                matches!(
                    self.layout.way(changes),
                    VolatilePlacement::AtTail | VolatilePlacement::WithTurn
                )
            };
            sentences.push(format!(
                "Order the system prompt by how often its parts change: {}. {SEEN}: their order.",
                named(&|changes| !leaves(changes))
            ));
        }
        for changes in [Changes::Turn, Changes::Request] {
            let names = named(&|rate| rate == changes);
            sentences.push(match self.layout.way(changes) {
                VolatilePlacement::InSystem => continue,
                VolatilePlacement::AtTail => format!("Send {names} after the last marker, not in the system prompt. {SEEN}: where it stands."),
                VolatilePlacement::WithTurn => format!("Append {names} to the person's message when it changes, not to the system prompt. {SEEN}: where it stands."),
                VolatilePlacement::Frozen => format!("Freeze {names} for the length of a session. {SEEN}: later changes stay hidden."),
            });
        }
        if self.layout.forks {
            sentences.push(format!(
                "Fork subagents from their parent's prompt. {SEEN}: they get its history."
            ));
        }
        if let Some(preset) = &self.rewrites_as {
            sentences.push(format!("Rewrite the history as {preset} does. This removes context, so the cost is an estimate."));
        }
        for (agent, marking) in self.distinct() {
            let whom = agent.map_or("", |agent| {
                if agent == Agent::Main {
                    " in main threads"
                } else {
                    " in subagents"
                }
            });
            let place = |&point: &Point| {
                Some(format!(
                    "{} for {}",
                    point.described().1,
                    lifetimes[usize::from(marking.ttl(point)? == Ttl::Long)]
                ))
            };
            match marking.points.iter().map(place).collect::<Option<Vec<_>>>() {
                Some(places) if places.is_empty() => sentences.push(format!(
                    "Place no marker{whom}: writes cost more than reads save."
                )),
                Some(places) => sentences.push(format!("Cache{whom}: {}.", places.join("; "))),
                None => {}
            }
            sentences.extend(marking.warm.map(|KeepAlive { every, until }| {
                format!("Ping every {every}{whom}, for up to {until} after a request.")
            }));
        }
        sentences
    }
}

impl Point {
    /// Its keys in a `mark` rule, and its words.
    fn described(self) -> (&'static str, &'static str) {
        match self {
            Point::Recorded => ("at = \"recorded\"", "what is marked now"),
            Point::Stable => (
                "at = \"stable\"",
                "the part of the system prompt that never changes",
            ),
            Point::Project => (
                "at = \"stable\"\nchanges = \"project\"",
                "the part that a project's sessions share",
            ),
            Point::System => ("at = \"system\"", "the system prompt"),
            Point::Scaffold => (
                "at = \"human\"\nscaffold = true",
                "the person's last message, up to the end of any fixed opening",
            ),
            Point::Last => ("at = \"message\"", "the last message"),
            Point::LastTwo => ("at = \"message\"\ntake = 2", "the last two messages"),
        }
    }
}
