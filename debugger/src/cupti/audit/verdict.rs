//! What the audit says: at a launch, and when the program has ended.

use serde::Serialize;

use super::{Audit, Evidence, is_audited};
use crate::frontend::report::{ALERT, Report, Text};
use crate::session::Session;
use crate::session::breakpoint::Breakpoint;

#[derive(Serialize)]
pub struct Doubt {
    pub breakpoint: u32,
    pub kernel: Option<String>,
    pub cause: String,
}

impl Report for Doubt {
    const KIND: &'static str = "breakpoint-not-in-force";

    fn render(&self, out: &mut Text) {
        let kernel =
            self.kernel.as_ref().map_or_else(String::new, |kernel| format!(" of {kernel}"));
        out.styled(ALERT, "warning:");
        out.line(format_args!(
            " Breakpoint {} may be not in force in this launch{kernel}. {}",
            self.breakpoint, self.cause
        ));
    }

    fn is_diagnostic(&self) -> bool {
        true
    }
}

#[derive(Serialize)]
struct NeverHit {
    breakpoints: Vec<Missed>,
}

#[derive(Serialize)]
struct Missed {
    breakpoint: u32,
    location: String,
    verdict: &'static str,
    detail: String,
}

impl Report for NeverHit {
    const KIND: &'static str = "breakpoints-never-hit";

    fn render(&self, out: &mut Text) {
        for Missed { breakpoint, location, verdict, detail } in &self.breakpoints {
            let line =
                format!("Breakpoint {breakpoint} ({location}) was never hit: {verdict}. {detail}");
            out.line(line.trim_end());
        }
    }

    fn is_diagnostic(&self) -> bool {
        true
    }
}

/// Lists the breakpoints that were never hit, if the program ended by itself.
pub fn conclude(session: &mut Session) {
    let audit = std::mem::take(&mut session.cupti.run.audit);
    let never_hit = session
        .breakpoints
        .iter()
        .filter(|breakpoint| is_audited(breakpoint) && breakpoint.hits == 0);
    let missed = never_hit.map(|breakpoint| {
        let (verdict, detail) = judge(&audit, breakpoint, audit.watched.get(&breakpoint.number));
        Missed { breakpoint: breakpoint.number, location: breakpoint.text.clone(), verdict, detail }
    });
    let breakpoints: Vec<_> = missed.collect();
    if session.last_exit.is_some() && !breakpoints.is_empty() {
        session.emit(NeverHit { breakpoints });
    }
}

fn judge(
    audit: &Audit,
    breakpoint: &Breakpoint,
    evidence: Option<&Evidence>,
) -> (&'static str, String) {
    let unreached = |since: &str| {
        let condition = if breakpoint.condition.is_some() {
            "No thread came there with the condition true. "
        } else {
            ""
        };
        ("line not reached", format!("{condition}{since}"))
    };
    let Some(evidence) = evidence else { return unreached("") };
    let since = if evidence.set_late { "This counts only what ran after it was set." } else { "" };
    let undecided = |why: &str| ("the evidence does not decide why", why.to_owned());
    let kernel_ran = !evidence.launched.is_disjoint(&evidence.kernels);
    if !evidence.doubts.is_empty() {
        ("not in force", Vec::from_iter(evidence.doubts.iter().cloned()).join(" "))
    } else if evidence.kernels.is_empty() {
        match breakpoint.ever_bound {
            true => unreached(""),
            false => {
                ("never resolved", "No code that the program loaded has this location.".to_owned())
            }
        }
    } else if kernel_ran && breakpoint.ever_bound {
        unreached(since)
    } else if kernel_ran && !evidence.in_callee {
        undecided("Its kernel was launched or captured in a graph, but its code was never loaded.")
    } else if evidence.unnamed_launch {
        undecided(
            "A graph or a kernel that could not be named was launched, so its kernel may have run.",
        )
    } else if breakpoint.ever_bound && !audit.saw_launch && !evidence.set_late {
        undecided("Its kernel was loaded, but no launch at all was seen.")
    } else {
        ("kernel never launched", since.to_owned())
    }
}
