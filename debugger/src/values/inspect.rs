//! Values as a tree of names and texts, for listings and for editors.

use anyhow::Result;
use cudbg_dwarf::{Kind, Space};
use serde::Serialize;

use super::containers::{Container, Shape};
use super::render::{Style, type_name};
use super::value::Unavailable;
use super::{Context, Value, types};

#[derive(Serialize)]
pub struct Variable {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub value: String,
}

enum Children {
    Named(Vec<(String, Value)>),
    Indexed(Container),
}

impl Context<'_> {
    pub fn arguments(&self) -> Vec<(String, Value)> {
        self.target.variables(true)
    }

    pub fn locals(&self) -> Vec<(String, Value)> {
        self.target.variables(false)
    }

    pub fn registers(&self) -> Vec<(String, Value)> {
        let names = self.target.register_names().unwrap_or_default();
        let with_value =
            |name: String| self.target.register(&name).ok()?.map(|value| (name, value));
        names.into_iter().filter_map(with_value).collect()
    }

    pub(super) fn text_in(&self, value: &Value, style: Style) -> String {
        self.render(value, style).unwrap_or_else(|error| match error.downcast::<Unavailable>() {
            Ok(why) => why.placeholder().to_owned(),
            Err(error) => format!("<error reading variable: {error}>"),
        })
    }

    /// As `info locals` shows it; a value that cannot be read says why.
    pub fn text(&self, value: &Value) -> String {
        self.text_in(value, Style::default())
    }

    /// The text of a value if its memory held `bytes`.
    pub fn text_of_bytes(&self, value: &Value, bytes: Vec<u8>) -> String {
        let style = Style { typed: true, ..Style::default() };
        self.text_in(&Value { bits: value.bits, ..Value::of_bytes(value.ty.clone(), bytes) }, style)
    }

    pub(super) fn describe_in(&self, name: String, value: &Value, style: Style) -> Variable {
        Variable { name, type_name: type_name(&value.ty), value: self.text_in(value, style) }
    }

    pub fn describe(&self, name: impl Into<String>, value: &Value) -> Variable {
        self.describe_in(name.into(), value, Style::default())
    }

    /// Where a pointer, an array, a function or a number points; for a class, where it is.
    pub(super) fn pointed_to(&self, value: Value) -> Result<(Space, u64)> {
        let value = self.operand(value)?;
        match (types::pointee(&value.ty), value.address()) {
            (None, Some(place)) if types::scalar(&value.ty).is_none() => Ok(place),
            (pointee, _) => {
                Ok((pointee.map_or(Space::Generic, |(_, space)| space), self.unsigned(&value)?))
            }
        }
    }

    /// The address in a pointer.
    pub fn pointer_target(&self, value: &Value) -> Option<u64> {
        types::pointee(&value.ty).and_then(|_| self.unsigned(value).ok())
    }

    fn children_of(&self, value: &Value) -> Option<Children> {
        let value = self.referent(value.clone()).ok()?;
        if let Some(container) = self.container(&value) {
            return container.ok().map(Children::Indexed);
        }
        if types::elements(&value.ty).is_some() {
            return Some(Children::Indexed(Container { shape: Shape::Array, elements: value }));
        }
        let value = self.owned_pointer(&value).unwrap_or(value);
        if let Some((target, _)) = types::pointee(&value.ty) {
            let has_target = self.unsigned(&value).ok()? != 0
                && !matches!(target.plain().kind(), Kind::Function(_));
            let target = self.dereference(value).ok().filter(|_| has_target)?;
            return Some(Children::Named(vec![("*".to_owned(), target)]));
        }
        let class = types::members(&value.ty)?;
        let child = |member: &cudbg_dwarf::Member| {
            let name = if member.name.is_empty() {
                format!("<{}>", type_name(&member.ty))
            } else {
                member.name.clone()
            };
            Some((name, self.field(&value, member).ok()?))
        };
        Some(Children::Named(class.bases.iter().chain(&class.members).filter_map(child).collect()))
    }

    pub fn child_count(&self, value: &Value) -> usize {
        match self.children_of(value) {
            Some(Children::Named(children)) => children.len(),
            Some(Children::Indexed(container)) => container.length() as usize,
            None => 0,
        }
    }

    /// Members, elements, or what a pointer points to.
    pub fn children(&self, value: &Value, skip: usize, count: usize) -> Vec<(String, Value)> {
        match self.children_of(value) {
            Some(Children::Named(children)) => {
                children.into_iter().skip(skip).take(count).collect()
            }
            Some(Children::Indexed(container)) => (skip as u64..container.length())
                .take(count)
                .filter_map(|index| {
                    Some((format!("[{index}]"), self.element_of(&container, index).ok()?))
                })
                .collect(),
            None => Vec::new(),
        }
    }
}
