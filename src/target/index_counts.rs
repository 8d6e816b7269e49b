//! How often runs reached each site, and with which index.

use std::collections::BTreeMap;

use super::logging::{Event, LoggedSite};
use crate::model::Slot;
use crate::object::flow::SiteAt;

/// An index may be a hash. Beyond this many at one site, new ones count only towards the site's total.
const MOST_INDEXES: usize = 1 << 16;

/// The counts are not whole where some runs stand for others that a full log lost.
#[derive(Clone, Debug, Default)]
pub struct SiteCounts {
    pub total: f64,
    pub by_index: BTreeMap<Slot, f64>,
}

impl SiteCounts {
    pub fn absorb(&mut self, other: &SiteCounts) {
        self.total += other.total;
        other.by_index.iter().for_each(|(slot, count)| *self.by_index.entry(*slot).or_default() += count);
    }

    /// Each index with its share of the total, from 0 to 1. The hottest comes first, and the lowest of equals.
    pub fn shares(&self) -> Vec<(Slot, f64)> {
        let mut shares: Vec<_> = self.by_index.iter().map(|(slot, count)| (*slot, count / self.total)).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }
}

#[derive(Clone, Debug, Default)]
pub struct IndexCounts {
    pub runs: f64,
    pub sites: BTreeMap<SiteAt, SiteCounts>,
}

impl IndexCounts {
    /// `events` are those of one whole run, which stands for `weight` runs.
    pub fn add(&mut self, events: &[Event], sites: &[LoggedSite], weight: f64) {
        self.runs += weight;
        for event in events {
            let Event::Reached(site, slot) = event else { continue };
            let Some(place) = sites[site.0].place else { continue };
            let counts = self.sites.entry(place).or_default();
            counts.total += weight;
            if counts.by_index.len() < MOST_INDEXES || counts.by_index.contains_key(slot) {
                *counts.by_index.entry(*slot).or_default() += weight;
            }
        }
    }
}
