//! A rewrite of a user's chain that makes some of its hops direct.

use std::sync::Arc;

use anyhow::Result;

use super::guards::{GuardPass, Guards};
use super::loader::{self, LoadedObject, SharedMaps};
use super::setup::Setup;
use crate::model::{Param, RewriteKind};
use crate::results::MeasurementBuilder;

#[derive(Clone, Debug)]
pub struct Rewrite {
    pub kind: RewriteKind,
    /// The name of the site, or of all that it joins.
    pub site: String,
    pub guards: Guards,
}

impl Rewrite {
    pub fn pass<'a>(&'a self, setup: &'a Setup) -> GuardPass<'a> {
        GuardPass { object: setup.object(), guards: &self.guards }
    }

    /// The direct sites that it adds.
    pub fn site_count(&self) -> usize {
        self.guards.values().map(|cases| cases.slots.len() * cases.arrays.len().max(1)).sum()
    }

    /// Makes a load just as one of the unchanged programs is made, and on their maps.
    pub fn load(&self, setup: &Setup, maps: &Arc<SharedMaps>) -> Result<LoadedObject> {
        loader::load(setup, Some(maps), &mut [&mut self.pass(setup)])
    }

    /// The builder for its own figures, from that of the chain's.
    pub fn builder(&self, of_chain: &MeasurementBuilder) -> MeasurementBuilder {
        of_chain.with_param(Param::Change, self.kind.to_string()).with_param(Param::Site, self.site.as_str())
    }
}

/// What is timed in turn with a chain, for the difference.
pub enum Rivals<'r, Build> {
    OtherBuild(Build),
    Rewrites(&'r [Rewrite]),
}

impl<Build> Rivals<'_, Build> {
    pub const NONE: Self = Rivals::Rewrites(&[]);
}
