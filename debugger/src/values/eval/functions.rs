//! The functions that the debugger computes itself. It never runs code in the program.

use anyhow::{Result, bail};

use super::Context;
use crate::values::syntax::{Binary, Node, Unary};
use crate::values::types;
use crate::values::value::Value;

impl Context<'_> {
    pub(super) fn call(&self, callee: &Node, arguments: &[Node]) -> Result<Value> {
        let values = arguments.iter().map(|node| self.node(node)).collect::<Result<Vec<_>>>()?;
        let (name, result) = match callee {
            Node::Name(name) | Node::Dollar(name) => (name, self.built_in(name, &values)?),
            Node::Member(object, name) => (name, self.method(self.node(object)?, name, &values)?),
            _ => bail!("Functions in the program cannot be called."),
        };
        match result {
            Some(value) => Ok(value),
            None => bail!(
                "Cannot call {name} with these arguments: the debugger never runs the program's \
                 functions. `help print` lists the ones that it computes itself."
            ),
        }
    }

    fn built_in(&self, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
        let float = |value: &Value| {
            Ok::<_, anyhow::Error>(self.number(&self.operand(value.clone())?)?.float())
        };
        let text = |value: &Value| self.string(value.clone());
        Ok(Some(match (name.strip_prefix("std::").unwrap_or(name), arguments) {
            ("isnan", [x]) => self.truth(float(x)?.is_nan()),
            ("isinf", [x]) => self.truth(float(x)?.is_infinite()),
            ("isfinite", [x]) => self.truth(float(x)?.is_finite()),
            ("abs" | "fabs" | "fabsf", [x]) => self.signed(
                if float(x)?.is_sign_negative() { Unary::Negate } else { Unary::Plus },
                x.clone(),
            )?,
            (which @ ("min" | "max"), [a, b]) => {
                let less = self.is_true(&self.arithmetic(Binary::Less, a.clone(), b.clone())?)?;
                self.fetch(if less == (which == "min") { a } else { b })?
            }
            ("strlen" | "_strlen", [s]) => {
                Value::of_integer(&types::UNSIGNED_LONG, text(s)?.len() as u64)
            }
            ("strcmp", [a, b]) => Value::of_integer(&types::INT, text(a)?.cmp(&text(b)?) as i8),
            ("_streq", [a, b]) => Value::of_integer(&types::INT, text(a)? == text(b)?),
            ("_isvoid", [x]) => {
                Value::of_integer(&types::INT, matches!(x.kind(), cudbg_dwarf::Kind::Void))
            }
            _ => return Ok(None),
        }))
    }

    /// The plainest methods of the standard containers and smart pointers.
    fn method(&self, object: Value, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
        let mut object = self.referent(object)?;
        if name == "get" {
            return Ok(self.owned_pointer(&object));
        }
        if let Ok(pointer) = self.operand(object.clone())
            && types::pointee(&pointer.ty).is_some()
        {
            object = self.dereference(pointer)?;
        }
        let Some(container) = self.container(&object) else { return Ok(None) };
        let container = container?;
        let at = |index: i128| self.index(object.clone(), Value::of_integer(&types::LONG, index));
        Ok(Some(match (name, arguments) {
            ("size" | "length", []) => Value::of_integer(&types::UNSIGNED_LONG, container.length()),
            ("empty", []) => self.truth(container.length() == 0),
            ("data" | "c_str", []) => self.operand(container.elements)?,
            ("front", []) => at(0)?,
            ("back", []) => at(i128::from(container.length()) - 1)?,
            ("at", [index]) => self.index(object.clone(), index.clone())?,
            _ => return Ok(None),
        }))
    }
}
