//! GPU core files: ELF files whose sections form a tree of tables.
//!
//! A section's `sh_link` is its parent table and its `sh_info` a row of that table. Rows grow with
//! the driver, so a reader steps by `sh_entsize`. These are the rows of driver 580.

use super::Xyz;
use super::plain::{Plain, records};

pub const OS_ABI: u8 = 0x33;
pub const ABI_VERSION: u8 = 7;
pub const MACHINE: u16 = 0xbe;

/// Section types.
pub mod section {
    pub const MANAGED_MEMORY: u32 = 0x8000_0001;
    pub const GLOBAL_MEMORY: u32 = 0x8000_0002;
    pub const LOCAL_MEMORY: u32 = 0x8000_0003;
    pub const SHARED_MEMORY: u32 = 0x8000_0004;
    pub const REGISTERS: u32 = 0x8000_0005;
    pub const IMAGE: u32 = 0x8000_0006;
    pub const RELOCATED_IMAGE: u32 = 0x8000_0007;
    pub const BACKTRACE: u32 = 0x8000_0008;
    pub const DEVICES: u32 = 0x8000_0009;
    pub const CONTEXTS: u32 = 0x8000_000a;
    pub const SMS: u32 = 0x8000_000b;
    pub const GRIDS: u32 = 0x8000_000c;
    pub const BLOCKS: u32 = 0x8000_000d;
    pub const WARPS: u32 = 0x8000_000e;
    pub const LANES: u32 = 0x8000_000f;
    pub const MODULES: u32 = 0x8000_0010;
    pub const PREDICATES: u32 = 0x8000_0011;
    pub const PARAM_MEMORY: u32 = 0x8000_0012;
    pub const UNIFORM_REGISTERS: u32 = 0x8000_0013;
    pub const UNIFORM_PREDICATES: u32 = 0x8000_0014;
    pub const CONSTANT_BANKS: u32 = 0x8000_0015;
}

records! {
    /// The three names are offsets into the section called `.strtab`.
    DeviceRow {
        name: u64,
        device_type: u64,
        sm_type: u64,
        device: u32,
        pci_bus: u32,
        pci_slot: u32,
        sms: u32,
        warps_per_sm: u32,
        lanes_per_warp: u32,
        registers: u32,
        predicates: u32,
        sm_major: u32,
        sm_minor: u32,
        instruction_size: u32,
        status: u32,
        uniform_registers: u32,
        uniform_predicates: u32,
        convergence_barriers: u32,
        padding: u32,
    }

    ContextRow {
        context: u64,
        shared_window: u64,
        local_window: u64,
        global_window: u64,
        device: u32,
        host_thread: u32,
    }

    ModuleRow {
        module: u64,
    }

    GridRow {
        grid: u64,
        context: u64,
        function: u64,
        entry: u64,
        module: u64,
        parent_grid: u64,
        params_offset: u64,
        kernel_type: u32,
        origin: u32,
        status: u32,
        registers: u32,
        grid_dim: Xyz,
        block_dim: Xyz,
        blocking: u32,
        host_thread: u32,
        cluster_dim: Xyz,
        padding0: u32,
        preferred_cluster_dim: Xyz,
        padding1: u32,
    }

    ConstantBankRow {
        address: u64,
        size: u32,
        bank: u32,
    }

    SmRow {
        sm: u32,
        padding: u32,
        exception: u32,
        error_pc_valid: u32,
        error_pc: u64,
        cluster_target_valid: u32,
        cluster_target: Xyz,
        /// An offset into `.strtab`.
        exception_text: u64,
    }

    BlockRow {
        grid: u64,
        block: Xyz,
        padding0: u32,
        cluster: Xyz,
        padding1: u32,
        cluster_dim: Xyz,
        padding2: u32,
    }

    WarpRow {
        error_pc: u64,
        warp: u32,
        valid_lanes: u32,
        active_lanes: u32,
        broken: u32,
        error_pc_valid: u32,
        padding0: u32,
        registers: u32,
        padding1: u32,
        shared_bytes: u32,
        padding2: u32,
        syscall_lanes: u32,
        cbu_active_lanes: u32,
        cbu_exited_lanes: u32,
        cbu_collective_lanes: u32,
    }

    LaneRow {
        pc: u64,
        function_offset: u64,
        lane: u32,
        thread: Xyz,
        exception: u32,
        call_depth: u32,
        syscall_depth: u32,
        condition_codes: u32,
        cbu_state: u32,
        padding: u32,
    }

    BacktraceRow {
        function_offset: u64,
        return_address: u64,
        level: u32,
        padding: u32,
    }
}
