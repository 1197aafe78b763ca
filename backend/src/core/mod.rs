//! GPU core files, in NVIDIA's format. A file is mapped, and only its tables are read up front.

mod memory;
#[cfg(test)]
mod properties;
mod sections;
mod tables;

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cudbg_inject::debugger_api::core_file::{BacktraceRow, ConstantBankRow, LaneRow, section};
use memmap2::Mmap;

use self::sections::{Row, Sections};
use self::tables::Tables;
use crate::gpu::{
    Context, Device, Error, GpuView, LaneId, Module, Result, Snapshot, Space, WarpId,
};

#[derive(Debug, thiserror::Error)]
#[error("Cannot open {} as a GPU core file: {cause}", path.display())]
pub struct OpenError {
    path: PathBuf,
    cause: String,
}

pub struct CoreFile {
    sections: Sections,
    tables: Tables,
}

impl CoreFile {
    pub fn open(path: &Path) -> std::result::Result<Self, OpenError> {
        let read = || {
            let sections = Sections::index(map(path)?)?;
            let tables = Tables::read(&sections)?;
            Ok(Self { sections, tables })
        };
        read().map_err(|cause| OpenError { path: path.into(), cause })
    }

    /// Whether the file ends before all that it describes. What comes before can be read.
    pub fn is_truncated(&self) -> bool {
        self.sections.truncated
    }

    /// Says why the file has no `what`.
    fn missing(&self, what: &str) -> Error {
        Error::NotInCore(match self.is_truncated() {
            true => format!("The core file is truncated and lacks {what}"),
            false => format!("The core file was written without {what}"),
        })
    }

    fn lane_row(&self, lane: LaneId) -> Result<Row> {
        let place = self.tables.place(lane.warp)?;
        let row = place.lane_rows.get(lane.lane as usize).copied().flatten();
        place
            .lanes
            .zip(row)
            .map(|(table, row)| Row { table, row: row.into() })
            .ok_or(Error::NoSuchLane)
    }

    fn words(&self, owner: Row, kind: u32, what: &str) -> Result<Arc<[u32]>> {
        let bytes = self.sections.child(owner, kind).and_then(|index| self.sections.whole(index));
        let (words, _) = bytes.ok_or_else(|| self.missing(what))?.as_chunks();
        Ok(words.iter().map(|word| u32::from_le_bytes(*word)).collect())
    }
}

fn map(path: &Path) -> std::result::Result<Mmap, String> {
    let describe = |error: std::io::Error| format!("{error}.");
    // Opening a named pipe would otherwise wait for its writer.
    let file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).map_err(describe)?;
    if !file.metadata().map_err(describe)?.is_file() {
        return Err("it is not a regular file.".into());
    }
    // SAFETY: the map is only read, and a core file is not changed once it is written.
    unsafe { Mmap::map(&file) }.map_err(describe)
}

impl GpuView for CoreFile {
    fn devices(&self) -> Result<Arc<[Device]>> {
        Ok(self.tables.devices.clone())
    }

    fn contexts(&self) -> Vec<Context> {
        let contexts = self.tables.contexts.iter();
        contexts.map(|row| Context { device: row.device, handle: row.context }).collect()
    }

    fn modules(&self) -> Vec<Module> {
        let modules = self.tables.modules.iter();
        modules
            .filter_map(|(module, index)| {
                Some(Module { image: self.sections.whole(*index)?.into(), ..module.clone() })
            })
            .collect()
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>> {
        Ok(self.tables.snapshot.clone())
    }

    fn registers(&self, lane: LaneId) -> Result<Arc<[u32]>> {
        self.words(self.lane_row(lane)?, section::REGISTERS, "this thread's registers")
    }

    fn predicates(&self, lane: LaneId) -> Result<Arc<[u32]>> {
        self.words(self.lane_row(lane)?, section::PREDICATES, "this thread's predicates")
    }

    fn uniform_registers(&self, warp: WarpId) -> Result<Arc<[u32]>> {
        self.words(self.tables.place(warp)?.warp, section::UNIFORM_REGISTERS, "uniform registers")
    }

    fn uniform_predicates(&self, warp: WarpId) -> Result<Arc<[u32]>> {
        self.words(self.tables.place(warp)?.warp, section::UNIFORM_PREDICATES, "uniform predicates")
    }

    fn return_addresses(&self, lane: LaneId) -> Result<Arc<[u64]>> {
        let row = self.lane_row(lane)?;
        let depth = self.sections.row::<LaneRow>(row).map_or(0, |lane| lane.call_depth) as usize;
        if depth == 0 {
            return Ok(Arc::default());
        }
        let rows = self.sections.child_rows::<BacktraceRow>(row, section::BACKTRACE);
        let mut frames: Vec<_> = rows.take(depth).map(|(_, frame)| frame).collect();
        if frames.len() < depth {
            return Err(self.missing("this thread's callers"));
        }
        frames.sort_by_key(|frame| frame.level);
        Ok(frames.iter().map(|frame| frame.return_address).collect())
    }

    fn read_memory(
        &self,
        lane: LaneId,
        space: Space,
        address: u64,
        buffer: &mut [u8],
    ) -> Result<()> {
        self.read(lane, space, address, buffer)
    }

    fn constant_bank(&self, device: u32, grid: u64, bank: u32) -> Result<Range<u64>> {
        let (row, _) = self.tables.grids.get(&(device, grid)).ok_or(Error::NoSuchLane)?;
        let mut banks = self.sections.child_rows::<ConstantBankRow>(*row, section::CONSTANT_BANKS);
        let (_, found) = banks
            .find(|(_, row)| row.bank == bank)
            .ok_or_else(|| self.missing("constant memory"))?;
        Ok(found.address..found.address.saturating_add(found.size.into()))
    }

    fn exception_text(&self, lane: LaneId) -> Option<String> {
        self.tables.exception_texts.get(&(lane.warp.device, lane.warp.sm)).cloned()
    }
}
