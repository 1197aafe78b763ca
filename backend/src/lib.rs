//! What cudbg-rs debugs: a host process, a GPU or a GPU core file.
