//! A damaged core file is refused, or answers every question without a panic.

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;

const WHOLE: &[u8] = include_bytes!("../../../tests/fixtures/cores/simulated-0.1.core");
/// The headers and tables come first, and damage to them matters most.
const TABLES: usize = 4096;

fn open(bytes: &[u8]) -> Option<CoreFile> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    CoreFile::open(file.path()).ok()
}

/// Every answer about every lane, with `None` for an error.
fn answers(core: &CoreFile) -> Vec<Option<Vec<u64>>> {
    let widen =
        |words: Result<Arc<[u32]>>| Some(words.ok()?.iter().map(|&word| word.into()).collect());
    let mut answers = vec![core.modules().first().map(|module| vec![module.image.len() as u64])];
    for warp in &core.snapshot().unwrap().warps {
        for lane in warp.valid_lanes() {
            answers.push(Some(vec![warp.pc(lane.lane), warp.thread_index(lane.lane).x.into()]));
            answers.extend([widen(core.registers(lane)), widen(core.predicates(lane))]);
            answers.push(core.return_addresses(lane).ok().map(|callers| callers.to_vec()));
            let stack = core.registers(lane).ok().and_then(|registers| registers.get(1).copied());
            for (space, address) in [
                (Space::Local, stack.map_or(u64::MAX, u64::from)),
                (Space::Shared, 0x400),
                (Space::Param, 0x210),
                (Space::Constant, 0),
                (Space::Code, warp.pc(lane.lane)),
                (Space::Generic, u64::MAX - 1),
                (Space::Global, core.sections.global.last().map_or(0, |(address, _)| *address)),
            ] {
                let mut bytes = [0; 4];
                let read = core.read_memory(lane, space, address, &mut bytes);
                answers.push(read.ok().map(|()| bytes.map(u64::from).into()));
            }
        }
    }
    answers
}

proptest! {
    #[test]
    fn a_cut_file_says_so_and_changes_no_answer(end: Index) {
        if let Some(core) = open(&WHOLE[..end.index(WHOLE.len() - 8)]) {
            prop_assert!(core.is_truncated());
            for (cut, whole) in answers(&core).into_iter().zip(answers(&open(WHOLE).unwrap())) {
                prop_assert!(cut.is_none() || cut == whole, "{cut:?} is not {whole:?}");
            }
        }
    }

    #[test]
    fn a_damaged_file_keeps_its_warps_in_order(
        damage in prop::collection::vec((any::<Index>(), any::<bool>(), prop_oneof![Just(0xff), any::<u8>()], 1..9usize), 1..12),
    ) {
        let mut bytes = WHOLE.to_vec();
        for (place, in_tables, byte, length) in damage {
            let start = place.index(if in_tables { TABLES } else { WHOLE.len() - length });
            bytes[start..start + length].fill(byte);
        }
        if let Some(core) = open(&bytes) {
            answers(&core);
            prop_assert!(core.snapshot().unwrap().warps.is_sorted_by(|a, b| a.id < b.id));
        }
    }
}
