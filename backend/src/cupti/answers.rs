//! What a call that did not reach CUPTI gives back, so that its caller can carry on.

use cudbg_inject::cupti_abi::result::{NOT_SUPPORTED, SUCCESS};

use super::policy::{self, OTHER_CALLS};
use crate::host::Memory;

/// An out-parameter, with the value that it gets.
pub struct Field {
    /// Its structure and its name in CUPTI's headers, or nothing for a plain argument.
    pub declared: Option<(&'static str, &'static str)>,
    pub offset: u64,
    pub size: usize,
    base: Base,
    value: u64,
}

#[derive(Clone, Copy)]
enum Base {
    Argument(usize),
    /// The pointer at this offset of the structure that the first argument points to.
    Inner(u64),
}

const fn field(
    structure: &'static str,
    name: &'static str,
    offset: u64,
    size: usize,
    value: u64,
) -> Field {
    Field { declared: Some((structure, name)), offset, size, base: Base::Argument(0), value }
}

const fn argument(index: usize, size: usize, value: u64) -> Field {
    Field { declared: None, offset: 0, size, base: Base::Argument(index), value }
}

const fn inner(pointer: u64, field: Field) -> Field {
    Field { base: Base::Inner(pointer), ..field }
}

/// Stands for an object that was never made. It is not null, and nothing is mapped there.
const DUMMY: u64 = 0xc0db_6000_0000_0000;
/// Callers allocate this much and take the address of its first byte.
const IMAGE_BYTES: u64 = 4096;
const SUPPORTED: u64 = 3;
const END_OF_RECORDS: u64 = 2;
/// Stands for the address of a chip's name, which has to be put in the program first.
const CHIP_NAME: u64 = u64::MAX;

#[rustfmt::skip]
pub static FIELDS: &[(&str, Field)] = &[
    ("cuptiGetCallbackState", argument(0, 4, 0)),
    ("cuptiGetThreadIdType", argument(0, 4, 0)),
    ("cuptiGetContextId", argument(1, 4, 0)),
    ("cuptiGetDeviceId", argument(1, 4, 0)),
    ("cuptiGetStreamId", argument(2, 4, 0)),
    ("cuptiGetStreamIdEx", argument(3, 4, 0)),
    ("cuptiGetGraphId", argument(1, 4, 0)),
    ("cuptiGetGraphExecId", argument(1, 4, 0)),
    ("cuptiGetGraphNodeId", argument(1, 8, 0)),
    ("cuptiActivityGetNumDroppedRecords", argument(2, 8, 0)),
    ("cuptiEventGroupReadEvent", argument(3, 8, 0)),
    ("cuptiEventGroupReadAllEvents", argument(2, 8, 0)),
    ("cuptiEventGroupReadAllEvents", argument(4, 8, 0)),
    ("cuptiDeviceGetChipName", field("CUpti_Device_GetChipName_Params", "pChipName", 24, 8, CHIP_NAME)),

    ("cuptiProfilerDeviceSupported", field("CUpti_Profiler_DeviceSupported_Params", "isSupported", 20, 4, SUPPORTED)),
    ("cuptiProfilerGetCounterAvailability", field("CUpti_Profiler_GetCounterAvailability_Params", "counterAvailabilityImageSize", 24, 8, 0)),
    ("cuptiProfilerCounterDataImageCalculateSize", field("CUpti_Profiler_CounterDataImage_CalculateSize_Params", "counterDataImageSize", 32, 8, IMAGE_BYTES)),
    ("cuptiProfilerCounterDataImageCalculateScratchBufferSize", field("CUpti_Profiler_CounterDataImage_CalculateScratchBufferSize_Params", "counterDataScratchBufferSize", 32, 8, IMAGE_BYTES)),
    ("cuptiProfilerEndPass", field("CUpti_Profiler_EndPass_Params", "allPassesSubmitted", 40, 1, 1)),
    ("cuptiProfilerIsPassCollected", field("CUpti_Profiler_IsPassCollected_Params", "numRangesDropped", 24, 8, 0)),
    ("cuptiProfilerIsPassCollected", field("CUpti_Profiler_IsPassCollected_Params", "numTraceBytesDropped", 32, 8, 0)),
    ("cuptiProfilerIsPassCollected", field("CUpti_Profiler_IsPassCollected_Params", "onePassCollected", 40, 1, 1)),
    ("cuptiProfilerIsPassCollected", field("CUpti_Profiler_IsPassCollected_Params", "allPassesCollected", 41, 1, 1)),
    ("cuptiProfilerFlushCounterData", field("CUpti_Profiler_FlushCounterData_Params", "numRangesDropped", 24, 8, 0)),
    ("cuptiProfilerFlushCounterData", field("CUpti_Profiler_FlushCounterData_Params", "numTraceBytesDropped", 32, 8, 0)),

    ("cuptiProfilerHostInitialize", field("CUpti_Profiler_Host_Initialize_Params", "pHostObject", 40, 8, DUMMY)),
    ("cuptiProfilerHostGetSupportedChips", field("CUpti_Profiler_Host_GetSupportedChips_Params", "numChips", 16, 8, 0)),
    ("cuptiProfilerHostGetBaseMetrics", field("CUpti_Profiler_Host_GetBaseMetrics_Params", "numMetrics", 40, 8, 0)),
    ("cuptiProfilerHostGetSubMetrics", field("CUpti_Profiler_Host_GetSubMetrics_Params", "numOfSubmetrics", 40, 8, 0)),
    ("cuptiProfilerHostGetConfigImageSize", field("CUpti_Profiler_Host_GetConfigImageSize_Params", "configImageSize", 24, 8, IMAGE_BYTES)),
    ("cuptiProfilerHostGetNumOfPasses", field("CUpti_Profiler_Host_GetNumOfPasses_Params", "numOfPasses", 32, 8, 1)),

    ("cuptiRangeProfilerEnable", field("CUpti_RangeProfiler_Enable_Params", "pRangeProfilerObject", 24, 8, DUMMY)),
    ("cuptiRangeProfilerStop", field("CUpti_RangeProfiler_Stop_Params", "isAllPassSubmitted", 40, 1, 1)),
    ("cuptiRangeProfilerDecodeData", field("CUpti_RangeProfiler_DecodeData_Params", "numOfRangeDropped", 24, 8, 0)),
    ("cuptiRangeProfilerGetCounterDataSize", field("CUpti_RangeProfiler_GetCounterDataSize_Params", "counterDataSize", 56, 8, IMAGE_BYTES)),
    ("cuptiRangeProfilerGetCounterDataInfo", field("CUpti_RangeProfiler_GetCounterDataInfo_Params", "numTotalRanges", 32, 8, 0)),

    ("cuptiPCSamplingGetNumStallReasons", inner(24, argument(0, 8, 0))),
    ("cuptiPCSamplingGetData", inner(24, field("CUpti_PCSamplingData", "totalSamples", 16, 8, 0))),
    ("cuptiPCSamplingGetData", inner(24, field("CUpti_PCSamplingData", "droppedSamples", 24, 8, 0))),
    ("cuptiPCSamplingGetData", inner(24, field("CUpti_PCSamplingData", "totalNumPcs", 32, 8, 0))),
    ("cuptiPCSamplingGetData", inner(24, field("CUpti_PCSamplingData", "remainingNumPcs", 40, 8, 0))),

    ("cuptiSassMetricsGetNumOfMetrics", field("CUpti_SassMetrics_GetNumOfMetrics_Params", "numOfMetrics", 24, 8, 0)),
    ("cuptiSassMetricsGetDataProperties", field("CUpti_SassMetricsGetDataProperties_Params", "numOfPatchedInstructionRecords", 24, 8, 0)),
    ("cuptiSassMetricsGetDataProperties", field("CUpti_SassMetricsGetDataProperties_Params", "numOfInstances", 32, 8, 0)),
    ("cuptiSassMetricsDisable", field("CUpti_SassMetricsDisable_Params", "numOfDroppedRecords", 24, 8, 0)),

    ("cuptiPmSamplingEnable", field("CUpti_PmSampling_Enable_Params", "pPmSamplingObject", 24, 8, DUMMY)),
    ("cuptiPmSamplingGetCounterAvailability", field("CUpti_PmSampling_GetCounterAvailability_Params", "counterAvailabilityImageSize", 24, 8, 0)),
    ("cuptiPmSamplingGetCounterDataSize", field("CUpti_PmSampling_GetCounterDataSize_Params", "counterDataSize", 48, 8, IMAGE_BYTES)),
    ("cuptiPmSamplingDecodeData", field("CUpti_PmSampling_DecodeData_Params", "decodeStopReason", 40, 4, END_OF_RECORDS)),
    ("cuptiPmSamplingGetCounterDataInfo", field("CUpti_PmSampling_GetCounterDataInfo_Params", "numTotalSamples", 32, 8, 0)),
    ("cuptiPmSamplingGetCounterDataInfo", field("CUpti_PmSampling_GetCounterDataInfo_Params", "numPopulatedSamples", 40, 8, 0)),
    ("cuptiPmSamplingGetCounterDataInfo", field("CUpti_PmSampling_GetCounterDataInfo_Params", "numCompletedSamples", 48, 8, 0)),
];

/// The state that answers depend on.
#[derive(Default)]
pub(super) struct Answers {
    subscribers: u64,
    /// The stacks of external correlation ids, by thread and kind.
    external_ids: std::collections::HashMap<(u32, u32), Vec<u64>>,
    attributes: std::collections::HashMap<u32, Vec<u8>>,
    /// The address of a chip's name in the program, or 0.
    pub chip_name: u64,
}

pub(super) fn is_dummy(handle: u64) -> bool {
    handle >> 32 == DUMMY >> 32
}

/// A pointer that the program got wrong is its own affair, as it would be CUPTI's.
fn store(memory: &Memory, address: u64, value: u64, size: usize) {
    let _ = memory.write(address, &value.to_le_bytes()[..size]);
}

impl Answers {
    /// Fills the out-parameters of a call, and gives its status.
    pub fn give(&mut self, call: &str, thread: u32, arguments: &[u64; 6], memory: &Memory) -> u32 {
        if policy::for_call(call) == &OTHER_CALLS {
            // Success would leave out-parameters that we know nothing of unset.
            return NOT_SUPPORTED;
        }
        for (_, field) in FIELDS.iter().filter(|(name, _)| *name == call) {
            let base = match field.base {
                Base::Argument(index) => arguments[index],
                Base::Inner(offset) => {
                    memory.read_u64(arguments[0].wrapping_add(offset)).unwrap_or(0)
                }
            };
            let value = if field.value == CHIP_NAME { self.chip_name } else { field.value };
            store(memory, base.wrapping_add(field.offset), value, field.size);
        }
        self.remember(call, thread, arguments, memory);
        SUCCESS
    }

    /// Keeps later answers consistent with earlier calls.
    fn remember(
        &mut self,
        call: &str,
        thread: u32,
        &[first, second, third, ..]: &[u64; 6],
        memory: &Memory,
    ) {
        let attribute_size = || memory.read_u64(second).unwrap_or(0).min(8) as usize;
        match call {
            "cuptiSubscribe" | "cuptiSubscribe_v2" => {
                self.subscribers += 1;
                store(memory, first, DUMMY + 8 * self.subscribers, 8);
            }
            "cuptiActivityPushExternalCorrelationId" => {
                self.external_ids.entry((thread, first as u32)).or_default().push(second);
            }
            "cuptiActivityPopExternalCorrelationId" => {
                let id = self.external_ids.get_mut(&(thread, first as u32)).and_then(Vec::pop);
                store(memory, second, id.unwrap_or(0), 8);
            }
            "cuptiActivitySetAttribute" => {
                let mut value = vec![0; attribute_size()];
                memory.read_some(third, &mut value);
                self.attributes.insert(first as u32, value);
            }
            "cuptiActivityGetAttribute" => {
                let mut value = self.attributes.get(&(first as u32)).cloned().unwrap_or_default();
                value.resize(attribute_size(), 0);
                let _ = memory.write(third, &value);
            }
            _ => {}
        }
    }
}
