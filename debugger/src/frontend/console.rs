//! Prints reports as text or as JSON lines, to the terminal or to a log.

use std::fs::File;
use std::io::{self, IsTerminal, Write};

use super::report::{AnyReport, Sink};

pub struct Console {
    json: bool,
    log: Option<File>,
    colour: bool,
}

impl Console {
    pub fn new(json: bool, log: Option<File>) -> Self {
        let wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        let colour = wanted && log.is_none() && io::stdout().is_terminal();
        Self { json, log, colour }
    }
}

impl Sink for Console {
    fn show(&mut self, report: &dyn AnyReport, command: Option<&str>) {
        let to_stderr = !self.json && report.belongs_on_stderr();
        let text = match self.json {
            true => json_line(report, command),
            false => report.text(self.colour && (!to_stderr || io::stderr().is_terminal())),
        };
        let out: &mut dyn Write = match &mut self.log {
            Some(log) => log,
            None if to_stderr => &mut io::stderr(),
            None => &mut io::stdout(),
        };
        // A reader that went away must not keep the session from ending in good order.
        let _ = out.write_all(text.as_bytes()).and_then(|()| out.flush());
    }
}

fn json_line(report: &dyn AnyReport, command: Option<&str>) -> String {
    let mut object = serde_json::json!({ "kind": report.kind(), "data": report.json() });
    if let Some(command) = command {
        object["command"] = command.into();
    }
    format!("{object}\n")
}
