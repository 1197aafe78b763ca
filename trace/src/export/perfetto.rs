//! Perfetto's protobuf, as far as track events need it.

use std::io::{self, Write};

use prost::Message;

use super::{Argument, Event, Flow, Format, Lane};

const SLICE_BEGIN: i32 = 1;
const SLICE_END: i32 = 2;
const INSTANT: i32 = 3;

#[derive(Message)]
struct TracePacket {
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "11")]
    track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = "60")]
    track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(message, repeated, tag = "4")]
    debug_annotations: Vec<DebugAnnotation>,
    #[prost(int32, tag = "9")]
    kind: i32,
    #[prost(uint64, tag = "11")]
    track_uuid: u64,
    #[prost(string, tag = "22")]
    category: String,
    #[prost(string, tag = "23")]
    name: String,
    #[prost(fixed64, optional, tag = "47")]
    flow_id: Option<u64>,
    #[prost(fixed64, optional, tag = "48")]
    terminating_flow_id: Option<u64>,
}

#[derive(Message)]
struct DebugAnnotation {
    #[prost(uint64, optional, tag = "3")]
    uint_value: Option<u64>,
    #[prost(string, optional, tag = "6")]
    string_value: Option<String>,
    #[prost(string, tag = "10")]
    name: String,
}

#[derive(Message)]
struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    uuid: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, optional, tag = "3")]
    process: Option<ProcessDescriptor>,
    #[prost(uint64, tag = "5")]
    parent_uuid: u64,
}

#[derive(Message)]
struct ProcessDescriptor {
    #[prost(uint32, tag = "1")]
    pid: u32,
    #[prost(string, tag = "6")]
    process_name: String,
}

pub struct Writer<'a> {
    out: &'a mut dyn Write,
    encoded: Vec<u8>,
}

/// Lanes use the numbers below.
fn process_uuid(pid: u32) -> u64 {
    1 << 32 | u64::from(pid)
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, encoded: Vec::new() }
    }

    /// A trace is its field 1 repeated, so packets can be written one at a time.
    fn packet(&mut self, packet: TracePacket) -> io::Result<()> {
        self.encoded.clear();
        let packet = TracePacket { trusted_packet_sequence_id: 1, ..packet };
        prost::encoding::message::encode(1, &packet, &mut self.encoded);
        self.out.write_all(&self.encoded)
    }

    fn track(&mut self, track: TrackDescriptor) -> io::Result<()> {
        self.packet(TracePacket { track_descriptor: Some(track), ..TracePacket::default() })
    }

    fn event(&mut self, lane: Lane, time: u64, event: TrackEvent) -> io::Result<()> {
        let track_event = Some(TrackEvent { track_uuid: lane.id.into(), ..event });
        self.packet(TracePacket { timestamp: Some(time), track_event, ..TracePacket::default() })
    }
}

impl Format for Writer<'_> {
    fn process(&mut self, pid: u32, name: &str) -> io::Result<()> {
        let process = Some(ProcessDescriptor { pid, process_name: name.into() });
        self.track(TrackDescriptor {
            uuid: process_uuid(pid),
            process,
            ..TrackDescriptor::default()
        })
    }

    fn lane(&mut self, lane: Lane, name: &str) -> io::Result<()> {
        let (uuid, parent_uuid) = (lane.id.into(), process_uuid(lane.process));
        self.track(TrackDescriptor { uuid, name: name.into(), process: None, parent_uuid })
    }

    fn begin(&mut self, event: &Event) -> io::Result<()> {
        let annotate = |(name, value): &(&str, Argument)| {
            let (uint_value, string_value) = match value {
                Argument::Number(number) => (Some(*number), None),
                Argument::Text(text) => (None, Some(text.clone())),
            };
            DebugAnnotation { uint_value, string_value, name: (*name).into() }
        };
        let (flow_id, terminating_flow_id) = match event.flow {
            Some(Flow::From(id)) => (Some(id), None),
            Some(Flow::To(id)) => (None, Some(id)),
            None => (None, None),
        };
        let track_event = TrackEvent {
            debug_annotations: event.arguments.iter().map(annotate).collect(),
            kind: if event.end > event.start { SLICE_BEGIN } else { INSTANT },
            category: event.category.into(),
            name: event.name.into(),
            flow_id,
            terminating_flow_id,
            ..TrackEvent::default()
        };
        self.event(event.lane, event.start, track_event)
    }

    fn end(&mut self, lane: Lane, time: u64) -> io::Result<()> {
        self.event(lane, time, TrackEvent { kind: SLICE_END, ..TrackEvent::default() })
    }

    fn finish(&mut self) -> io::Result<()> {
        Ok(())
    }
}
