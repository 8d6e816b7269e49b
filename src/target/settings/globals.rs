//! Giving globals the values that a user wrote.

use anyhow::Result;

use super::encode::encode;
use super::enumerators::Enumerators;
use super::request::GlobalSetting;
use super::value::{Value, Written};
use crate::object::join::ObjectFile;
use crate::object::{Object, Variable};
use crate::target::setup::Global;
use crate::util::text::no_such;

/// The globals of this name: one from each file that has it, unless the name is `FILE:NAME`.
pub fn named<'a>(object: &'a Object, name: &str) -> Vec<&'a Variable> {
    let mut found: Vec<_> =
        object.variables.iter().filter(|known| object.means(name, known.file, &known.name)).collect();
    found.dedup_by_key(|variable| variable.file);
    found
}

/// Splits `config.limits.rate` into a global's name and those of its fields. A function's static variable has a dot in its
/// own name, so the longest name that exists is the one.
pub fn split<'a>(object: &Object, typed: &'a str) -> Option<(&'a str, Vec<&'a str>)> {
    let mut ends = std::iter::once(typed.len()).chain(typed.rmatch_indices('.').map(|(at, _)| at));
    let (name, fields) = typed.split_at(ends.find(|end| !named(object, &typed[..*end]).is_empty())?);
    Some((name, fields.split('.').skip(1).collect()))
}

/// Makes one global for each variable that the setting names. The fields that it leaves out keep their values, which are
/// those of the file or of an `earlier` setting.
pub fn of_setting(
    GlobalSetting { name, value }: &GlobalSetting,
    object: &Object,
    files: &[ObjectFile],
    earlier: &[Global],
    names: &Enumerators,
) -> Result<Vec<Global>> {
    let Some((variable_name, fields)) = split(object, name) else {
        let settings = object.variables.iter().filter(|variable| !variable.name.contains('.'));
        return Err(value.place.error(no_such("global", name, settings.map(|variable| variable.name.as_str()))));
    };
    let in_field = |inner: Value, field: &str| value.place.holds(Written::Fields(vec![(field.to_owned(), inner)]));
    let value = fields.into_iter().rfold(value.clone(), in_field);
    let mut globals = Vec::new();
    for variable in named(object, variable_name) {
        if variable.size == 0 {
            return Err(value.place.error(format!("the file gives {variable_name} a size of 0 bytes")));
        }
        let (initial, _) = Global::value_of(variable, earlier, files);
        let value = encode(&value, &variable.layout, variable_name, initial, names)?;
        globals.push(Global { variable: variable.clone(), value, is_copy: false });
    }
    Ok(globals)
}
