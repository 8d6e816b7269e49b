//! Capturing the running kernel's code for replay. In an emulated guest, its instructions are counted too.

use anyhow::{Result, ensure};

use super::chain::{self, Options};
use crate::kernel::{environment, host, privilege, replay};
use crate::model::{Clock, Metric};
use crate::replay::capture::{Capture, Request};
use crate::results::ResultFile;
use crate::target;
use crate::target::built_in::{BuiltInChains, COMPLETE_RUNS};
use crate::util::monitor::Monitor;

fn counted(request: &Request, monitor: &dyn Monitor) -> Result<ResultFile> {
    let Request { kinds, lengths, prog_type, frame } = request.clone();
    let options = Options { kinds, hops: lengths, prog_type, ..Options::of(frame, &Options::default().sampling()) };
    let mut result = chain::run(&options, monitor)?;
    result.method = None;
    result.measurements.retain(|figure| figure.is(Metric::PerRun) || figure.is(Metric::PerHop));
    Ok(result)
}

fn proven(request: &Request) -> Result<ResultFile> {
    privilege::prepare(request.prog_type.into())?;
    let mut result = ResultFile::new(environment::describe());
    BuiltInChains::probe(&request.kinds, request.frame, |kind| request.spec(kind))?.record(&mut result, COMPLETE_RUNS);
    Ok(result)
}

pub fn run(request: &Request, monitor: &dyn Monitor) -> Result<Capture> {
    ensure!(replay::AVAILABLE, "only x86-64 code can be replayed, and this kernel is for another architecture");
    let origin = if host::clock() == Clock::Instructions { counted(request, monitor)? } else { proven(request)? };
    target::capture::read(request, origin)
}
