//! nvcc gives each device variable a twin in the host program, which never holds its value.

use std::rc::Rc;

use cudbg_dwarf::{Space, Type};

use super::lookup::{Binding, Lookup};
use crate::session::Module;
use crate::values::types;
use crate::values::value::Value;

/// Where the twins of `__managed__` variables are. Each is a pointer to the real one.
const MANAGED_TWINS: &str = "__nv_managed_data__";

fn section_of<'m>(module: &'m Module, name: &str) -> Option<&'m str> {
    let symbol = module.image.data_symbol(name)?;
    Some(&module.image.sections().get(symbol.section)?.name)
}

impl Lookup<'_> {
    /// The device variable that a global of `host` stands for, if it is a twin.
    pub(super) fn behind_twin(&self, host: &Module, name: &str, twin: &Type) -> Option<Binding> {
        host.image.section(".nv_fatbin")?;
        let ty = match (section_of(host, name), types::pointee(twin)) {
            (Some(MANAGED_TWINS), Some((target, _))) => target.clone(),
            _ => twin.clone(),
        };
        let mut loaded = self.modules().into_iter().filter(|(module, _)| module.image.is_device());
        let Some((device, symbol)) =
            loaded.find_map(|(module, _)| Some((module, module.image.data_symbol(name)?)))
        else {
            let mut embedded = self.session.embedded_cubins(host).iter();
            let is_twin = embedded.any(|cubin| cubin.image.data_symbol(name).is_some());
            return is_twin.then_some(Binding::NotLoaded(ty));
        };
        let owner = Rc::downgrade(device);
        if let Some(variable) = device.image.global(name, None) {
            return Some(Binding::Global(Rc::new(variable), owner));
        }
        // Optimised device code has only the symbol, so the twin supplies the type.
        let space = match section_of(device, name) {
            Some(section) if section.starts_with(".nv.constant") => Space::Constant,
            Some(section) if section.starts_with(".nv.global") => Space::Global,
            _ => return Some(Binding::NotLoaded(ty)),
        };
        Some(Binding::OnDevice(Value::at(ty, space, symbol.address), owner))
    }
}
