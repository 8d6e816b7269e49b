//! Hops that were direct and are now indirect. A count of instructions hardly shows that, though the time can grow severalfold.

use crate::model::Form;
use crate::results::ResultFile;
use crate::util::text::distinct;

/// A sentence for each such hop. One that only one side takes, or whose forms were not recorded, is none.
pub fn turned_indirect(old: &ResultFile, new: &ResultFile) -> Vec<String> {
    let old_parts = old.parts();
    let mut turned = Vec::new();
    for (scenario, new) in new.parts() {
        let Some((_, old)) = old_parts.iter().find(|(name, _)| *name == scenario) else { continue };
        for hop in new.hops.iter().filter(|hop| hop.form == Form::Indirect) {
            let before = old.hops.iter().filter(|old| old.from == hop.from && old.to == hop.to);
            if distinct(before.map(|old| old.form)) == [Form::Direct] {
                turned.push(format!("The hop from {} to {} was direct, and is now indirect.", hop.from, hop.to));
            }
        }
    }
    distinct(turned)
}
