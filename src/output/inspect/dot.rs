//! A chain as a Graphviz graph.

use crate::inspect::description::{Description, SiteEntry};
use crate::model::Form;
use crate::util::text::printable;

/// A name as a Graphviz string.
fn quoted(name: &str) -> String {
    format!("\"{}\"", printable(name).replace('\\', "\\\\").replace('"', "\\\""))
}

pub fn dot(description: &Description) -> String {
    let mut text = "digraph chain {\n  rankdir=LR;\n  node [shape=box];\n".to_owned();
    for program in &description.programs {
        let from = quoted(&program.name);
        text += &format!("  {from};\n");
        let own_sites: Vec<&SiteEntry> = description
            .sites
            .iter()
            .filter(|site| site.function == program.name || program.functions.contains(&site.function))
            .collect();
        for next in &program.next {
            let site = own_sites.iter().find(|site| site.target.as_ref() == Some(next));
            let style = if site.is_some_and(|site| site.form == Form::Direct) { "solid" } else { "dashed" };
            let label = site.and_then(|site| site.index).map(|index| index.to_string()).unwrap_or_default();
            text += &format!("  {from} -> {} [style={style}, label=\"{label}\"];\n", quoted(next));
        }
    }
    text + "}\n"
}
