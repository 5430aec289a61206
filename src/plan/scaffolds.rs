//! The openings that a harness's builders have declared stable, as Hermes Agent keeps them.

const MAX_ENTRIES: usize = 32;
const MAX_CHARS: usize = 4 << 20;

/// The declared openings, oldest first.
#[derive(Default)]
pub struct Scaffolds(Vec<String>);

impl Scaffolds {
    pub fn register(&mut self, scaffold: String) {
        if scaffold.is_empty() {
            return;
        }
        self.0.retain(|known| *known != scaffold);
        self.0.push(scaffold);
        let chars = |all: &[String]| {
            all.iter()
                .map(|scaffold| scaffold.chars().count())
                .sum::<usize>()
        };
        while self.0.len() > MAX_ENTRIES || (self.0.len() > 1 && chars(&self.0) > MAX_CHARS) {
            self.0.remove(0);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The length in bytes of the longest scaffold that `text` begins with and goes on after.
    pub fn opening(&self, text: &str) -> Option<usize> {
        self.0
            .iter()
            .filter(|scaffold| scaffold.len() < text.len() && text.starts_with(*scaffold))
            .map(String::len)
            .max()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_go_first_and_registering_again_makes_one_new() {
        let mut scaffolds = Scaffolds::default();
        (0..32)
            .chain([0, 32])
            .for_each(|number| scaffolds.register(format!("job {number}:")));
        assert_eq!(scaffolds.opening("job 0: go"), Some(6));
        assert_eq!(scaffolds.opening("job 1: go"), None);
    }

    #[test]
    fn one_over_the_size_limit_stays_alone() {
        let mut scaffolds = Scaffolds::default();
        let huge = "é".repeat(MAX_CHARS + 1);
        scaffolds.register("small".to_owned());
        scaffolds.register(huge.clone());
        assert_eq!(scaffolds.opening("small job"), None);
        assert_eq!(scaffolds.opening(&format!("{huge}!")), Some(huge.len()));
    }
}
