//! A running chain as `inspect` describes it: predicted from its instructions, then corrected by its JIT images.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;

use super::chain::{Chain, ProgArray};
use super::extensions::Extension;
use super::functions;
use crate::inspect::analysis::Analysis;
use crate::inspect::sites::{Cause, Site};
use crate::jit::{self, Code};
use crate::kernel::host;
use crate::model::{Arch, Form, MapId, ProgramId};
use crate::object::flow::Index;
use crate::object::{FunctionIndex, Link, MapDefinition, MapDefinitionIndex, Object, Origin, Replaced, SlotContent};

pub struct LiveAnalysis {
    pub analysis: Analysis,
    /// Whether the JIT image of every program could be read.
    pub all_forms_read: bool,
}

/// A program's place in the [`Object`], and its machine code if the kernel shows that.
struct Image {
    /// The first of these is the main function.
    functions: Range<FunctionIndex>,
    code: Option<Vec<Code>>,
}

impl Image {
    fn holds(&self, address: u64) -> bool {
        self.code.iter().flatten().any(|function| function.range().contains(&address))
    }
}

type Images = BTreeMap<ProgramId, Image>;

/// Analyses the chain, with each site's form and target taken from the JIT image.
pub fn analyse(chain: &Chain) -> Result<LiveAnalysis> {
    let (object, images) = read_object(chain)?;
    let mut analysis = Analysis::of(object, Arch::host(), None);
    let mut all_forms_read = true;
    for image in images.values() {
        let sites: Vec<&mut Site> =
            analysis.sites.iter_mut().filter(|site| image.functions.contains(&site.at.function)).collect();
        match image.code.as_ref().and_then(|code| jit::sites(Arch::host(), code)) {
            Some(jited) if jited.len() == sites.len() => {
                for (site, jited) in sites.into_iter().zip(jited) {
                    correct_form(site, jited.form);
                    if let Some(address) = jited.target
                        && let Some(target) = images.values().find(|image| image.holds(address))
                    {
                        infer_index(site, target.functions.start, &analysis.object);
                    }
                }
            }
            _ => {
                all_forms_read = false;
                for site in sites {
                    // A constant index may have been made indirect, and only the image would show it.
                    if site.form == Form::Direct {
                        site.form = Form::Unknown;
                        site.cause = Cause::ImageHidden;
                    }
                }
            }
        }
    }
    Ok(LiveAnalysis { analysis, all_forms_read })
}

fn read_object(chain: &Chain) -> Result<(Object, Images)> {
    let array_indexes: BTreeMap<MapId, MapDefinitionIndex> =
        chain.arrays.keys().enumerate().map(|(nth, id)| (*id, MapDefinitionIndex(nth))).collect();
    let mut object = Object { big_endian: cfg!(target_endian = "big"), ..Object::default() };
    let mut images = Images::new();
    for (member, name) in chain.programs.iter().zip(chain.names()?) {
        let first = FunctionIndex(object.functions.len());
        object.functions.extend(functions::read(&member.program, first, &array_indexes)?);
        let end = FunctionIndex(object.functions.len());
        let main = &mut object.functions[first.0];
        main.name = name;
        main.is_program = true;
        main.id = Some(member.id);
        main.prog_type = Some(member.program.info()?.prog_type);
        images.insert(member.id, Image { functions: first..end, code: member.program.code()? });
    }
    for (id, array) in &chain.arrays {
        object.maps.push(map_definition(*id, array, &images));
    }
    for extension in &chain.extensions {
        link_extension(&mut object, &images, extension);
    }
    Ok((object, images))
}

/// Has the calls of a replaced function lead to its extension, unless either has gone.
fn link_extension(object: &mut Object, images: &Images, extension: &Extension) -> Option<()> {
    let (target, name) = (images.get(&extension.target)?.functions.clone(), extension.function()?);
    let stand_in = images.get(&extension.program)?.functions.start;
    let function = (target.start.0..target.end.0).map(FunctionIndex).find(|at| object.function(*at).name == name)?;
    for caller in &mut object.functions[target.start.0..target.end.0] {
        for link in caller.links.values_mut().filter(|link| **link == Link::Function(function)) {
            *link = Link::Function(stand_in);
        }
    }
    object.functions[stand_in.0].replaces = Some(Replaced { program: target.start, function });
    Some(())
}

fn map_definition(id: MapId, array: &ProgArray, images: &Images) -> MapDefinition {
    let mut slots = BTreeMap::new();
    for (slot, program) in &array.slots {
        if let Some(image) = images.get(program) {
            slots.insert(*slot, SlotContent { program: image.functions.start, origin: Origin::Kernel });
        }
    }
    MapDefinition { name: array.name.clone(), shape: array.shape, id: Some(id), slots, ..MapDefinition::default() }
}

/// Replaces the predicted form by the one that the JIT gave.
fn correct_form(site: &mut Site, jited: Form) {
    site.cause = match (site.form, jited) {
        (_, Form::Direct) => Cause::ConstantIndex,
        (Form::Unknown, Form::Indirect) => Cause::RuntimeIndex,
        (Form::Direct, Form::Indirect) if host::jit_hardened() => Cause::Hardened,
        (Form::Direct, Form::Indirect) => Cause::ForcedOtherwise,
        _ => site.cause,
    };
    site.form = jited;
    // The verifier removes the sites that no path reaches.
    site.arguments.reached = true;
}

/// Where the instructions did not show a direct site's index, it is one of the slots that hold the site's target.
fn infer_index(site: &mut Site, target: FunctionIndex, object: &Object) {
    if site.arguments.constant_index().is_some() {
        return;
    }
    let mut indexes = BTreeSet::new();
    for map in &site.arguments.maps {
        for (slot, content) in &object.map(*map).slots {
            if content.program == target {
                indexes.insert(u64::from(slot.0));
            }
        }
    }
    site.arguments.index = Index::Constants(indexes);
}
