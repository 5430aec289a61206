//! Every public Rust item, used as a program of that time could. Never adapt this file to a change:
//! if it stops compiling, the change breaks such programs.

use std::collections::HashSet;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;

use cachereplay::{
    Agent, Assembly, Cache, Call, Catalog, Duration, Error, KeepAlive, Ledger, Marker, Money,
    Outcome, Outline, Prefix, Provider, Replay, Rules, Scope, Strategy, StrategyFile, Time, Tokens,
    Totals, Trace, Ttl, Usage, Warning,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::DATA;

macro_rules! implement {
    ([$($bounds:tt)+] $($type:ty),+) => {
        const _: () = {
            const fn holds<T: $($bounds)+>() {}
            $(holds::<$type>();)+
        };
    };
}

implement!([Send + Sync] Agent, Assembly, Call<'_>, Catalog, Duration, Error, KeepAlive, Ledger);
implement!([Send + Sync] Marker, Money, Outcome, Outline<'_>, Prefix, Replay<'_>, Rules, Scope);
implement!([Send + Sync] StrategyFile, Time, Tokens, Totals, Trace, Ttl, Usage, Warning);
implement!([Copy] Call<'_>, Outline<'_>, Replay<'_>);
implement!([Copy + Debug + Eq] KeepAlive, Marker, Outcome, Prefix, Scope, Totals, Usage);
implement!([Copy + Debug + Ord] Agent, Duration, Money, Time, Tokens, Ttl);
implement!([Clone + Debug] Assembly, Ledger, Rules, StrategyFile, Trace, Warning);
implement!([Clone + Default] Assembly, Catalog, Duration, Money, Outcome, Prefix, Rules, Scope);
implement!([Default] StrategyFile, Time, Tokens, Totals, Trace, Ttl, Usage);
implement!([PartialEq] Rules);
implement!([Eq + Serialize] Warning, Money, Totals);
implement!([Hash] Agent, Duration, Prefix, Time, Tokens, Ttl);
implement!([Display] Duration, Money, Time, Tokens);
implement!([Serialize + DeserializeOwned] Agent, Duration, Rules, Time, Tokens, Ttl, Usage);
implement!([FromStr<Err = String>] Duration, Time, Ttl);
implement!([FromStr<Err = Error>] Assembly, StrategyFile);
implement!([From<jiff::Timestamp>] Time);
implement!([std::error::Error + 'static] Error);
const _: fn() -> ExitCode = cachereplay::run_command_line;

/// Three requests a minute apart, of 4,100, 4,200 and 4,300 tokens, with a clock on top.
fn requests(catalog: &Catalog) -> Trace {
    Trace::read(&[format!("{DATA}/requests.jsonl")], catalog).unwrap()
}

/// A strategy with only the method that was required.
struct Bare;

impl Strategy for Bare {
    fn name(&self) -> &str {
        "bare"
    }
}

/// A strategy with every method. It freezes the system prompt and marks the end.
struct Full(Assembly);

impl Strategy for Full {
    fn name(&self) -> &str {
        "full"
    }

    fn assembly(&self) -> Option<&Assembly> {
        Some(&self.0)
    }

    fn mark(&self, prompt: &Outline<'_>) -> Vec<Marker> {
        assert_eq!(prompt.agent(), Agent::Main);
        assert!(prompt.tokens() > prompt.rules().minimum);
        assert!(
            prompt
                .recorded()
                .iter()
                .all(|marker: &Marker| marker.ttl == Ttl::Short)
        );
        assert_eq!(prompt.layer_end("tools"), prompt.tools_end());
        assert_ne!(prompt.stable_end(), prompt.end());
        assert!(prompt.system_end().is_some());
        assert!(
            prompt
                .message_ends()
                .any(|end: Prefix| Some(end) == prompt.end())
        );
        prompt
            .end()
            .map(|at| Marker::new(at, Ttl::Short))
            .into_iter()
            .collect()
    }

    fn warm(&self, _: &Outline<'_>, _idle: bool) -> Option<KeepAlive> {
        let pings = KeepAlive::new(Duration::from_secs(270), Duration::ZERO);
        (pings.until > pings.every).then_some(pings)
    }

    fn caches(&self) -> bool {
        true
    }
}

#[test]
fn strategies() -> Result<(), Error> {
    let catalog = Catalog::default();
    let trace = requests(&catalog);
    let replay = Replay::new(&trace, &catalog).scope(Scope::Workspace);
    let totals = |strategy: &dyn Strategy| replay.strategy(strategy).run().map(|it| it.totals());
    assert_eq!(totals(&Bare)?, totals(&StrategyFile::preset("recorded")?)?);
    assert_eq!(
        totals(&"version = 1".parse::<StrategyFile>()?)?,
        totals(&Bare)?
    );

    let frozen = "version = 1\n[[place]]\nchanges = ['request']\nrefresh = 'session'";
    let file = StrategyFile::read(format!("{DATA}/optimized.toml"))?;
    assert_eq!(file.name(), "optimized");
    for strategy in [&Full(frozen.parse()?) as &dyn Strategy, &file] {
        assert_eq!(totals(strategy)?.tokens.read, Tokens(4_100 + 4_200));
    }
    Ok(())
}

/// A provider with only the methods that were required. It reads a fixed 1,000 tokens of any
/// request after the first, and writes 500 long and 1,500 short ones.
struct Fixed;

impl Provider for Fixed {
    fn name(&self) -> &str {
        "fixed"
    }

    fn rules(&self, _model: &str) -> Rules {
        let mut rules = Rules::default();
        rules.slots = 4;
        rules.minimum = Tokens::ZERO;
        rules.short = Some(Duration::from_mins(5));
        rules.long = Some(Duration::from_mins(60));
        rules.best_effort = false;
        rules
    }

    fn open(&self, _: &Rules) -> Box<dyn Cache> {
        Box::new(Seen(HashSet::new()))
    }
}

struct Seen(HashSet<Prefix>);

impl Cache for Seen {
    fn serve(&mut self, call: &Call<'_>) -> Outcome {
        assert!(call.start() <= call.readable());
        assert_eq!(call.shared_with(call.prompt()), call.prompt());
        assert!(
            call.markers()
                .iter()
                .all(|it| call.tokens(it.at) <= call.tokens(call.prompt()))
        );
        let mut outcome = Outcome::default();
        outcome.read = Tokens(if self.0.is_empty() { 0 } else { 1_000 });
        outcome.long_until = outcome.read + Tokens(500);
        outcome.written_until = outcome.long_until + Tokens(1_500);
        self.0.insert(call.prompt());
        outcome
    }
}

/// The same with the optional methods too.
struct Renaming;

impl Provider for Renaming {
    fn name(&self) -> &str {
        "renaming"
    }

    fn rules(&self, model: &str) -> Rules {
        Fixed.rules(model)
    }

    fn open(&self, _: &Rules) -> Box<dyn Cache> {
        Box::new(Renaming)
    }

    fn model_for<'a>(&'a self, _: &'a str) -> &'a str {
        "house-model"
    }
}

impl Cache for Renaming {
    fn serve(&mut self, _: &Call<'_>) -> Outcome {
        Outcome::default()
    }

    fn renew(&mut self, _: &Call<'_>) {}
}

#[test]
fn providers_and_ledgers() -> Result<(), Error> {
    let mut catalog = Catalog::default();
    catalog.add_provider(Fixed);
    catalog.add_provider(Renaming);
    catalog.add_prices(format!("{DATA}/prices.toml"))?;
    let trace = requests(&catalog);
    let replay = Replay::new(&trace, &catalog)
        .scope(Scope::Session)
        .ttl(Ttl::Long);

    let ledger: Ledger = replay.provider("fixed").model("claude-sonnet-4-6").run()?;
    let Usage {
        uncached,
        read,
        write_short,
        write_long,
        output,
        ..
    } = ledger.totals().tokens;
    let counts = [uncached, read, write_short, write_long, output].map(|Tokens(count)| count);
    assert_eq!(counts, [12_600 - 8_000, 2_000, 4_500, 1_500, 300]);
    assert_eq!(
        ledger.usage().map(|usage| usage.prompt()).sum::<Tokens>(),
        Tokens(12_600)
    );
    assert_eq!(
        ledger.totals().hit_rate(),
        ledger.totals().tokens.hit_rate()
    );
    let _: &[Warning] = ledger.warnings();

    // 12,600 uncached tokens at $3 a million, and 300 of output at $15.
    let Totals {
        requests,
        usd,
        unpriced,
        ..
    } = replay.provider("renaming").run()?.totals();
    assert_eq!((requests, usd.usd(), unpriced), (3_usize, 0.0423, 0_usize));

    #[cfg(feature = "polars")]
    {
        let frame: cachereplay::polars::prelude::DataFrame = replay.frame()?;
        assert_eq!(frame.height(), 3);
    }
    Ok(())
}

#[test]
fn warnings_and_errors() {
    let mut catalog = Catalog::default();
    let trace = Trace::from_bytes("notes", "no log", &catalog).unwrap();
    assert_eq!((trace.len(), trace.is_empty()), (0, true));
    let Warning { code, message, .. } = trace.warnings()[0].clone();
    let (code, message): (&'static str, String) = (code, message);
    assert!(code == "skipped_files" && message.contains("notes"));

    let Err(Error::Io { path, cause, .. }) = catalog.add_prices("absent.toml") else {
        panic!()
    };
    assert_eq!(
        (path, cause.kind()),
        (PathBuf::from("absent.toml"), std::io::ErrorKind::NotFound)
    );
    let Err(Error::Invalid(message)) = StrategyFile::preset("hindsight") else {
        panic!()
    };
    assert_eq!(Error::Invalid(message.clone()).to_string(), message);
}

#[test]
fn units() {
    const MINUTE: Duration = Duration::from_mins(1);
    const TWO: [Duration; 2] = [Duration::from_secs(120), Duration::from_millis(120_000)];
    assert_eq!([MINUTE + MINUTE; 2], TWO);
    let later = Time::default() + MINUTE;
    assert_eq!(
        (later.unix_millis(), (later - Time::default()).millis()),
        (60_000_i64, 60_000_u64)
    );

    let mut tokens = Tokens(3) - Tokens(1);
    tokens += Tokens(1);
    let mut usage = Usage::default();
    usage.read = tokens;
    usage += usage + usage - usage;
    assert_eq!(usage.prompt(), Tokens(6));

    let mut money = Money::ZERO + Money::ZERO - Money::ZERO;
    money += [money].into_iter().sum();
    assert_eq!(money.to_string(), "$0.00");
    assert!(Agent::Main < Agent::Subagent);
}
