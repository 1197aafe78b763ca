//! The ptrace backend against real programs, whose own arithmetic gives the expected values.

#[cfg(test)]
mod breakpoints;
#[cfg(test)]
mod control;
#[cfg(test)]
mod family;
#[cfg(test)]
mod subject;
