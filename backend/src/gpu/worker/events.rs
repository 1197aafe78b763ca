//! Draining the driver's two event queues.

use std::collections::HashMap;
use std::ops::Range;

use cudbg_inject::debugger_api::{
    self as api, ContextEvent, Event, FunctionsEvent, ImageEvent, event_kind, queue, status,
};
use object::{Object, ObjectSection};

use super::driver::{Driver, call};
use super::journal;
use crate::gpu::wire::Message;
use crate::gpu::{ApiError, Context, Error, Module, Result};

/// A message and its attachment.
type Outgoing = (Message, Vec<u8>);

#[derive(Default)]
pub struct Events {
    /// By device and module handle.
    modules: HashMap<(u32, u64), Loaded>,
    hold_loads: bool,
    /// Loads that the debugger has yet to acknowledge. The driver releases all that we have
    /// fetched at once, so we tell it only when none is left.
    held: u32,
    fetched_sync: bool,
}

struct Loaded {
    event: ImageEvent,
    sections: Vec<Range<u64>>,
}

impl Events {
    pub fn hold_loads(&mut self, driver: &Driver, hold: bool) -> Result<()> {
        self.hold_loads = hold;
        if !hold {
            self.held = 0;
        }
        self.acknowledge(driver)
    }

    pub fn release_one(&mut self, driver: &Driver) -> Result<()> {
        self.held = self.held.saturating_sub(1);
        self.acknowledge(driver)
    }

    fn acknowledge(&mut self, driver: &Driver) -> Result<()> {
        if self.held == 0 && std::mem::take(&mut self.fetched_sync) {
            call!(driver, "let the program go on", acknowledge())?;
        }
        Ok(())
    }

    pub fn drain(&mut self, driver: &mut Driver, out: &mut Vec<Outgoing>) -> Result<()> {
        for queue in [queue::ASYNC, queue::SYNC] {
            while let Some(event) = next_event(driver, queue)? {
                journal::note(format_args!("event of kind {} in queue {queue}", { event.kind }));
                self.fetched_sync |= queue == queue::SYNC;
                out.extend(self.translate(driver, event)?);
            }
        }
        self.acknowledge(driver)
    }

    fn translate(&mut self, driver: &mut Driver, event: Event) -> Result<Option<Outgoing>> {
        let context = || {
            let ContextEvent { device, context, .. } = event.payload();
            Context { device, handle: context }
        };
        let message = match event.kind {
            event_kind::IMAGE_LOADED => return self.load(driver, event.payload(), true).map(Some),
            event_kind::FUNCTIONS_LOADED => {
                let FunctionsEvent { device, module, .. } = event.payload();
                let image = self.modules.get(&(device, module)).map(|loaded| loaded.event);
                return image.map(|image| self.load(driver, image, false)).transpose();
            }
            event_kind::IMAGE_UNLOADED => {
                let ImageEvent { device, module, .. } = event.payload();
                self.forget(driver, |image| (image.device, image.module) == (device, module));
                Message::Unloaded { device, handle: module }
            }
            event_kind::CONTEXT_CREATED => Message::ContextCreated(context()),
            event_kind::CONTEXT_DESTROYED => {
                let Context { device, handle } = context();
                self.forget(driver, |image| (image.device, image.context) == (device, handle));
                Message::ContextDestroyed(context())
            }
            event_kind::DEVICES_SUSPENDED => Message::Suspended,
            event_kind::ATTACH_COMPLETE => Message::AttachComplete,
            event_kind::DETACH_COMPLETE => Message::DetachComplete,
            event_kind::INTERNAL_ERROR => {
                let (action, detail) = ("go on debugging the GPU".into(), String::new());
                return Err(Error::Api(ApiError { action, status: event.payload(), detail }));
            }
            _ => return Ok(None),
        };
        Ok(Some((message, Vec::new())))
    }

    fn load(&mut self, driver: &Driver, event: ImageEvent, first: bool) -> Result<Outgoing> {
        let ImageEvent { device, context, module, size, handle, properties } = event;
        let mut image = vec![0; size as usize];
        call!(
            driver,
            "read a GPU module",
            image(device, handle, api::IMAGE_RELOCATED, image.as_mut_ptr(), size)
        )?;
        self.modules.insert((device, module), Loaded { event, sections: loaded_sections(&image) });
        self.held += u32::from(self.hold_loads);
        let system = properties & api::IMAGE_IS_SYSTEM != 0;
        let module = Module { device, context, handle: module, system, image: Default::default() };
        Ok((Message::Loaded { module, first, held: self.hold_loads }, image))
    }

    /// Breakpoints go with their code, and the next module may land at the same addresses.
    fn forget(&mut self, driver: &mut Driver, gone: impl Fn(ImageEvent) -> bool) {
        for ((device, _), loaded) in self.modules.extract_if(|_, loaded| gone(loaded.event)) {
            driver.breakpoints.retain(|(owner, pc), _| {
                *owner != device || !loaded.sections.iter().any(|section| section.contains(pc))
            });
        }
    }
}

fn next_event(driver: &Driver, queue: u32) -> Result<Option<Event>> {
    let mut event = Event::default();
    match call!(driver, "read GPU events", next_event(queue, &mut event)) {
        Err(error) if error.is_status(status::NO_EVENT_AVAILABLE) => Ok(None),
        result => result.map(|()| (event.kind != event_kind::INVALID).then_some(event)),
    }
}

fn loaded_sections(image: &[u8]) -> Vec<Range<u64>> {
    let Ok(file) = object::File::parse(image) else { return Vec::new() };
    let loaded = file.sections().filter(|section| section.address() != 0);
    loaded.map(|s| s.address()..s.address().saturating_add(s.size())).collect()
}
