//! Holding a request against its objects. Nothing is loaded.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::entries::EntryMaker;
use super::enumerators::Enumerators;
use super::pairing::Pairing;
use super::request::{Given, Request};
use super::running::RunningState;
use super::{globals, slots};
use crate::inspect::compatibility::{Judge, Prototypes};
use crate::inspect::finding::{Finding, Severity};
use crate::kernel::btf;
use crate::model::WarningCode;
use crate::object::Object;
use crate::object::join::{self, ObjectFile};
use crate::results::Warning;
use crate::target::attach_point::AttachPoint;
use crate::target::fill::Fill;
use crate::target::setup::{Global, Setup};
use crate::util::files;
use crate::util::text::{distinct, some_names};

/// A warning lists this many things that were not copied.
const MOST_LEFT_OUT: usize = 40;

fn read_objects(request: &Request) -> Result<(Object, Vec<ObjectFile>)> {
    let objects = request.objects.as_ref().context("the set-up file has no `objects`, and the command names none")?;
    let name_of = |path: &PathBuf| {
        let own = files::name_of(path);
        // One object needs no name to be told apart by.
        let alias = request.aliases.iter().find(|(_, new)| *new == own && objects.item.len() > 1);
        alias.map_or(own.clone(), |(old, _)| old.clone())
    };
    objects.read(|paths| join::read(paths.iter().map(|path| (name_of(path), path.as_path())).collect()))
}

/// Sets sizes, slots and globals, which all decide where the sites lead. `globals` has those that are set already.
fn configure(
    object: &mut Object,
    globals: &mut Vec<Global>,
    files: &[ObjectFile],
    names: &Enumerators,
    request: &Request,
) -> Result<()> {
    for (name, size) in &request.max_entries {
        let map = size.place.blame(object.map_named(name))?;
        object.maps[map.0].shape.max_entries = size.item;
    }
    for setting in &request.slots {
        setting.place.blame(slots::fill(object, setting, names))?;
    }
    for setting in &request.globals {
        globals.extend(globals::of_setting(setting, object, files, globals, names)?);
    }
    // The verifier takes read-only data as constant, so a new value can lead to slots that the file's own does not.
    for Global { variable, value, .. } in globals {
        let section = variable.read_only_section.and_then(|section| object.read_only_data.get_mut(&section));
        if let Some(bytes) = section.and_then(|data| data.get_mut(variable.offset..variable.offset + value.len())) {
            bytes.copy_from_slice(value);
        }
    }
    Ok(())
}

fn fills(object: &Object, names: &Enumerators, request: &Request) -> Result<Vec<Fill>> {
    let maker = EntryMaker { object, names };
    request.entries.iter().map(|setting| maker.fill(setting)).collect()
}

/// The objects as one, for `inspect`. The rest of the request is checked, as far as that needs no other file.
pub fn object_of(request: &Request) -> Result<Object> {
    let (mut object, files) = read_objects(request)?;
    let names = Enumerators::of(&files);
    configure(&mut object, &mut Vec::new(), &files, &names, request)?;
    if let Some(entry) = &request.entry {
        entry.read(|name| object.program_named(name))?;
    }
    let mut written = request.clone();
    written.entries.retain(|setting| matches!(setting.given, Given::Written { .. }));
    fills(&object, &names, &written)?;
    Ok(object)
}

/// Whether two requests for the same objects leave them with the same sizes, slots and globals.
pub fn sets_the_same(a: &Request, b: &Request) -> Result<bool> {
    let configured = |request| -> Result<_> {
        let ((mut object, files), mut globals) = (read_objects(request)?, Vec::new());
        configure(&mut object, &mut globals, &files, &Enumerators::of(&files), request)?;
        Ok((object.shapes_and_slots(), globals))
    };
    let ((a_maps, a_globals), (b_maps, b_globals)) = (configured(a)?, configured(b)?);
    Ok(a_maps == b_maps && Global::last_values(&a_globals) == Global::last_values(&b_globals))
}

/// The warnings about maps of one name that the objects disagree on.
pub fn map_disagreements(object: &Object) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let apart = object.maps_kept_apart();
    if !apart.is_empty() {
        let names = some_names(apart.into_iter());
        let message =
            format!("the objects give these maps different shapes, so each has its own, named FILE:NAME: {names}");
        warnings.push(Warning::new(WarningCode::MapsApart, message));
    }
    for map in &object.maps {
        if let Some(other) = map.has_other_fields_in {
            let (first, other) = (&object.files[map.file.0], &object.files[other.0]);
            let message = format!(
                "{first} and {other} share the map {}, but place its fields differently; its entries are written and shown with those of {first}",
                map.name
            );
            warnings.push(Warning::new(WarningCode::FieldsDiffer, message));
        }
    }
    warnings
}

/// The state of a `running` chain comes first, and the request goes over it.
pub fn setup_of(request: &Request, running: Option<&RunningState>) -> Result<Setup> {
    let (mut object, files) = read_objects(request)?;
    let mut pairing = running.map(|state| Pairing::of(state, &object)).transpose()?;
    let mut globals = Vec::new();
    if let Some(pairing) = &mut pairing {
        pairing.shape(&mut object);
        globals = pairing.globals(&object);
    }
    let enumerators = Enumerators::of(&files);
    configure(&mut object, &mut globals, &files, &enumerators, request)?;
    let own_fills = fills(&object, &enumerators, request)?;

    let named_entry = request.entry.as_ref().map(|entry| entry.read(|name| object.program_named(name))).transpose()?;
    let entry = named_entry.or_else(|| object.program_named(&running?.name).ok());
    let attached_type = request.attach_to.as_ref().and_then(|hook| AttachPoint::type_named_by(&hook.item));
    let names = object.files.join(", ");
    let mut setup = Setup::new(object, files, entry, request.prog_type, attached_type).context(names)?;
    setup.globals = globals;
    setup.scenario.clone_from(&request.scenario);
    setup.warnings.extend(map_disagreements(setup.object()));
    if let (Some(mut pairing), Some(state)) = (pairing, running) {
        for fill in pairing.fills(setup.object(), setup.used_maps())? {
            setup.add_fill(fill)?;
        }
        setup.copy_of = Some(state.name.clone());
        setup.warnings.extend(left_out(&state.name, pairing.left_out));
    }
    own_fills.into_iter().try_for_each(|fill| setup.add_fill(fill))?;
    check_can_share_arrays(&setup, request)?;
    check_can_load(&setup)?;
    Ok(setup)
}

/// The loader gives all programs the entry's type and hook. A chain that loads only so is not the user's.
fn check_can_share_arrays(setup: &Setup, request: &Request) -> Result<()> {
    let prototypes = &Prototypes::new(btf::kernel_prototypes);
    let findings =
        Judge { analysis: &setup.analysis, overrides: request.overrides(), prototypes }.findings(&setup.programs);
    let Some(Finding { code, message, remedy, .. }) =
        findings.iter().find(|finding| finding.severity == Severity::Error)
    else {
        return Ok(());
    };
    let otherwise = if request.prog_type.is_none() {
        "; if your loader sets one type for all, say which, as `prog_type` in a set-up file"
    } else {
        ""
    };
    bail!("{code}: {message}. Remedy: {remedy}{otherwise}")
}

/// Refuses what no kernel would take, where libbpf's own error would not name the cause.
fn check_can_load(setup: &Setup) -> Result<()> {
    for function in setup.functions().into_iter().map(|function| setup.object().function(function)) {
        if let Some(callee) = &function.undefined_callee {
            let remedy = if callee.starts_with("mem") {
                format!("build it with __builtin_{callee}")
            } else {
                "link its files with `bpftool gen object`, or for a kfunc compile with -g".to_owned()
            };
            bail!(
                "{} calls {callee}, which its object does not define, so no kernel can load it; {remedy}",
                function.name
            );
        }
    }
    for map in setup.used_maps() {
        let definition = setup.map(map);
        ensure!(
            !definition.shape.is_map_of_maps() || !definition.old_style || setup.template(map).is_some(),
            "the object leaves it to its loader what the map of maps {0} holds; put another of its maps in it, with --map {0}:0=MAP",
            definition.name
        );
    }
    Ok(())
}

fn left_out(running_name: &str, left_out: Vec<String>) -> Option<Warning> {
    let mut items = distinct(left_out);
    if items.len() > MOST_LEFT_OUT {
        let rest = items.split_off(MOST_LEFT_OUT).len();
        items.push(format!("and {rest} more"));
    }
    let message = format!("not copied from the running {running_name}: {}", items.join("; "));
    (!items.is_empty()).then(|| Warning::new(WarningCode::NotCopied, message))
}
