//! A Rust program that loads `scale.cu`, compiled to a cubin, through cudarc.
//!
//! ```sh
//! nvcc -G -cubin -arch=sm_90 samples/scale.cu -o scale.cubin
//! cargo build -p cudbg-tests --example rust_host
//! cudbg-rs --args target/debug/examples/rust_host scale.cubin
//! ```

use std::error::Error;

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

const THREADS: u32 = 32;
const FACTOR: i32 = 9;

fn main() -> Result<(), Box<dyn Error>> {
    let cubin = std::env::args_os().nth(1).ok_or("usage: rust_host CUBIN")?;
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let kernel = context.load_module(Ptx::from_file(cubin))?.load_function("scale")?;
    let mut values = stream.alloc_zeros::<i32>(THREADS as usize)?;

    let shape =
        LaunchConfig { grid_dim: (1, 1, 1), block_dim: (THREADS, 1, 1), shared_mem_bytes: 0 };
    let mut launch = stream.launch_builder(&kernel);
    // SAFETY: the arguments match `scale(int *, int)`, and there is one value for each thread.
    unsafe { launch.arg(&mut values).arg(&FACTOR).launch(shape) }?; // @launch

    let sum: i32 = stream.clone_dtoh(&values)?.iter().sum();
    println!("sum = {sum}");
    Ok(())
}
