//! What becomes of each CUPTI call and activity kind, and why.

use cudbg_inject::cupti_abi::kind::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Never intercepted, in any mode.
    Ignore,
    /// Like `Pass`, but frequent, so it is intercepted only once there is a reason to.
    PassUnwatched,
    /// Let through. A refusal because of the debugger is hidden from the program.
    Pass,
    /// Like `Pass`, and the user is told.
    Report,
    /// Let through in every mode, since the program's results depend on it; the user is told.
    Keep,
    /// Sets up something that is withheld, so no error from it matters to the program.
    Attempt,
    /// Served by the serial kind of kernel tracing.
    Serialize,
    Withhold,
    /// Withheld; where it is let through, breakpoints may not fire.
    WithholdRewriting,
}

impl Rule {
    pub fn rewrites_kernels(self) -> bool {
        matches!(self, Self::Serialize | Self::WithholdRewriting)
    }

    pub fn conflicts(self) -> bool {
        self.rewrites_kernels() || self == Self::Withhold
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Kinds(&'static [u32]),
    /// A name that ends in `*` is a prefix.
    Calls(&'static [&'static str]),
    OtherKinds,
    OtherCalls,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Row {
    pub feature: &'static str,
    pub rule: Rule,
    /// Completes a sentence that starts with the feature or the call.
    pub reason: &'static str,
    pub subject: Subject,
    /// The GPU and driver on which the row has been measured, if on any.
    pub confirmed_on: Option<&'static str>,
}

const fn row(feature: &'static str, rule: Rule, reason: &'static str, subject: Subject) -> Row {
    Row { feature, rule, reason, subject, confirmed_on: None }
}

use Rule::*;
use Subject::{Calls, Kinds};

/// The first row that matches applies.
#[rustfmt::skip]
pub static TABLE: &[Row] = &[
    row("instruction-level records", WithholdRewriting, "rewrites kernels, so their breakpoints would be missed",
        Kinds(&[GLOBAL_ACCESS, BRANCH, INSTRUCTION_EXECUTION, SHARED_ACCESS])),
    row("source correlation", Withhold, "only accompanies records that rewrite or sample kernels",
        Kinds(&[SOURCE_LOCATOR, FUNCTION, INSTRUCTION_CORRELATION])),
    row("concurrent kernel tracing", Serialize, "instruments each kernel at its launch",
        Kinds(&[CONCURRENT_KERNEL])),
    row("serial kernel tracing", Pass, "times kernels from outside, one at a time",
        Kinds(&[KERNEL])),
    row("nested kernel tracing", WithholdRewriting, "instruments launches made on the device",
        Kinds(&[CDP_KERNEL, DEVICE_GRAPH_TRACE])),
    row("PC sampling records", Withhold, "samples kernels and runs them one at a time",
        Kinds(&[PC_SAMPLING, PC_SAMPLING_RECORD_INFO])),
    row("device-side records", Pass, "describes work around kernels without changing them",
        Kinds(&[MEMCPY, MEMSET, MEMCPY2, UNIFIED_MEMORY_COUNTER, GRAPH_TRACE, PREEMPTION, ENVIRONMENT,
            CUDA_EVENT, NVLINK, PCIE, MEM_DECOMPRESS])),
    row("host-side records", Pass, "is recorded on the host",
        Kinds(&[DRIVER, RUNTIME, DEVICE, CONTEXT, NAME, MARKER, MARKER_DATA, OVERHEAD, MODULE,
            DEVICE_ATTRIBUTE, OPENACC_DATA, OPENACC_LAUNCH, OPENACC_OTHER, STREAM, SYNCHRONIZATION,
            EXTERNAL_CORRELATION, MEMORY, OPENMP, INTERNAL_LAUNCH_API, MEMORY2, MEMORY_POOL, JIT])),
    row("legacy counter records", Withhold, "reads counters around kernels",
        Kinds(&[EVENT, METRIC, EVENT_INSTANCE, METRIC_INSTANCE, INSTANTANEOUS_EVENT,
            INSTANTANEOUS_EVENT_INSTANCE, INSTANTANEOUS_METRIC, INSTANTANEOUS_METRIC_INSTANCE])),
    row("queries", Ignore, "only answers a question",
        Calls(&["cuptiGetVersion", "cuptiGetResultString", "cuptiGetErrorMessage", "cuptiGetTimestamp",
            "cuptiGetCallbackName", "cuptiSupportedDomains", "cuptiActivityGetNextRecord*",
            "cuptiActivityGetNvtx*", "cuptiGetCubinCrc",
            "cuptiGetSassToSourceCorrelation", "cuptiComputeCapabilitySupported"])),
    row("SASS metrics set-up", Attempt, "lists metrics that will not be collected",
        Calls(&["cuptiSassMetricsGetNumOfMetrics", "cuptiSassMetricsGetMetrics", "cuptiSassMetricsGetProperties"])),
    row("SASS metrics", WithholdRewriting, "patches kernels, so their breakpoints would be missed",
        Calls(&["cuptiSassMetrics*"])),
    row("PC sampling", Withhold, "samples kernels and can run them one at a time",
        Calls(&["cuptiPCSampling*", "cuptiActivityConfigurePCSampling"])),
    row("range profiling set-up", Attempt, "prepares a counter image that will stay empty",
        Calls(&["cuptiProfilerInitialize", "cuptiProfilerDeInitialize", "cuptiProfilerDeviceSupported",
            "cuptiProfilerGetCounterAvailability", "cuptiProfilerCounterDataImage*", "cuptiProfilerHost*",
            "cuptiDeviceGetChipName"])),
    row("range profiling", WithholdRewriting, "replays kernels and can patch them",
        Calls(&["cuptiProfiler*", "cuptiRangeProfiler*"])),
    row("kernel replay", WithholdRewriting, "runs each kernel several times",
        Calls(&["cuptiEnableKernelReplayMode", "cuptiDisableKernelReplayMode", "cuptiKernelReplaySubscribeUpdate"])),
    row("legacy counters", WithholdRewriting, "counts events, some of them by patching kernels",
        Calls(&["cuptiEventGroupEnable", "cuptiEventGroupDisable", "cuptiEventGroupSetEnable",
            "cuptiEventGroupSetDisable", "cuptiEventGroupRead*", "cuptiEventGroupResetAllEvents"])),
    row("PM sampling", Report, "samples the whole device, so time spent at breakpoints shows in it",
        Calls(&["cuptiPmSampling*"])),
    row("checkpoints", Keep, "rewinds device memory, so breakpoints can be hit again for the same work",
        Calls(&["cuptiCheckpoint*"])),
    row("callbacks", Pass, "runs on the host",
        Calls(&["cuptiSubscribe*", "cuptiUnsubscribe", "cuptiEnableCallback", "cuptiEnableDomain",
            "cuptiEnableAllDomains", "InitializeInjectionNvtx*"])),
    row("activity set-up", Pass, "only arranges for records",
        Calls(&["cuptiActivityEnable*", "cuptiActivityDisable*", "cuptiActivityRegister*",
            "cuptiActivitySetAttribute*", "cuptiActivityGetAttribute*", "cuptiActivityFlushPeriod",
            "cuptiActivityConfigure*", "cuptiSetThreadIdType", "cuptiFinalize"])),
    row("collecting records", PassUnwatched, "hands over or labels what has been recorded",
        Calls(&["cuptiActivityFlush*", "cuptiActivityGetNumDroppedRecords", "cuptiActivityPush*",
            "cuptiActivityPop*", "cuptiGetLastError", "cuptiGetCallbackState", "cuptiGetThreadIdType",
            "cuptiGetContextId", "cuptiGetDeviceId", "cuptiGetStreamId*", "cuptiGetGraph*"])),
];

pub static OTHER_KINDS: Row = row(
    "unknown activity kinds",
    WithholdRewriting,
    "is unknown to cudbg-rs and may rewrite kernels",
    Subject::OtherKinds,
);
pub static OTHER_CALLS: Row =
    row("other calls", PassUnwatched, "is not known to touch kernels", Subject::OtherCalls);

pub fn rows() -> impl Iterator<Item = &'static Row> {
    TABLE.iter().chain([&OTHER_KINDS, &OTHER_CALLS])
}

pub fn for_kind(kind: u32) -> &'static Row {
    TABLE
        .iter()
        .find(|row| matches!(row.subject, Kinds(kinds) if kinds.contains(&kind)))
        .unwrap_or(&OTHER_KINDS)
}

pub fn for_call(name: &str) -> &'static Row {
    let matches = |pattern: &&str| {
        pattern.strip_suffix('*').map_or(*pattern == name, |prefix| name.starts_with(prefix))
    };
    TABLE
        .iter()
        .find(|row| matches!(row.subject, Calls(calls) if calls.iter().any(matches)))
        .unwrap_or(&OTHER_CALLS)
}

pub fn kind_name(kind: u32) -> String {
    name(kind).map_or_else(|| format!("activity kind {kind}"), String::from)
}

/// What a call does to the feature that it belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Switch {
    On,
    Off,
    Neither,
}

pub(super) fn switch(call: &str) -> Switch {
    let says = |words: &[&str]| words.iter().any(|word| call.contains(word));
    if says(&["Disable", "Unset", "Unsubscribe", "EndSession"]) {
        Switch::Off
    } else if says(&[
        "Enable",
        "Start",
        "SetConfig",
        "Configure",
        "Subscribe",
        "BeginSession",
        "Restore",
    ]) {
        Switch::On
    } else {
        Switch::Neither
    }
}

/// Which argument of the call is an activity kind.
pub(super) fn kind_argument(call: &str) -> Option<usize> {
    match call.strip_prefix("cuptiActivity")? {
        "Enable" | "Disable" | "EnableAndDump" => Some(0),
        "EnableContext" | "DisableContext" | "Enable_v2" | "Disable_v2" | "EnableAndDump_v2" => {
            Some(1)
        }
        _ => None,
    }
}

/// Which argument of the call is a subscriber.
pub(super) fn subscriber_argument(call: &str) -> Option<usize> {
    match call {
        "cuptiEnableCallback"
        | "cuptiEnableDomain"
        | "cuptiEnableAllDomains"
        | "cuptiGetCallbackState" => Some(1),
        "cuptiUnsubscribe" => Some(0),
        _ => (call.starts_with("cuptiActivity") && call.ends_with("_v2")).then_some(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_named_kind_has_exactly_one_row() {
        for (kind, name) in NAMES {
            let rows = TABLE
                .iter()
                .filter(|row| matches!(row.subject, Kinds(kinds) if kinds.contains(kind)));
            assert_eq!(rows.count(), 1, "{name}");
        }
        assert!(for_kind(200).rule.conflicts());
    }

    #[test]
    fn no_row_is_hidden_by_an_earlier_one() {
        for row in TABLE {
            let Calls(calls) = row.subject else { continue };
            for call in calls {
                assert_eq!(for_call(&call.replace('*', "Anything")), row, "{call}");
            }
        }
    }
}
