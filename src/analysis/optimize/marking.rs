//! The markers, TTLs and pings that the search tries for one kind of agent.

use crate::strategy::KeepAlive;
use crate::units::{Duration, Tokens, Ttl};

/// A place for a marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    Recorded,
    Stable,
    Project,
    Session,
    System,
    Scaffold,
    Last,
    LastTwo,
}

/// Fewest markers first, so that a tie goes to the simpler.
const POINT_SETS: &[&[Point]] = {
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
        &[Project, Session, System, Last],
    ]
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marking {
    points: &'static [Point],
    /// For the head and for the history. `None` keeps the recorded markers' own.
    ttls: Option<[Ttl; 2]>,
    /// The pings while a tool runs, and while the client waits for a person.
    pub running: Option<KeepAlive>,
    pub idle: Option<KeepAlive>,
    /// Only a larger prompt is pinged.
    pub pings_over: Tokens,
}

impl Marking {
    pub const RECORDED: Marking = Marking {
        points: &[Point::Recorded],
        ttls: None,
        running: None,
        idle: None,
        pings_over: Tokens::ZERO,
    };

    /// A marking that is good enough to judge a layout by.
    pub fn usual(ttl: Ttl) -> Marking {
        Marking {
            points: &[Point::Stable, Point::Project, Point::System, Point::Last],
            ttls: Some([ttl; 2]),
            ..Marking::RECORDED
        }
    }

    /// Every set of markers under every choice of TTLs, without pings and simplest first.
    pub fn all(ttls: &[Ttl], has_layers: bool) -> Vec<Marking> {
        let mut markings = vec![Marking::RECORDED];
        for &points in POINT_SETS {
            if !has_layers && points.iter().any(|point| point.needs_layers()) {
                continue;
            }
            let can_mix = points.len() > 1 && points.iter().any(|point| point.is_in_history());
            for &head in ttls {
                // Providers want the longer TTL before the shorter.
                let fits = |&&history: &&Ttl| history == head || (can_mix && history < head);
                markings.extend(ttls.iter().filter(fits).map(|&history| Marking {
                    points,
                    ttls: Some([head, history]),
                    ..Marking::RECORDED
                }));
            }
        }
        markings
    }

    pub fn pinging(self, running: Option<KeepAlive>, idle: Option<KeepAlive>) -> Marking {
        Marking {
            running,
            idle,
            ..self
        }
    }

    pub fn pinging_over(self, pings_over: Tokens) -> Marking {
        Marking { pings_over, ..self }
    }

    /// The TTL of the entry that a ping would keep warm.
    pub fn history_ttl(&self) -> Option<Ttl> {
        self.ttls.map(|[_, history]| history)
    }

    fn ttl(&self, point: Point) -> Option<Ttl> {
        self.ttls
            .map(|[head, history]| if point.is_in_history() { history } else { head })
    }

    /// The bodies of its `mark` rules.
    pub fn mark_rules(&self) -> Vec<String> {
        let rule = |&point: &Point| {
            let ttl = match self.ttl(point) {
                None => "",
                Some(Ttl::Short) => "\nttl = \"5m\"",
                Some(Ttl::Long) => "\nttl = \"1h\"",
            };
            point.keys().to_owned() + ttl
        };
        self.points.iter().map(rule).collect()
    }

    /// Its pings, each with the `while` that it is limited to.
    fn pings(&self) -> Vec<(KeepAlive, Option<&'static str>)> {
        if self.running == self.idle {
            return Vec::from_iter(self.idle.map(|pings| (pings, None)));
        }
        [(self.running, "running"), (self.idle, "idle")]
            .into_iter()
            .filter_map(|(pings, phase)| Some((pings?, Some(phase))))
            .collect()
    }

    /// The bodies of its `warm` rules.
    pub fn warm_rules(&self) -> Vec<String> {
        let rule = |(KeepAlive { every, until }, phase): (KeepAlive, Option<&str>)| {
            let phase = phase.map_or(String::new(), |it| format!("\nwhile = \"{it}\""));
            let over = match self.pings_over {
                Tokens::ZERO => String::new(),
                size => format!("\nover = {}", size.0),
            };
            format!("every = \"{every}\"\nuntil = \"{until}\"{phase}{over}")
        };
        self.pings().into_iter().map(rule).collect()
    }

    /// What to change, in plain words. `lifetimes` are the provider's short and long TTL.
    pub fn steps(&self, whom: &str, lifetimes: [Duration; 2]) -> Vec<String> {
        let place = |&point: &Point| {
            let lifetime = lifetimes[usize::from(self.ttl(point)? == Ttl::Long)];
            Some(format!("{} for {lifetime}", point.words()))
        };
        let mut steps = Vec::new();
        match self.points.iter().map(place).collect::<Option<Vec<_>>>() {
            Some(places) if places.is_empty() => steps.push(format!(
                "Place no marker{whom}: writes cost more than reads save."
            )),
            Some(places) => steps.push(format!("Cache{whom}: {}.", places.join("; "))),
            None => {}
        }
        for (KeepAlive { every, until }, phase) in self.pings() {
            let when = match phase {
                Some("running") => " while a tool runs",
                Some(_) => " while waiting for a person",
                None => "",
            };
            let request = match self.pings_over {
                Tokens::ZERO => "a request".to_owned(),
                size => format!("a request of over {size} tokens"),
            };
            steps.push(if every == until {
                format!("Ping once{whom}{when}, {every} after {request}.")
            } else {
                format!("Ping every {every}{whom}{when}, for up to {until} after {request}.")
            });
        }
        steps
    }
}

impl Point {
    fn needs_layers(self) -> bool {
        matches!(self, Point::Project | Point::Session | Point::Scaffold)
    }

    fn is_in_history(self) -> bool {
        matches!(self, Point::Last | Point::LastTwo)
    }

    /// Its keys in a `mark` rule.
    fn keys(self) -> &'static str {
        match self {
            Point::Recorded => "at = \"recorded\"",
            Point::Stable => "at = \"stable\"",
            Point::Project => "at = \"stable\"\nchanges = \"project\"",
            Point::Session => "at = \"stable\"\nchanges = \"session\"",
            Point::System => "at = \"system\"",
            Point::Scaffold => "at = \"human\"\nscaffold = true",
            Point::Last => "at = \"message\"",
            Point::LastTwo => "at = \"message\"\ntake = 2",
        }
    }

    fn words(self) -> &'static str {
        match self {
            Point::Recorded => "the parts that have a marker now",
            Point::Stable => "the part of the system prompt that never changes",
            Point::Project => "the part that a project's sessions share",
            Point::Session => "the part that is fixed for a session",
            Point::System => "the system prompt",
            Point::Scaffold => "the person's last message, up to the end of any fixed opening",
            Point::Last => "the last message",
            Point::LastTwo => "the last two messages",
        }
    }
}
