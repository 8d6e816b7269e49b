//! The binary search.

use anyhow::{Context, Result};
use serde::Serialize;

use super::history::{Candidate, History, Pair, Point, Side, Suspects};
use super::judge::{Judge, Placement, Sampler};
use super::sequential::SequentialTest;
use crate::compare::change::Threshold;
use crate::util::monitor::Monitor;
use crate::util::text::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    Found,
    EndsAlike,
    /// Some points next to the change could not be tested.
    Ambiguous,
    /// The search led to one point, but that does not differ from its parent.
    Unconfirmed,
}

pub struct Tested {
    pub point: Point,
    /// A point that gave no figure has no placement.
    pub placement: Option<Placement>,
}

pub struct Conclusion {
    pub finding: Finding,
    pub suspects: Vec<Point>,
    /// The two points that show the change, or the ends if there is none.
    pub pair: Pair,
    /// The two ends, then each point in the order of testing.
    pub tested: Vec<Tested>,
}

/// Narrows a history down to its first change. It gives none if an end gives no figure.
pub fn search(
    history: &mut dyn History,
    sampler: &mut dyn Sampler,
    test: SequentialTest,
    threshold: &Threshold,
    monitor: &dyn Monitor,
) -> Result<Option<Conclusion>> {
    let ends = history.ends();
    let mut judge = Judge { sampler, ends: ends.clone(), test };
    let mut tested = vec![
        Tested { point: ends.old.clone(), placement: Some(Placement::of_end(Side::Old)) },
        Tested { point: ends.new.clone(), placement: Some(Placement::of_end(Side::New)) },
    ];
    let Some(ends_differ) = judge.ends_differ(threshold)? else { return Ok(None) };
    if !ends_differ {
        return Ok(Some(Conclusion { finding: Finding::EndsAlike, suspects: Vec::new(), pair: ends, tested }));
    }

    while let Some(Candidate { point, steps_left }) = history.next()? {
        monitor.note(&format!("testing {}, with about {} after it", point.label, counted(steps_left, "step")));
        let placement = judge.place(&point)?;
        history.mark(&point, placement.map(|placement| placement.side))?;
        tested.push(Tested { point, placement });
    }

    let Suspects { points: suspects, parent } = history.suspects()?;
    let pair = Pair { old: parent, new: suspects.last().context("the search left no suspect")?.clone() };
    let finding = if suspects.len() > 1 {
        Finding::Ambiguous
    } else if judge.confirms(&pair)? {
        Finding::Found
    } else {
        Finding::Unconfirmed
    };
    Ok(Some(Conclusion { finding, suspects, pair, tested }))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::bisect::list::List;
    use crate::bisect::sequential::DEFAULT_MAX_BOOTS;
    use crate::model::{Clock, Percent};
    use crate::stats::seeded::Noise;
    use crate::util::monitor::Silent;

    const DOES_NOT_BOOT: f64 = f64::NAN;

    /// Kernels whose true levels are known.
    struct Synthetic {
        levels: Vec<f64>,
        /// The standard deviation of a boot, as a share of its level.
        relative_sd: f64,
        noise: Noise,
        samples: BTreeMap<Point, Vec<f64>>,
    }

    impl Sampler for Synthetic {
        fn sample(&mut self, point: &Point) -> Result<bool> {
            let figure = self.levels[point.number] * self.noise.normal(1.0, self.relative_sd);
            if figure.is_nan() {
                return Ok(false);
            }
            self.samples.entry(point.clone()).or_default().push(figure);
            Ok(true)
        }

        fn samples(&self, point: &Point) -> Vec<f64> {
            self.samples.get(point).cloned().unwrap_or_default()
        }
    }

    impl Synthetic {
        fn new(levels: &[f64], relative_sd: f64, seed: u64) -> Synthetic {
            Synthetic { levels: levels.to_vec(), relative_sd, noise: Noise::new(seed), samples: BTreeMap::new() }
        }

        fn search(&mut self, test: SequentialTest, threshold: Percent) -> Conclusion {
            let mut list = List::new(vec![String::new(); self.levels.len()]);
            search(&mut list, self, test, &Threshold::Relative(threshold), &Silent).unwrap().unwrap()
        }

        fn timed(&mut self, max_boots: u16) -> Conclusion {
            self.search(SequentialTest::new(Clock::Hardware, max_boots.into()), Percent(5.0))
        }

        fn counted(&mut self) -> Conclusion {
            self.search(SequentialTest::new(Clock::Instructions, DEFAULT_MAX_BOOTS.into()), Percent(0.0))
        }
    }

    fn suspects(conclusion: &Conclusion) -> Vec<usize> {
        conclusion.suspects.iter().map(|point| point.number).collect()
    }

    #[test]
    fn a_step_of_10_percent_is_found_in_noise_of_5() {
        let mut found = 0;
        for seed in 0..1000_u64 {
            let culprit = 1 + seed as usize % 15;
            let mut levels = [100.0; 16];
            levels[culprit..].fill(if seed.is_multiple_of(2) { 110.0 } else { 90.0 });
            let conclusion = Synthetic::new(&levels, 0.05, seed).timed(DEFAULT_MAX_BOOTS);
            if conclusion.finding == Finding::Found && suspects(&conclusion) == [culprit] {
                found += 1;
            }
        }
        assert!(found >= 950, "{found} of 1000");
    }

    #[test]
    fn nothing_is_blamed_when_nothing_changed() {
        for seed in 0..1000 {
            let conclusion = Synthetic::new(&[100.0; 16], 0.05, seed).timed(DEFAULT_MAX_BOOTS);
            assert_ne!(conclusion.finding, Finding::Found, "seed {seed}");
        }
    }

    #[test]
    fn two_boots_find_a_large_step() {
        let conclusion = Synthetic::new(&[100.0, 100.0, 150.0, 150.0], 0.01, 0).timed(2);
        assert_eq!(conclusion.finding, Finding::Found);
        assert_eq!(suspects(&conclusion), [2]);
    }

    #[test]
    fn exact_counts_take_one_boot_a_step() {
        let mut kernels = Synthetic::new(&[11.0, 11.0, 17.0, 17.0, 17.0, 17.0], 0.0, 0);
        assert_eq!(suspects(&kernels.counted()), [2]);
        assert_eq!(kernels.samples.values().map(Vec::len).sum::<usize>(), 4);
    }

    #[test]
    fn a_level_between_the_ends_shows_a_second_change() {
        let conclusion = Synthetic::new(&[11.0, 11.0, 13.0, 13.0, 17.0], 0.0, 0).counted();
        assert!(conclusion.tested.iter().any(|tested| tested.placement.unwrap().is_at_neither_end));
    }

    #[test]
    fn a_point_that_does_not_boot_is_passed_over_or_left_a_suspect() {
        let passed_over = Synthetic::new(&[11.0, 11.0, DOES_NOT_BOOT, 11.0, 17.0], 0.0, 0).counted();
        assert_eq!(suspects(&passed_over), [4]);
        let left = Synthetic::new(&[11.0, DOES_NOT_BOOT, 17.0, 17.0], 0.0, 0).counted();
        assert_eq!(left.finding, Finding::Ambiguous);
        assert_eq!(suspects(&left), [1, 2]);
    }
}
