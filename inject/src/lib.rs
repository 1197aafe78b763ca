//! The C ABIs that cudbg-rs speaks and the libraries that it loads into other processes.
