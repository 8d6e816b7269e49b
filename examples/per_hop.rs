//! Prints what a direct and an indirect hop cost on this kernel, and saves the result if given a path.
//!
//! `cargo build --release --example per_hop && sudo target/release/examples/per_hop`

use tailcost::chain::{self, Hops, Kind, Options};

fn main() -> Result<(), tailcost::Error> {
    let mut options = Options::default();
    options.kinds = vec![Kind::Direct, Kind::Indirect];
    options.hops = vec![Hops::new(32)?];
    let result = chain::run(&options)?;

    for figure in result.headlines() {
        let kind = figure.params.text("kind").unwrap_or_default();
        let interval = figure.low.zip(figure.high).map(|(low, high)| format!(" ({low:.2} to {high:.2})"));
        println!("{kind}: {:.2} {} a hop{}", figure.value, figure.unit, interval.unwrap_or_default());
    }
    for warning in &result.warnings {
        eprintln!("warning: {}", warning.message);
    }
    std::env::args_os().nth(1).map_or(Ok(()), |path| result.write(path))
}
