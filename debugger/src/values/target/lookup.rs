//! What a name means at a place in the program.

use std::cell::RefCell;
use std::hash::Hash;
use std::rc::{Rc, Weak};

use cudbg_dwarf::{Scope, Slot, Space, SymbolKind, Type, Variable};
use rustc_hash::FxHashMap;

use super::Coordinates;
use crate::session::{Module, Session};
use crate::values::eval::has_member;
use crate::values::types;
use crate::values::value::Value;

const MAX_REMEMBERED: usize = 4096;

/// A place in the code. No thread need be there.
#[derive(Clone)]
pub struct Site {
    pub module: Rc<Module>,
    pub pc: u64,
    pub scope: Option<Scope>,
}

#[derive(Clone)]
pub enum Binding {
    Local(Rc<Variable>),
    /// A member of `*this`.
    InThis(Rc<Variable>),
    Coordinate,
    Global(Rc<Variable>, Weak<Module>),
    /// A function, or data that has only a symbol.
    Fixed(Value, Weak<Module>),
    ThreadLocal(Type, u64, Weak<Module>),
    /// A device variable that has only a symbol, with its host twin's type.
    OnDevice(Value, Weak<Module>),
    /// A device variable whose module the GPU has not loaded.
    NotLoaded(Type),
}

/// What has been looked up, since a condition asks the same in every lane.
#[derive(Default)]
pub struct Bindings {
    names: Memo<(u64, Option<Scope>, String), Binding>,
    /// By pc, word and PTX register.
    pub(super) slots: Memo<(u64, u32, String), Rc<[Slot]>>,
}

/// Answers about one module each. Another module may later take its addresses.
pub(super) struct Memo<K, V>(RefCell<FxHashMap<K, (Weak<Module>, V)>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo(RefCell::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get(&self, module: &Rc<Module>, key: &K) -> Option<V> {
        let answers = self.0.borrow();
        let (owner, answer) = answers.get(key)?;
        (owner.as_ptr() == Rc::as_ptr(module)).then(|| answer.clone())
    }

    pub fn insert(&self, module: &Rc<Module>, key: K, answer: V) {
        let mut answers = self.0.borrow_mut();
        if answers.len() >= MAX_REMEMBERED {
            answers.clear();
        }
        answers.insert(key, (Rc::downgrade(module), answer));
    }
}

impl Binding {
    fn is_current(&self) -> bool {
        match self {
            Binding::Global(_, owner)
            | Binding::Fixed(_, owner)
            | Binding::OnDevice(_, owner)
            | Binding::ThreadLocal(.., owner) => owner.strong_count() > 0,
            Binding::NotLoaded(_) => false,
            _ => true,
        }
    }
}

pub struct Lookup<'a> {
    pub session: &'a Session,
    pub site: Option<Site>,
}

impl Lookup<'_> {
    pub fn bind(&self, name: &str) -> Option<Binding> {
        let Some(site) = &self.site else { return self.search(name) };
        let key = (site.pc, site.scope, name.to_owned());
        let remembered = &self.session.values.bindings.names;
        if let Some(binding) = remembered.get(&site.module, &key).filter(Binding::is_current) {
            return Some(binding);
        }
        let binding = self.search(name)?;
        // On the host, a global may yet turn out to be the shadow of a device variable.
        if site.module.image.is_device() || matches!(binding, Binding::Local(_)) {
            remembered.insert(&site.module, key, binding.clone());
        }
        Some(binding)
    }

    fn search(&self, name: &str) -> Option<Binding> {
        if let Some(absolute) = name.strip_prefix("::") {
            return self.global(absolute).or_else(|| self.symbol(absolute));
        }
        self.in_function(name)
            .or_else(|| self.candidates(name).iter().find_map(|name| self.global(name)))
            .or_else(|| self.symbol(name))
    }

    fn in_function(&self, name: &str) -> Option<Binding> {
        let Site { module, pc, scope } = self.site.as_ref()?;
        let local = |name| module.image.local((*scope)?, module.offset(*pc), name).map(Rc::new);
        let has_it = |this: &Rc<Variable>| {
            types::pointee(&this.ty).is_some_and(|(class, _)| has_member(class, name))
        };
        let is_coordinate =
            module.image.is_device() && Coordinates::default().value(name).is_some();
        local(name)
            .map(Binding::Local)
            .or_else(|| local("this").filter(has_it).map(Binding::InThis))
            .or(is_coordinate.then_some(Binding::Coordinate))
    }

    /// The name in each namespace and class around the current function, innermost first.
    fn candidates(&self, name: &str) -> Vec<String> {
        let frames = self.site.as_ref().map(|site| (site.module.frames_at(site.pc), site.scope));
        let function = frames.as_ref().and_then(|(frames, scope)| {
            frames.iter().find(|frame| frame.scope == *scope)?.function.as_ref()
        });
        let function = function.map_or("", |function| &function.name);
        let balanced = |prefix: &&str| prefix.matches('<').count() == prefix.matches('>').count();
        let scopes = function.rmatch_indices("::").map(|(at, _)| &function[..at]).filter(balanced);
        scopes.map(|scope| format!("{scope}::{name}")).chain([name.to_owned()]).collect()
    }

    /// The site's own module first, then the rest of the user's code on its side, then the other side.
    pub(super) fn modules(&self) -> Vec<(&Rc<Module>, Option<Scope>)> {
        let own = self.site.as_ref().map(|site| (&site.module, site.scope));
        let (mut near, mut far) = (self.session.host_modules(), self.session.device_modules());
        if own.is_some_and(|(module, _)| module.image.is_device()) {
            std::mem::swap(&mut near, &mut far);
        }
        let is_other = |module: &&Rc<Module>| own.is_none_or(|(own, _)| !Rc::ptr_eq(own, module));
        let others = near.iter().chain(far).filter(is_other);
        own.into_iter().chain(others.map(|module| (module, None))).collect()
    }

    fn global(&self, name: &str) -> Option<Binding> {
        let in_module = |module: &Rc<Module>, near| {
            // A system library's debug info is large and compressed, so its symbols go first.
            let worth_reading = near_or_own(module, near) || module.image.symbol(name).is_some();
            let variable = worth_reading.then(|| module.image.global(name, near)).flatten()?;
            Some((Rc::new(variable), module.clone()))
        };
        let (variable, module) =
            self.modules().into_iter().find_map(|(module, near)| in_module(module, near))?;
        let twin = self.behind_twin(&module, name, &variable.ty);
        Some(twin.unwrap_or(Binding::Global(variable, Rc::downgrade(&module))))
    }

    fn symbol(&self, name: &str) -> Option<Binding> {
        self.modules().into_iter().find_map(|(module, _)| {
            let (image, owner) = (&module.image, Rc::downgrade(module));
            // A class's name would also match its constructors.
            let is_no_type = |_: &_| self.find_type(name, false).is_none();
            let function = || image.function_symbols(name).into_iter().next().filter(is_no_type);
            let symbol = image.symbol(name).or_else(function)?;
            let ty = match symbol.kind {
                _ if symbol.is_code() => {
                    let scope =
                        image.frames_at(symbol.address).last().and_then(|frame| frame.scope);
                    scope.map_or_else(types::function, |scope| image.function_type(scope))
                }
                _ if name == "errno" => types::INT.clone(),
                _ => types::named(name, 0, cudbg_dwarf::Kind::Unknown),
            };
            Some(match symbol.kind {
                SymbolKind::ThreadLocal => Binding::ThreadLocal(ty, symbol.address, owner),
                _ => Binding::Fixed(
                    Value::at(ty, Space::Generic, module.address(symbol.address)),
                    owner,
                ),
            })
        })
    }

    pub fn find_type(&self, name: &str, tagged: bool) -> Option<Type> {
        let names = match name.strip_prefix("::") {
            Some(absolute) => vec![absolute.to_owned()],
            None => self.candidates(name),
        };
        let mut modules = self.modules();
        modules.retain(|(module, near)| near_or_own(module, *near));
        names.iter().find_map(|name| {
            modules.iter().find_map(|(module, near)| module.image.find_type(name, tagged, *near))
        })
    }
}

fn near_or_own(module: &Module, near: Option<Scope>) -> bool {
    near.is_some() || !module.is_system()
}
