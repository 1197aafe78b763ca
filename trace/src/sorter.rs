//! Sorts more items than fit in memory. CUPTI delivers records in no particular order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::FileExt;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

const MEMORY: usize = 16 << 20;

pub struct Sorter<T> {
    items: Vec<T>,
    run_length: usize,
    file: Option<File>,
    /// Where each sorted run starts in the file.
    runs: Vec<u64>,
    written: u64,
}

impl<T> Default for Sorter<T> {
    fn default() -> Self {
        let run_length = MEMORY / size_of::<T>();
        Self { items: Vec::new(), run_length, file: None, runs: Vec::new(), written: 0 }
    }
}

fn failed(cause: io::Error) -> Error {
    Error::Sort { cause }
}

impl<T: Ord + Serialize + DeserializeOwned> Sorter<T> {
    pub fn push(&mut self, item: T) -> Result<()> {
        self.items.push(item);
        if self.items.len() == self.run_length { self.spill().map_err(failed) } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        self.items.sort_unstable();
        let mut bytes = Vec::new();
        for item in self.items.drain(..) {
            bytes = postcard::to_extend(&item, bytes).map_err(io::Error::other)?;
        }
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        self.file.insert(file).write_all(&bytes)?;
        self.runs.push(self.written);
        self.written += bytes.len() as u64;
        Ok(())
    }

    pub fn for_each(mut self, mut visit: impl FnMut(T) -> Result<()>) -> Result<()> {
        if self.file.is_some() {
            self.spill().map_err(failed)?;
        }
        let Some(file) = &self.file else {
            self.items.sort_unstable();
            return self.items.into_iter().try_for_each(visit);
        };
        let ends = self.runs.iter().skip(1).chain([&self.written]);
        let open = |(&at, &end): (&u64, &u64)| BufReader::new(ReadFrom { file, at }.take(end - at));
        let mut runs: Vec<_> = self.runs.iter().zip(ends).map(open).collect();
        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(next_item(run)?.map(|item| Reverse((item, index))));
        }
        while let Some(Reverse((item, index))) = heads.pop() {
            visit(item)?;
            heads.extend(next_item(&mut runs[index])?.map(|item| Reverse((item, index))));
        }
        Ok(())
    }
}

fn next_item<T: DeserializeOwned>(run: &mut impl io::BufRead) -> Result<Option<T>> {
    if run.fill_buf().map_err(failed)?.is_empty() {
        return Ok(None);
    }
    let (item, _) = postcard::from_io((run, &mut [])).map_err(io::Error::other).map_err(failed)?;
    Ok(Some(item))
}

/// Lets all runs share one descriptor.
struct ReadFrom<'a> {
    file: &'a File,
    at: u64,
}

impl Read for ReadFrom<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.at).inspect(|&count| self.at += count as u64)
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;

    use super::Sorter;

    proptest! {
        #[test]
        fn runs_on_disk_give_the_same_order_as_a_sort(mut items: Vec<u64>, run_length in 1..40_usize) {
            let mut sorter = Sorter { run_length, ..Sorter::default() };
            items.iter().try_for_each(|&item| sorter.push(item)).unwrap();
            let mut sorted = Vec::new();
            sorter.for_each(|item| {
                sorted.push(item);
                Ok(())
            }).unwrap();
            items.sort();
            prop_assert_eq!(sorted, items);
        }
    }
}
