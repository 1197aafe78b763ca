//! Chrome's trace event JSON.

use std::fmt;
use std::io::{self, Write};

use serde::Serializer;

use super::{Event, Flow, Format, Lane};

pub struct Writer<'a> {
    out: &'a mut dyn Write,
    started: bool,
}

/// Nanoseconds as microseconds, with no rounding.
struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

const OPENING: &str = "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[";

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, started: false }
    }

    /// Writes an event up to its closing brace.
    fn open(&mut self, phase: &str, lane: Lane, name: &str) -> io::Result<()> {
        let before = if std::mem::replace(&mut self.started, true) { "," } else { OPENING };
        let Lane { process, id } = lane;
        write!(
            self.out,
            "{before}\n{{\"ph\":\"{phase}\",\"pid\":{process},\"tid\":{id},\"name\":"
        )?;
        Ok(serde_json::to_writer(&mut self.out, name)?)
    }

    fn metadata(&mut self, lane: Lane, what: &str, name: &str) -> io::Result<()> {
        self.open("M", lane, what)?;
        write!(self.out, ",\"args\":{}}}", serde_json::json!({ "name": name }))
    }
}

impl Format for Writer<'_> {
    fn process(&mut self, pid: u32, name: &str) -> io::Result<()> {
        self.metadata(Lane { process: pid, id: 0 }, "process_name", name)
    }

    fn lane(&mut self, lane: Lane, name: &str) -> io::Result<()> {
        self.metadata(lane, "thread_name", name)
    }

    fn begin(&mut self, event: &Event) -> io::Result<()> {
        let (category, start, length) =
            (event.category, Micros(event.start), Micros(event.end - event.start));
        self.open("X", event.lane, event.name)?;
        write!(self.out, ",\"cat\":\"{category}\",\"ts\":{start},\"dur\":{length},\"args\":")?;
        let arguments = event.arguments.iter().map(|(key, value)| (key, value));
        serde_json::Serializer::new(&mut self.out).collect_map(arguments)?;
        self.out.write_all(b"}")?;
        let (phase, id) = match event.flow {
            Some(Flow::From(id)) => ("s", id),
            Some(Flow::To(id)) => ("f", id),
            None => return Ok(()),
        };
        self.open(phase, event.lane, "launch")?;
        write!(self.out, ",\"cat\":\"flow\",\"ts\":{start},\"id\":{id},\"bp\":\"e\"}}")
    }

    fn end(&mut self, _: Lane, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        writeln!(self.out, "{}\n]}}", if self.started { "" } else { OPENING })
    }
}
