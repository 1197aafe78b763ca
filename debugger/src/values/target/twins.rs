//! nvcc gives each device variable a twin in the host program, which never holds its value.

use std::rc::Rc;

use cudbg_dwarf::{Space, Symbol, Type};

use super::lookup::{Binding, Lookup};
use crate::session::Module;
use crate::values::types;
use crate::values::value::Value;

/// Where the twins of `__managed__` variables are. Each is a pointer to the real one.
const MANAGED_TWINS: &str = "__nv_managed_data__";

fn section_of<'m>(module: &'m Module, symbol: &Symbol<'_>) -> Option<&'m str> {
    Some(&module.image.sections().get(symbol.section)?.name)
}

fn device_type(host: &Module, name: &str, twin: &Type) -> Type {
    let section = || section_of(host, &host.image.data_symbol(name)?);
    match types::pointee(twin) {
        Some((target, _)) if section() == Some(MANAGED_TWINS) => target.clone(),
        _ => twin.clone(),
    }
}

impl Lookup<'_> {
    /// The device variable that a global of `host` stands for, if it is a twin.
    pub(super) fn behind_twin(&self, host: &Module, name: &str, twin: &Type) -> Option<Binding> {
        host.image.section(".nv_fatbin")?;
        let mut loaded = self.modules().into_iter().filter(|(module, _)| module.image.is_device());
        let Some((device, symbol)) =
            loaded.find_map(|(module, _)| Some((module, module.image.data_symbol(name)?)))
        else {
            let mut embedded = self.session.embedded_cubins(host).iter();
            let is_twin = embedded.any(|cubin| cubin.image.data_symbol(name).is_some());
            return is_twin.then(|| Binding::NotLoaded(device_type(host, name, twin)));
        };
        let owner = Rc::downgrade(device);
        if let Some(variable) = device.image.global(name, None) {
            return Some(Binding::Global(Rc::new(variable), owner));
        }
        // Optimised device code has only the symbol, so the twin supplies the type.
        let ty = device_type(host, name, twin);
        let space = match section_of(device, &symbol) {
            Some(section) if section.starts_with(".nv.constant") => Space::Constant,
            Some(section) if section.starts_with(".nv.global") => Space::Global,
            _ => return Some(Binding::NotLoaded(ty)),
        };
        Some(Binding::OnDevice(Value::at(ty, space, symbol.address), owner))
    }
}
