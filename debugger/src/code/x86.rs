//! Host instructions, laid out as gdb does.

use anyhow::Result;
use cudbg_backend::gpu::Space;
use cudbg_backend::host::{self, MAX_INSTRUCTION_LEN};

use super::{Decoded, symbol_at};
use crate::session::Session;

pub(super) fn instruction(session: &Session, address: u64) -> Result<Decoded> {
    let mut bytes = vec![0; MAX_INSTRUCTION_LEN];
    // The last instruction of a mapping is followed by nothing readable.
    while let Err(error) = session.read_memory(None, Space::Code, address, &mut bytes) {
        bytes.pop();
        if bytes.is_empty() {
            return Err(error);
        }
    }
    let decoded = host::decode(&bytes, address, session.code.syntax);
    bytes.truncate(decoded.as_ref().map_or(1, |decoded| decoded.len));
    let text = decoded.map_or_else(|| "(bad)".into(), |decoded| text(session, &decoded));
    Ok(Decoded { address, bytes, text })
}

fn text(session: &Session, instruction: &host::Instruction) -> String {
    let label = |address| match session
        .host_module_at(address)
        .and_then(|module| symbol_at(module, address))
    {
        Some((name, 0)) => format!(" <{name}>"),
        Some((name, offset)) => format!(" <{name}+{offset}>"),
        None => String::new(),
    };
    let note = match (instruction.target, instruction.rip_operand) {
        (Some(target), _) => label(target),
        (_, Some(operand)) => format!("        # {operand:#x}{}", label(operand)),
        _ => String::new(),
    };
    let operands = instruction.operands.replace(", ", ",");
    format!("{:<6} {operands}{note}", instruction.mnemonic).trim_end().to_owned()
}
