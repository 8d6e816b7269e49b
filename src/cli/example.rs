//! `tailcost example`

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser};

use super::console;
use super::exit::Exit;

struct Example {
    name: &'static str,
    about: &'static str,
    text: &'static str,
}

const EXAMPLES: [Example; 5] = [
    Example { name: "pipeline.c", about: "A small XDP pipeline", text: include_str!("../../examples/pipeline.c") },
    Example { name: "agent.c", about: "A tracing agent", text: include_str!("../../examples/agent.c") },
    Example {
        name: "root.c",
        about: "The first object of a load balancer",
        text: include_str!("../../examples/root.c"),
    },
    Example { name: "balancer.c", about: "Its second object", text: include_str!("../../examples/balancer.c") },
    Example { name: "balancer.toml", about: "Its set-up file", text: include_str!("../../examples/balancer.toml") },
];

#[derive(Args, Debug)]
#[command(
    arg_required_else_help = true,
    after_help = "Example:
  tailcost example pipeline.c > pipeline.c"
)]
pub struct ExampleArgs {
    /// The file to print
    #[arg(value_parser = PossibleValuesParser::new(EXAMPLES.map(|example| PossibleValue::new(example.name).help(example.about))))]
    name: String,
}

impl ExampleArgs {
    pub fn run(&self) -> Result<Exit> {
        let example = EXAMPLES.iter().find(|example| example.name == self.name).expect("clap has checked the name");
        console::print(example.text)?;
        Ok(Exit::Done)
    }
}
