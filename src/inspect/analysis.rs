//! All that is worked out about a set of programs: their sites, and their graph.

use std::collections::BTreeMap;

use super::graph::Graph;
use super::sites::{self, Site, SiteCopy};
use crate::model::{Arch, Series};
use crate::object::flow::{Flow, SiteAt};
use crate::object::{FunctionIndex, NearestLine, Object};

pub struct Analysis {
    pub object: Object,
    pub arch: Arch,
    /// The oldest kernel that the user supports, if they have said.
    pub oldest_kernel: Option<Series>,
    pub flow: Flow,
    pub sites: Vec<Site>,
    pub graph: Graph,
}

impl Analysis {
    pub fn of(object: Object, arch: Arch, oldest_kernel: Option<Series>) -> Analysis {
        let flow = Flow::of(&object);
        let sites = sites::predict(&object, &flow, sites::lack_of_direct_form(arch, oldest_kernel));
        Analysis { sites, graph: Graph::of(&object, &flow), flow, object, arch, oldest_kernel }
    }

    /// The deepest use of a function's stack.
    pub fn stack_bytes(&self, function: FunctionIndex) -> u32 {
        self.flow.stack_use.get(&function).map_or(0, |stack_use| stack_use.deepest)
    }

    /// A site as some of its programs have it.
    pub fn copy_in(&self, site: &Site, programs: &[FunctionIndex]) -> Site {
        if programs == site.programs {
            return site.clone();
        }
        let copy = |&program| SiteCopy { program, arguments: &self.flow.sites[&program][&site.at] };
        let lack = sites::lack_of_direct_form(self.arch, self.oldest_kernel);
        sites::combine(&self.object, site.at, &Vec::from_iter(programs.iter().map(copy)), lack)
    }

    /// A site once for each set of programs that give it the same arguments. Those that do not reach it count only if none does.
    pub fn variants(&self, site: &Site) -> Vec<Site> {
        let mut alike = BTreeMap::<_, Vec<FunctionIndex>>::new();
        for program in &site.programs {
            let arguments = &self.flow.sites[program][&site.at];
            if arguments.reached || !site.arguments.reached {
                alike.entry((&arguments.maps, &arguments.index, arguments.loaders_part)).or_default().push(*program);
            }
        }
        if alike.len() < 2 {
            return vec![site.clone()];
        }
        alike.values().map(|programs| self.copy_in(site, programs)).collect()
    }

    pub fn line(&self, site: SiteAt) -> Option<&NearestLine> {
        self.object.function(site.function).sources.get(&site.insn)
    }
}
