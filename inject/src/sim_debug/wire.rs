//! What the two copies of the stand-in say to the simulated device about debugging.

/// The program's copy asks the device to connect to a debugger. The message has a fixed size,
/// because it is also sent from a call that a debugger injects, where nothing may allocate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Invitation {
    pub client_pid: u32,
    pub session: u32,
    pub capabilities: u32,
    /// False at the start of a program, which waits for one byte in answer.
    pub attach: bool,
}

impl Invitation {
    pub const BYTES: usize = 16;

    pub(super) fn encode(self) -> [u8; Self::BYTES] {
        let words = [self.client_pid, self.session, self.capabilities, self.attach.into()];
        std::array::from_fn(|at| words[at / 4].to_le_bytes()[at % 4])
    }

    pub fn decode(bytes: [u8; Self::BYTES]) -> Self {
        let [client_pid, session, capabilities, attach] =
            std::array::from_fn(|word| u32::from_le_bytes(bytes.as_chunks().0[word]));
        Self { client_pid, session, capabilities, attach: attach != 0 }
    }
}
