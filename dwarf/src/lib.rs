//! Reads ELF files, fatbins, cubins and their debug info.
