//! Synthetic applications, whose true bill under any layout is known.
//!
//! [`Application::generate`] makes prompts and a workload from a seed. Its fields are open, so that
//! a test can plant a fault in it or mend one. [`Application::send`] lays the calls out and bills them.

mod biller;
mod layout;

pub use biller::Biller;
use fastrand::Rng;
pub use layout::{Layout, Place};

/// How often a section is written anew. These are the product's names for the rates, too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rate {
    Never,
    Project,
    User,
    Session,
    Turn,
    Request,
}

impl Rate {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// How a prompt marks its sections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Markdown,
    Tags,
    Paragraphs,
    Bold,
    Capitals,
}

const STYLES: [Style; 5] = [
    Style::Markdown,
    Style::Tags,
    Style::Paragraphs,
    Style::Bold,
    Style::Capitals,
];

/// A section's name, its rate, and the least and most lines that it has.
const SECTIONS: [(&str, Rate, usize, usize); 9] = [
    ("persona", Rate::Never, 70, 110),
    ("guardrails", Rate::Never, 10, 60),
    ("handbook", Rate::Project, 20, 90),
    ("profile", Rate::User, 4, 12),
    ("ticket", Rate::Session, 4, 20),
    ("memory", Rate::Turn, 5, 12),
    ("documents", Rate::Turn, 6, 14),
    ("status", Rate::Request, 1, 3),
    ("clock", Rate::Request, 1, 1),
];
/// Lines that any section may have.
const SHARED_LINES: [&str; 3] = ["---", "```", "Answer in plain words."];
const PROJECTS: usize = 2;
const USERS: usize = 4;
const SESSIONS_A_PROMPT: usize = 8;

#[derive(Clone, Debug)]
pub struct Section {
    pub name: &'static str,
    pub rate: Rate,
    /// With its heading or tags.
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub second: u64,
    /// The index of its prompt.
    pub prompt: usize,
    pub session: usize,
    pub user: usize,
    /// Whether a person's message set it off, and not a tool's result.
    pub is_turn: bool,
    /// In the order in which the application sends them.
    pub sections: Vec<Section>,
    /// The person's message or the tool's result.
    pub message: String,
    pub reply: String,
}

pub struct Application {
    /// By prompt.
    pub styles: Vec<Style>,
    /// In time order.
    pub calls: Vec<Call>,
}

/// One of an application's prompts.
struct Prompt {
    seed: u64,
    style: Style,
    sections: Vec<(&'static str, Rate, usize, usize)>,
}

impl Application {
    /// One to three prompts, each with some of the sections in any order, and sessions for each.
    pub fn generate(seed: u64) -> Application {
        let mut random = Rng::with_seed(seed);
        let count = random.usize(1..=3);
        let prompts: Vec<Prompt> = (0..count).map(|_| Prompt::new(&mut random)).collect();
        let mut calls = Vec::new();
        for session in 0..count * SESSIONS_A_PROMPT {
            let index = session / SESSIONS_A_PROMPT;
            prompts[index].converse(index, session, &mut random, &mut calls);
        }
        calls.sort_by_key(|call| call.second);
        // No call starts before the one before it has begun to answer.
        for index in 1..calls.len() {
            calls[index].second = calls[index].second.max(calls[index - 1].second + 2);
        }
        Application {
            styles: prompts.iter().map(|prompt| prompt.style).collect(),
            calls,
        }
    }
}

impl Prompt {
    fn new(random: &mut Rng) -> Prompt {
        let mut sections = SECTIONS.to_vec();
        sections.retain(|section| section.0 == "persona" || random.u8(..10) < 7);
        random.shuffle(&mut sections);
        Prompt {
            seed: random.u64(..),
            style: STYLES[random.usize(..STYLES.len())],
            sections,
        }
    }

    /// Adds the calls of one session. Its first turn always uses a tool.
    fn converse(&self, prompt: usize, session: usize, random: &mut Rng, calls: &mut Vec<Call>) {
        let mut second = random.u64(..2_400);
        let mut memories = 0;
        for turn in 0..random.usize(2..=4) {
            memories += usize::from(turn > 0 && (session.is_multiple_of(2) || random.bool()));
            for step in 0..random.usize(if turn == 0 { 2 } else { 1 }..=3) {
                let message_lines = if step == 0 { 2 } else { random.usize(5..40) };
                let mut call = Call {
                    second,
                    prompt,
                    session,
                    user: session % USERS,
                    is_turn: step == 0,
                    sections: Vec::new(),
                    message: lines(random, message_lines).join("\n"),
                    reply: lines(random, 3).join("\n"),
                };
                let indices = 0..self.sections.len();
                call.sections =
                    Vec::from_iter(indices.map(|it| self.fill(it, &call, turn, memories)));
                calls.push(call);
                second += random.u64(3..9);
            }
            second += random.u64(30..420);
        }
    }

    /// The section with this index, as a `call` has it.
    fn fill(&self, index: usize, call: &Call, turn: usize, memories: usize) -> Section {
        let (name, rate, ..) = self.sections[index];
        let body = match (name, rate) {
            ("clock", _) => {
                let [hours, minutes] = [call.second / 3_600, call.second / 60 % 60];
                format!(
                    "It is 2026-06-01 {hours:02}:{minutes:02}:{:02}.",
                    call.second % 60
                )
            }
            ("memory", _) => {
                let mut random = Rng::with_seed(self.seed ^ call.session as u64);
                let added = lines(&mut random, memories);
                [self.text(index, call.user), added].concat().join("\n")
            }
            ("documents", _) => self.documents(index, call.session * 10 + turn),
            (_, Rate::Never) => self.text(index, 0).join("\n"),
            (_, Rate::Project) => self.text(index, call.user % PROJECTS).join("\n"),
            (_, Rate::User) => self.text(index, call.user).join("\n"),
            (_, Rate::Session) => self.text(index, call.session).join("\n"),
            _ => self.text(index, call.second as usize).join("\n"),
        };
        let text = match self.style {
            Style::Markdown => format!("## {}{}\n{body}", name[..1].to_uppercase(), &name[1..]),
            Style::Tags => format!("<{name}>\n{body}\n</{name}>"),
            Style::Paragraphs => body,
            Style::Bold => format!("**{name}**\n{body}"),
            Style::Capitals => format!("{}:\n{body}", name.to_uppercase()),
        };
        Section { name, rate, text }
    }

    /// One to three paragraphs from a pool of 40, each of which quotes a line of the persona.
    fn documents(&self, index: usize, question: usize) -> String {
        let mut random = Rng::with_seed(self.seed ^ (question as u64) << 8);
        let persona = self.sections.iter().position(|it| it.0 == "persona");
        let persona = self.text(persona.unwrap(), 0);
        let documents = (0..random.usize(1..=3)).map(|_| {
            let number = random.usize(..40);
            let mut lines = self.text(index, number);
            lines.insert(1, persona[number].clone());
            lines.join("\n")
        });
        Vec::from_iter(documents).join("\n\n")
    }

    /// The lines of one `version` of a section. A long one has some that other sections have too.
    fn text(&self, index: usize, version: usize) -> Vec<String> {
        let (_, _, least, most) = self.sections[index];
        let salt = (index as u64 + 1) << 32 | version as u64;
        let mut random = Rng::with_seed(self.seed ^ salt.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let count = random.usize(least..=most);
        let mut lines = lines(&mut random, count);
        for shared in SHARED_LINES {
            if count > 3 && random.bool() {
                lines.insert(random.usize(1..=count), shared.to_owned());
            }
        }
        lines
    }
}

/// Lines of ten made-up words.
fn lines(random: &mut Rng, count: usize) -> Vec<String> {
    let mut word = || String::from_iter((0..random.u8(2..10)).map(|_| random.lowercase()));
    let mut line = || Vec::from_iter((0..10).map(|_| word())).join(" ") + ".";
    (0..count).map(|_| line()).collect()
}
