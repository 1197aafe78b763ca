//! Shows the interpreter's state in the terms of the machine code, through the cubin's own debug
//! sections: a pc for each PTX instruction, machine registers for PTX ones, and stack frames.

mod instruction;
mod layout;
mod pcs;
mod placement;
mod registers;
mod view;

pub use layout::Layouts;
pub use pcs::{describe_place, error_pc, pc_of};
pub use placement::{Landmarks, Placement, entry_of, frame_size, rows_by_line, shared_offsets};
pub use view::WarpView;
