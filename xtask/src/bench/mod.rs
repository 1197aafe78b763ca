use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {}

pub fn main(_: Args) -> Result<()> {
    crate::setup::install_all()?;
    crate::shell::build_binary(crate::shell::Profile::Release).map(drop)
}
