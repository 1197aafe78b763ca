//! Expected output, written much as it looks.

use anyhow::{Context, Result, bail};
use regex::Regex;

/// Patterns that lines must match in order, and patterns that no line may match.
///
/// A pattern is a whole line, in which `...` stands for any text and any run of blanks equals any
/// other. `~ REGEX` is searched for in a line. `! TEXT` or `! ~ REGEX` must appear nowhere.
#[derive(Default)]
pub struct Expectations {
    required: Vec<(String, Regex)>,
    forbidden: Vec<(String, Regex)>,
}

impl Expectations {
    pub fn parse<'a>(lines: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let mut all = Self::default();
        for line in lines.into_iter().map(str::trim).filter(|line| !line.is_empty()) {
            let (list, pattern, anchors) = match line.strip_prefix("! ") {
                Some(pattern) => (&mut all.forbidden, pattern, ["", ""]),
                None => (&mut all.required, line, [r"^\s*", r"\s*$"]),
            };
            let regex = match pattern.strip_prefix("~ ") {
                Some(regex) => regex.to_owned(),
                None => anchors.join(&wildcards_to_regex(pattern)),
            };
            list.push((line.to_owned(), Regex::new(&regex).with_context(|| line.to_owned())?));
        }
        Ok(all)
    }

    pub(crate) fn require(&mut self, shown: &str, regex: &str) -> Result<()> {
        self.required.push((shown.to_owned(), Regex::new(&format!(r"^\s*{regex}\s*$"))?));
        Ok(())
    }

    pub fn check(&self, output: &str) -> Result<()> {
        if output.contains("panicked at") {
            bail!("something panicked");
        }
        for (shown, regex) in &self.forbidden {
            if let Some(line) = output.lines().find(|line| regex.is_match(line)) {
                bail!("forbidden by `{shown}`: {line}");
            }
        }
        let mut lines = output.lines();
        let mut previous = "the start";
        for (shown, regex) in &self.required {
            previous = lines
                .find(|line| regex.is_match(line))
                .with_context(|| format!("no line matches\n    {shown}\nafter\n    {previous}"))?;
        }
        Ok(())
    }
}

pub(crate) fn wildcards_to_regex(pattern: &str) -> String {
    let words: Vec<_> = pattern.split_whitespace().map(regex::escape).collect();
    words.join(r"\s+").replace(r"\.\.\.", ".*")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(patterns: &str, output: &str) -> bool {
        Expectations::parse(patterns.lines()).unwrap().check(output).is_ok()
    }

    #[test]
    fn a_pattern_is_a_whole_line_with_wildcards() {
        assert!(holds("#0 f (...) at a.cu:3", "noise\n#0  f (x=1) at a.cu:3\n"));
        assert!(!holds("$1 = 5", "$1 = 50"));
        assert!(holds(r"~ = \d+$", "$1 = 50"));
    }

    #[test]
    fn patterns_match_in_order_and_each_line_once() {
        assert!(holds("a\nb", "a\nx\nb"));
        assert!(!holds("a\nb", "b\na"));
        assert!(!holds("a\na", "a"));
    }

    #[test]
    fn forbidden_text_and_panics_fail_wherever_they_are() {
        assert!(!holds("a\n! FAIL", "Result = FAIL\na"));
        assert!(!holds("a", "a\nthread 'main' panicked at x.rs"));
    }
}
