//! The record of what a program has asked of CUPTI, and what became of it.

use std::collections::{BTreeMap, BTreeSet};

use cudbg_inject::cupti_abi::callback::{DOMAIN_NAMES, domain_name};

use super::policy::{Row, Switch};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Passed,
    /// Served by serial kernel tracing.
    Serialized,
    Withheld,
    /// Kept from CUPTI only because everything is.
    Isolated,
    /// CUPTI gave this status because of the debugger, and the program was told of success.
    Shielded(u32),
    /// The set-up of something withheld failed with this status, and the program was told of success.
    Excused(u32),
    /// CUPTI gave this status, and so the program got it.
    Failed(u32),
}

/// One thing that the program has asked for.
#[derive(Clone, Debug)]
pub struct Finding {
    /// An activity kind, or a call.
    pub what: String,
    pub row: &'static Row,
    pub outcome: Outcome,
    /// The return address of the first such call.
    pub caller: u64,
    pub calls: u64,
    /// Whether it switched something on that is still on, as the program sees it.
    pub enabled: bool,
    pub is_kind: bool,
}

#[derive(Clone, Debug)]
pub struct Subscriber {
    pub callback: u64,
    pub caller: u64,
    /// Whether CUPTI knows of it, and so calls it.
    pub served: bool,
    pub active: bool,
    /// The domains in which it has enabled any callback.
    pub domains: BTreeSet<&'static str>,
    pub(super) handle: u64,
}

#[derive(Default)]
pub struct Ledger {
    /// In the order of first appearance.
    pub findings: Vec<Finding>,
    pub subscribers: Vec<Subscriber>,
    index: BTreeMap<(String, Outcome), usize>,
    /// How many findings have been taken as news.
    told: usize,
}

impl Ledger {
    pub(super) fn note(&mut self, finding: Finding, switch: Switch) {
        let took_effect = !matches!(finding.outcome, Outcome::Failed(_));
        if switch == Switch::Off && took_effect {
            let same = |known: &&mut Finding| {
                if finding.is_kind {
                    known.what == finding.what
                } else {
                    known.row == finding.row && known.row.rule.conflicts()
                }
            };
            self.findings.iter_mut().filter(same).for_each(|known| known.enabled = false);
        }
        if switch == Switch::Off && finding.is_kind {
            return;
        }
        let index = *self
            .index
            .entry((finding.what.clone(), finding.outcome))
            .or_insert(self.findings.len());
        if index == self.findings.len() {
            self.findings.push(finding);
        }
        let known = &mut self.findings[index];
        known.calls += 1;
        known.enabled =
            switch == Switch::On && took_effect && (known.is_kind || known.row.rule.conflicts());
    }

    /// Follows a call that has succeeded, as the program sees it.
    pub(super) fn follow(&mut self, call: &str, &[first, second, third, ..]: &[u64; 6]) {
        let subscriber = |handle| {
            self.subscribers.iter().position(|known| known.active && known.handle == handle)
        };
        match (call, subscriber(if call == "cuptiUnsubscribe" { first } else { second })) {
            ("cuptiFinalize", _) => {
                self.findings.iter_mut().for_each(|finding| finding.enabled = false);
                self.subscribers.iter_mut().for_each(|subscriber| subscriber.active = false);
            }
            ("cuptiUnsubscribe", Some(index)) => self.subscribers[index].active = false,
            (
                "cuptiEnableCallback" | "cuptiEnableDomain" | "cuptiEnableAllDomains",
                Some(index),
            ) => {
                let domains = &mut self.subscribers[index].domains;
                let named = |name: &&str| {
                    call == "cuptiEnableAllDomains" || domain_name(third as u32) == Some(name)
                };
                if first as u32 != 0 {
                    domains.extend(DOMAIN_NAMES.iter().map(|domain| domain.1).filter(named));
                } else if call != "cuptiEnableCallback" {
                    domains.retain(|name| !named(name));
                }
            }
            _ => {}
        }
    }

    pub(super) fn has_news(&self) -> bool {
        self.told < self.findings.len()
    }

    /// The findings that have appeared since this was last called.
    pub fn take_news(&mut self) -> Vec<Finding> {
        self.findings[std::mem::replace(&mut self.told, self.findings.len())..].to_vec()
    }

    /// What is on inside CUPTI and may keep breakpoints from firing.
    pub fn rewriting(&self) -> impl Iterator<Item = &Finding> {
        (self.findings.iter()).filter(|finding| {
            finding.enabled
                && finding.outcome == Outcome::Passed
                && finding.row.rule.rewrites_kernels()
        })
    }
}
