//! The buffers that CUPTI fills, and their way into the trace file.
//!
//! CUPTI holds back a buffer while any of its work is unfinished, and forcing it out would lose
//! the times of all that work. So the finished records of a buffer that stays away are written as
//! a preview, which readers use only if the buffer never comes.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::cupti::Cupti;
use super::output::Output;
use super::{Strings, convert};
use crate::trace_format::{Chunk, Record, Span, Work, now};

pub const BUFFER_SIZE: usize = 1 << 20;
/// Zeroes after a copy, so that a record cut by the buffer's end can still be read.
const SLACK: usize = 1024;
/// A busy program fills a buffer far sooner, and so never pays for previews.
const PREVIEW_AFTER: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Buffers(Mutex<State>);

#[derive(Default)]
struct State {
    lent: Vec<Lent>,
    count: u64,
}

struct Lent {
    id: u64,
    /// Of `u64`, for CUPTI's alignment. Zeroed, so that the unwritten part shows.
    memory: Vec<u64>,
    since: Instant,
    /// The offsets of the records that are in the file already.
    previewed: HashSet<usize>,
}

impl Buffers {
    /// CUPTI is never called with this held, as it may be calling us under a lock of its own.
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn lend(&self) -> *mut u8 {
        let mut memory = vec![0; BUFFER_SIZE / size_of::<u64>()];
        let address = memory.as_mut_ptr().cast();
        let mut state = self.state();
        state.count += 1;
        let id = state.count;
        state.lent.push(Lent { id, memory, since: Instant::now(), previewed: HashSet::new() });
        address
    }

    pub fn deliver(&self, address: *const u8, valid: usize, cupti: &Cupti, output: &Output) {
        let lent = {
            let mut state = self.state();
            let index = state.lent.iter().position(|lent| lent.memory.as_ptr().cast() == address);
            index.map(|index| state.lent.swap_remove(index))
        };
        let Some(lent) = lent else { return };
        let mut chunk = Chunk::default();
        chunk.push(&Record::Delivered { buffer: lent.id });
        for activity in cupti.records(as_bytes(&lent.memory, valid)) {
            // SAFETY: CUPTI found a record there.
            if let Some(record) = unsafe { convert(activity, &mut chunk, cupti) } {
                chunk.push(&record);
            }
            if chunk.is_full() {
                output.write(&mut chunk);
            }
        }
        output.write(&mut chunk);
    }

    pub fn preview_overdue(&self, cupti: &Cupti, output: &Output) {
        let overdue = |lent: &Lent| (lent.since.elapsed() > PREVIEW_AFTER).then_some(lent.id);
        let ids: Vec<u64> = self.state().lent.iter().filter_map(overdue).collect();
        for id in ids {
            self.preview(id, cupti, output);
        }
    }

    fn preview(&self, id: u64, cupti: &Cupti, output: &Output) -> Option<()> {
        let (mut copy, mut previewed) = {
            let mut state = self.state();
            let lent = state.lent.iter_mut().find(|lent| lent.id == id)?;
            (stable_copy(lent.memory.as_ptr())?, std::mem::take(&mut lent.previewed))
        };
        copy.resize(copy.len() + SLACK / size_of::<u64>(), 0);
        let before = previewed.len();
        let mut chunk = Chunk::default();
        chunk.push(&Record::Preview { buffer: id });
        for activity in cupti.records(as_bytes(&copy, BUFFER_SIZE)) {
            let offset = activity as usize - copy.as_ptr() as usize;
            if previewed.contains(&offset) || chunk.is_full() {
                continue;
            }
            // SAFETY: the copy extends past any record that starts in it.
            let record = unsafe { convert(activity, &mut chunk, &Untrusted(cupti)) };
            if let Some(record) = record.filter(is_finished) {
                chunk.push(&record);
                previewed.insert(offset);
            }
        }
        // Under the lock, so that no preview follows its buffer's delivery.
        let mut state = self.state();
        let lent = state.lent.iter_mut().find(|lent| lent.id == id)?;
        if previewed.len() > before {
            output.write(&mut chunk);
        }
        lent.previewed = previewed;
        Some(())
    }
}

fn as_bytes(words: &[u64], length: usize) -> &[u8] {
    // SAFETY: any memory can be seen as bytes, and the length is within it.
    unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), length.min(size_of_val(words))) }
}

/// Copies a buffer that CUPTI may be writing to. The first pass may have caught a record half
/// written, so only the words that a second pass finds the same are kept.
fn stable_copy(buffer: *const u64) -> Option<Vec<u64>> {
    let mut copies = [(); 2].map(|()| vec![0; BUFFER_SIZE / size_of::<u64>()]);
    for copy in &mut copies {
        for (index, word) in copy.iter_mut().enumerate() {
            // SAFETY: the buffer has this many words, and the caller's lock keeps it allocated.
            *word = unsafe { buffer.add(index).read_volatile() };
        }
    }
    let [mut first, second] = copies;
    if let Some(changed) = first.iter().zip(&second).position(|(a, b)| a != b) {
        first[changed..].fill(0);
    }
    (first[0] != 0).then_some(first)
}

/// Whether the record's last field is in place and its time is one that has been.
fn is_finished(record: &Record) -> bool {
    let past = |time: u64| time != 0 && time <= now();
    let over = |span: Span| span.duration().is_some() && past(span.end);
    match *record {
        Record::Call { span, correlation, .. }
        | Record::Kernel { work: Work { span, correlation, .. }, .. }
        | Record::Copy { work: Work { span, correlation, .. }, .. }
        | Record::Set { work: Work { span, correlation, .. }, .. } => {
            over(span) && correlation != 0
        }
        Record::Memory { time, .. }
        | Record::RangeStart { time, .. }
        | Record::RangeEnd { time, .. }
        | Record::Mark { time, .. } => past(time),
        _ => false,
    }
}

/// Reads names through the kernel, since an undelivered record may hold any address.
struct Untrusted<'a>(&'a Cupti);

impl Strings for Untrusted<'_> {
    fn at(&self, address: usize) -> String {
        use std::os::unix::fs::FileExt;
        let mut bytes = vec![0; 16 << 10];
        let memory = std::fs::File::open("/proc/self/mem");
        let _ = memory.and_then(|memory| memory.read_at(&mut bytes, address as u64));
        String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
    }

    fn call_name(&self, domain: u32, id: u32) -> String {
        self.0.call_name(domain, id)
    }
}
