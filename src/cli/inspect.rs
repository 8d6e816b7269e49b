//! `tailcost inspect`

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use clap::{ArgGroup, Args, ValueEnum};

use super::console;
use super::exit::Exit;
use super::live::LiveArgs;
use super::setup_file::SetupFileArgs;
use crate::bpf::prog_type::BpfProgType;
use crate::inspect::analysis::Analysis;
use crate::inspect::compatibility::Prototypes;
use crate::inspect::costs::Costs;
use crate::inspect::denial::Denial;
use crate::inspect::description::Description;
use crate::inspect::finding::Group;
use crate::inspect::inspection::Inspection;
use crate::inspect::known::KnownFindings;
use crate::kernel::btf;
use crate::model::{Arch, Kind, Series};
use crate::output::inspect::{self, Locator};
use crate::output::next_step;
use crate::output::prose::{join_blocks, paragraphs};
use crate::results::ResultFile;
use crate::results::file::to_json;
use crate::target::form_proof::HIDDEN_IMAGE;
use crate::target::live::{self, Selector};
use crate::target::settings::apply;
use crate::target::settings::request::{Request, SlotSetting};
use crate::util::checkout::Checkout;
use crate::util::files;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    /// The findings, and then the chain
    Text,
    /// The graph for Graphviz; direct hops are solid
    Dot,
    /// The findings, for a code-scanning service
    Sarif,
    /// The findings, as annotations of GitHub Actions
    Github,
}

#[derive(Args, Debug)]
#[command(group = ArgGroup::new("target").conflicts_with_all(["objects", "setup"]), after_help = "Examples:
  tailcost inspect pipeline.o
  tailcost inspect pipeline.o --entry ingress --deny error,indirect-site:udp
  tailcost inspect pipeline.o --target-kernel 5.10 --format github
  sudo tailcost inspect --name cil_from_container --costs chain.json")]
pub struct InspectArgs {
    /// Compiled BPF objects, which make one chain; nothing is loaded
    #[arg(value_name = "FILE", required_unless_present_any = ["setup", "target"])]
    objects: Vec<PathBuf>,
    #[command(flatten)]
    setup: SetupFileArgs,
    /// Say what the loader puts in a slot
    #[arg(long, value_name = "MAP:INDEX=PROGRAM", conflicts_with_all = ["id", "pinned", "name"])]
    slot: Vec<SlotSetting>,
    /// Show only the chain that this program starts, and deny only its findings
    #[arg(long, value_name = "PROGRAM")]
    entry: Option<String>,
    /// Say that the loader gives every program this type, whatever their sections say
    #[arg(long, value_name = "TYPE", value_parser = BpfProgType::parse_any, conflicts_with_all = ["id", "pinned", "name"])]
    prog_type: Option<BpfProgType>,
    /// Judge for this kernel and all later ones, such as 5.10
    #[arg(long, value_name = "VERSION", conflicts_with_all = ["id", "pinned", "name"])]
    target_kernel: Option<Series>,
    /// Predict for this architecture, such as x86_64 or arm64 [default: this machine's]
    #[arg(long, value_name = "ARCH", hide_possible_values = true, conflicts_with_all = ["id", "pinned", "name"])]
    arch: Option<Arch>,
    /// A result of `tailcost chain --kind all`, to price the findings with
    #[arg(long, value_name = "RESULT")]
    pub costs: Option<PathBuf>,
    /// Exit 1 on this finding or severity, anywhere or in one function; docs/reference/findings.md lists them
    #[arg(long, value_name = "CODE[:FUNCTION]", value_delimiter = ',')]
    deny: Vec<Denial>,
    /// An earlier --json, whose findings are not denied; alone, it denies any new error or warning
    #[arg(long, value_name = "FILE")]
    known_findings: Option<PathBuf>,
    /// Show every program, site and finding, however many
    #[arg(long)]
    all: bool,
    /// How to print it
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    format: Format,
    /// Print the whole description as JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    live: LiveArgs,
}

impl InspectArgs {
    pub fn run(&self) -> Result<Exit> {
        let known = self.read_known_findings()?;
        let (analysis, request) = match self.live.selector() {
            Some(selector) => (analyse_running(&selector)?, Request::default()),
            None => self.analyse_file()?,
        };
        let entry = self.entry.as_ref().or(request.entry.as_ref().map(|entry| &entry.item));
        let is_only_for_news = self.known_findings.is_some() && self.deny.is_empty();
        let description = Inspection {
            entry: entry.map(|name| analysis.object.program_named(name).context("--entry")).transpose()?,
            overrides: request.overrides(),
            prototypes: Prototypes::new(btf::kernel_prototypes),
            costs: self.read_costs(analysis.arch)?,
            known,
            denials: if is_only_for_news { vec![Denial::WARNINGS] } else { self.deny.clone() },
        }
        .describe(&analysis)?;
        console::print(&self.render(&description, &request)?)?;

        let denied = Group::all(description.findings.iter().filter(|finding| finding.denied));
        for group in &denied {
            console::error(&anyhow!("denied {}: {}", group.first().code, group.placed_message()));
        }
        Ok(if denied.is_empty() { Exit::Done } else { Exit::Regression })
    }

    fn analyse_file(&self) -> Result<(Analysis, Request)> {
        let flags =
            Request { slots: self.slot.clone(), prog_type: self.prog_type, ..Request::of_objects(&self.objects) };
        let plan = self.setup.plan(flags)?;
        let scenario = match &self.setup.scenario[..] {
            [] => &Request::default(),
            [_] => &plan.scenarios[0],
            _ => bail!("inspect shows one chain; give one --scenario"),
        };
        let request = plan.request(scenario);
        let object = apply::object_of(&request)?;
        apply::map_disagreements(&object).iter().for_each(|warning| console::warning(&warning.message));
        Ok((Analysis::of(object, self.arch.unwrap_or(Arch::host()), self.target_kernel), request))
    }

    fn read_known_findings(&self) -> Result<KnownFindings> {
        let Some(path) = &self.known_findings else { return Ok(KnownFindings::default()) };
        KnownFindings::parse(&files::read_text(path)?).with_context(|| format!("cannot read {}", path.display()))
    }

    fn read_costs(&self, arch: Arch) -> Result<Costs> {
        let Some(path) = &self.costs else { return Ok(Costs::default()) };
        let costs = Costs::new(&ResultFile::read(path)?, path, arch)?;
        let missing: Vec<&str> = costs.missing_kinds().into_iter().map(Kind::as_str).collect();
        if !missing.is_empty() {
            console::warning(&format!(
                "{} has no cost for {}, so some findings have no price; measure with `tailcost chain --kind all`",
                path.display(),
                missing.join(", ")
            ));
        }
        Ok(costs)
    }

    fn render(&self, description: &Description, request: &Request) -> Result<String> {
        let first_object = request.objects.iter().flat_map(|objects| &objects.item).next();
        let locator = || -> Result<Locator> {
            Ok(Locator {
                checkout: Checkout::around_here()?,
                object: first_object.map(|path| path.display().to_string()),
            })
        };
        Ok(match self.format {
            _ if self.json => to_json(description),
            Format::Text => {
                let next_step = first_object.and_then(|_| next_step::after_inspection(description));
                join_blocks(vec![inspect::text(description, self.all), paragraphs(next_step.as_slice())])
            }
            Format::Dot => inspect::dot(description),
            Format::Sarif => inspect::sarif(description, self.all, &locator()?),
            Format::Github => inspect::github(description, self.all, &locator()?),
        })
    }
}

fn analyse_running(selector: &Selector) -> Result<Analysis> {
    let running = live::analyse(&live::Chain::selected(selector)?)?;
    if !running.all_forms_read && Arch::host().has_direct_form() {
        console::warning(&format!("some forms could not be read: the JIT is off, or {HIDDEN_IMAGE}"));
    }
    Ok(running.analysis)
}
