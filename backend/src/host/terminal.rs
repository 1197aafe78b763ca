//! Keeps the program's terminal modes apart from ours.

use std::io::stdin;

use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};

/// Does nothing when standard input is no terminal, or while the program leaves the modes alone.
#[derive(Default)]
pub(super) struct Terminal {
    /// Set while the program has the terminal.
    ours: Option<Termios>,
    programs: Option<Termios>,
}

impl Terminal {
    pub fn hand_over(&mut self) {
        self.ours = tcgetattr(stdin()).ok();
        if let Some(modes) = self.programs.take() {
            let _ = tcsetattr(stdin(), SetArg::TCSANOW, &modes);
        }
    }

    pub fn take_back(&mut self) {
        let Some(ours) = self.ours.take() else { return };
        // In the background, the modes are the shell's business.
        let foreground = nix::unistd::tcgetpgrp(stdin()) == Ok(nix::unistd::getpgrp());
        self.programs = tcgetattr(stdin()).ok().filter(|modes| foreground && *modes != ours);
        if self.programs.is_some() {
            let _ = tcsetattr(stdin(), SetArg::TCSANOW, &ours);
        }
    }
}
