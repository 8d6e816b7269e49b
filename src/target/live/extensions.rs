//! The freplace programs that stand in for functions of others, as they do under libxdp's dispatcher.

use libbpf_rs::query::{LinkInfo, LinkTypeInfo};

use crate::bpf::prog_type::BpfProgType;
use crate::kernel::program::Program;
use crate::model::ProgramId;
use crate::object::btf::{Btf, TypeId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extension {
    pub target: ProgramId,
    function: u32,
    pub program: ProgramId,
}

impl Extension {
    /// Links name their targets since Linux 5.13 (441e8c66b23e). Before that, none is found.
    pub fn among(links: &[LinkInfo]) -> Vec<Extension> {
        let of_link = |link: &LinkInfo| {
            let LinkTypeInfo::Tracing(tracing) = &link.info else { return None };
            let program = ProgramId(link.prog_id);
            let is_extension = Program::by_id(program).ok()?.info().ok()?.prog_type == BpfProgType::EXTENSION;
            is_extension.then_some(Extension {
                target: ProgramId(tracing.target_obj_id),
                function: tracing.target_btf_id,
                program,
            })
        };
        links.iter().filter_map(of_link).collect()
    }

    /// The name of the function that it replaces.
    pub fn function(&self) -> Option<String> {
        let debug_info = Program::by_id(self.target).ok()?.debug_info().ok()??;
        Some(Btf::parse(&debug_info.btf)?.function(TypeId(self.function))?.name)
    }
}
