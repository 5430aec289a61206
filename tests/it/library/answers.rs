use std::sync::atomic::{AtomicU64, Ordering};

use cachereplay::{
    Analysis, Answer, AskedTtl, By, Candidate, Catalog, Cause, Checks, Depth, Error, Format, Grid,
    Loader, Money, Planner, Replay, Sample, Strategy, StrategyFile, Tokens, Trace, Ttl,
};
use serde_json::json;

use crate::support::{self, run, sample};

fn support_bot(catalog: &Catalog) -> Trace {
    Trace::read(&[sample("support-bot")], catalog).unwrap()
}

#[track_caller]
fn assert_is_printed_by<T: Send + Sync + 'static>(answer: &Answer<T>, words: &str) {
    let printed = |flag| run(&format!("{words}{flag}"), sample("support-bot")).stdout;
    assert_eq!(answer.to_string(), printed(""));
    assert_eq!(
        serde_json::to_string_pretty(answer).unwrap() + "\n",
        printed(" --json")
    );
}

#[test]
fn each_answer_is_what_its_command_prints() -> Result<(), Error> {
    let catalog = Catalog::default();
    let trace = support_bot(&catalog);
    let all = Analysis::new(&trace, &catalog);
    assert_is_printed_by(&all.cost(&[By::Session])?, "cost --by session");
    assert_is_printed_by(&all.ttl(&[By::Agent])?, "ttl");
    assert_is_printed_by(&all.explain()?, "explain");
    assert_is_printed_by(&all.check(&Checks::default())?, "check");
    assert_is_printed_by(&all.optimize()?, "optimize");
    assert_is_printed_by(&all.validate()?, "validate");
    assert_is_printed_by(&all.layers()?, "layers");
    assert_is_printed_by(&all.report()?.anonymize(), "report --anonymize");
    assert_is_printed_by(&all.capacity(&[Tokens(5_000)])?, "replay --capacity 5k");
    let grid = Grid::default().providers(["anthropic", "openai"]);
    assert_is_printed_by(
        &all.compare(&grid, None)?,
        "compare --provider anthropic,openai",
    );
    let hermes: Candidate = "hermes".parse()?;
    let moved = all.strategy(&hermes).provider("openai").replay()?;
    assert_is_printed_by(&moved, "replay --strategy hermes --provider openai");
    Ok(())
}

#[test]
fn headline_figures_are_those_of_the_json_and_outlive_the_trace() -> Result<(), Error> {
    let (explanation, verdict, optimum) = {
        let catalog = Catalog::default();
        let trace = support_bot(&catalog);
        let all = Analysis::new(&trace, &catalog);
        (
            all.explain()?,
            all.check(&Checks::default())?,
            all.optimize()?,
        )
    };
    // The sample's fault is a clock on top of the system prompt.
    assert_eq!(explanation.causes[0].cause, Cause::Timestamp);
    assert_eq!(json!(explanation.lost_usd), json!(explanation)["lost_usd"]);
    assert!(!verdict.passed && verdict.failures[0].starts_with("timestamp"));
    assert_eq!(json!(optimum.saving_usd), json!(optimum)["saving"]["usd"]);
    optimum.strategy.parse::<StrategyFile>().map(drop)
}

#[test]
fn rows_add_up_to_the_bill_and_to_the_replay() -> Result<(), Error> {
    struct NoCache;
    impl Strategy for NoCache {
        fn name(&self) -> &str {
            "no cache"
        }
        fn caches(&self) -> bool {
            false
        }
    }
    let catalog = Catalog::default();
    let trace = support_bot(&catalog);
    let session = Analysis::new(&trace, &catalog).session("chat-01");
    let cost = session.cost(&[])?;
    let rows = session.strategy(&Candidate::custom(NoCache)).rows()?;
    assert!(
        rows.iter()
            .all(|row| row.session == "chat-01" && row.id.starts_with("msg_"))
    );
    assert!(rows.is_sorted_by_key(|row| row.time.unwrap()));
    assert_eq!(
        rows.iter().filter_map(|row| row.billed_usd).sum::<Money>(),
        cost.totals.usd
    );
    let without_cache: Money = rows.iter().filter_map(|row| row.simulated_usd).sum();
    assert_eq!(without_cache, cost.totals.usd + cost.saved_usd);
    Ok(())
}

#[test]
fn a_question_that_would_get_a_wrong_answer_is_refused() -> Result<(), Error> {
    let catalog = Catalog::default();
    let read = |depth| {
        Loader::new(&catalog)
            .depth(depth)
            .read_sample(Sample::SupportBot)
    };
    let bills = read(Depth::Bills)?;
    assert!(Analysis::new(&bills, &catalog).cost(&[]).is_ok());
    assert!(Analysis::new(&bills, &catalog).validate().is_err());
    assert!(Replay::new(&bills, &catalog).run().is_err());

    let prefixes = read(Depth::Prefixes)?;
    let all = Analysis::new(&prefixes, &catalog);
    assert!(
        all.explain()
            .unwrap_err()
            .to_string()
            .contains("Depth::Text")
    );
    assert!(all.clone().provider("openai").cost(&[]).is_err());
    assert!(
        all.clone()
            .marker_ttl(AskedTtl::from(Ttl::Long))
            .optimize()
            .is_err()
    );
    assert!(all.layers()?.write(&mut Vec::new(), Format::Svg).is_err());
    assert!(
        Analysis::new(&Trace::default(), &catalog)
            .optimize()
            .is_err()
    );
    Ok(())
}

#[test]
fn progress_ends_at_the_size_of_the_logs() -> Result<(), Error> {
    let path = sample("coding-agent");
    let size = path.metadata().unwrap().len();
    let furthest = AtomicU64::new(0);
    let report = |done, total| {
        assert_eq!(total, size);
        furthest.fetch_max(done, Ordering::Relaxed);
    };
    Loader::new(&Catalog::default())
        .progress(report)
        .read(&[path])?;
    assert_eq!(furthest.into_inner(), size);
    Ok(())
}

#[test]
fn a_provider_file_is_listed_and_planned_for() -> Result<(), Error> {
    let scratch = support::Scratch::new();
    let text = "version = 1\nname = 'frugal'\nlike = ['anthropic']\n[cache]\nslots = 1";
    let mut catalog = Catalog::default();
    let name = catalog.add_provider_file(scratch.file("frugal.toml", text))?;
    assert!(catalog.providers(None)?.names.contains(&name));

    let message = json!({"role": "user", "content": "synthetic"});
    let body = json!({"model": "claude-sonnet-4-6", "system": "Be brief.", "messages": [message]});
    let markers = |provider| -> Result<usize, Error> {
        let plan = Planner::new(&catalog, provider, "hermes".parse()?)?.plan(body.clone())?;
        Ok(plan.body.to_string().matches("cache_control").count())
    };
    // Hermes marks the system prompt and the message, where there are slots for both.
    assert_eq!([markers("anthropic")?, markers("frugal")?], [2, 1]);
    Ok(())
}
