//! Holding one kernel against a saved result of the old end.

use anyhow::{Context, Result, ensure};

use super::experiment::{Selector, choose_threshold};
use super::sequential::SequentialTest;
use crate::compare::change::{self, Basis, Threshold, Verdict};
use crate::compare::drift::drift;
use crate::compare::footing::Footing;
use crate::compare::pool::{pool, replicates};
use crate::model::Clock;
use crate::results::{Cycles, Measurement, ResultFile};
use crate::stats::Estimate;

pub struct Baseline<'a> {
    result: ResultFile,
    selector: Selector<'a>,
    pub figure: Measurement,
    /// The figure of each of its boots.
    boots: Vec<f64>,
}

pub enum Judgement {
    Judged {
        figure: Box<Measurement>,
        verdict: Verdict,
    },
    /// The kernel cannot be judged, for this reason.
    Skipped(String),
}

impl<'a> Baseline<'a> {
    pub fn of(runs: &[ResultFile], selector: Selector<'a>) -> Result<Baseline<'a>> {
        let result = pool(runs)?;
        let figure = selector.select(&result)?.context("the baseline has no such figure; see --metric and --param")?;
        // The samples of a single boot are its loads, which tell nothing of how boots differ.
        let has_several_boots =
            replicates(runs).len() > 1 || result.method.as_ref().is_some_and(|method| method.boots > 1);
        let boots =
            if has_several_boots && !figure.samples.is_empty() { figure.samples.clone() } else { vec![figure.value] };
        Ok(Baseline { figure: figure.clone(), result, selector, boots })
    }

    pub(super) fn check_clock(&self, guests_clock: Clock) -> Result<()> {
        let environment = &self.result.environment;
        ensure!(
            environment.clock == guests_clock,
            "the baseline has the {} clock, and this guest the {guests_clock} clock",
            environment.clock_name()
        );
        Ok(())
    }

    /// The boots of `new` less the baseline's. On like cores, it is as if all had run at the baseline's clock.
    fn difference(&self, test: SequentialTest, footing: &Footing, new: &Measurement, boots: &[f64]) -> Estimate {
        let factor = match *footing {
            Footing::LikeCores { clock_ratio } if new.unit.is_rate() => 1.0 / clock_ratio,
            Footing::LikeCores { clock_ratio } if new.cycles.is_some() => clock_ratio,
            _ => return test.difference(&self.boots, boots),
        };
        let at_one_clock: Vec<f64> = boots.iter().map(|figure| figure * factor).collect();
        test.difference(&self.boots, &at_one_clock).widened_by(Cycles::probe_error_at(self.figure.value))
    }

    /// Takes the results of a kernel's boots until the sequential test stops. A boot that failed skips the kernel.
    pub(super) fn judge(
        &self,
        boots: impl IntoIterator<Item = Result<ResultFile>>,
        threshold: Option<&Threshold>,
        max_boots: usize,
    ) -> Result<Judgement> {
        let clock = self.result.environment.clock;
        let test = SequentialTest::new(clock, max_boots);
        let old = &self.figure;
        let mut results = Vec::new();
        let mut doubt = None;
        for boot in boots {
            let result = match boot {
                Ok(result) => result,
                Err(error) => return Ok(Judgement::Skipped(format!("{error:#}"))),
            };
            let Some(figure) = self.selector.select(&result)? else {
                return Ok(Judgement::Skipped("it gives no such figure".to_owned()));
            };
            ensure!(
                old.identity(&[]) == figure.identity(&[]),
                "the baseline has `{}`, and the command gives `{}`; use the same command",
                old.name(),
                figure.name()
            );
            results.push(result);
            let mut figures = Vec::new();
            for boot in &replicates(&results) {
                figures.extend(self.selector.select(boot)?.map(|figure| figure.value));
            }

            let pooled = pool(&results)?;
            let new = self.selector.select(&pooled)?.context("the pooled boots lack the figure")?;
            let threshold = choose_threshold(threshold, old, new, clock)?;
            let footing = Footing::of(&self.result, &pooled);
            // Counts get one look, which needs no correction, so they are compared as `compare` does it.
            let (change, basis) = if test.is_exact {
                change::difference(old, new, clock)
            } else {
                (self.difference(test, &footing, new, &figures), Basis::Samples)
            };
            let verdict = change::judge_either_way(change, basis, old, &threshold);
            doubt = match footing {
                Footing::LikeCores { .. } => None,
                Footing::UnlikeCores(reason) => Some(reason),
                Footing::Unproven => drift(&self.result, &pooled),
            };
            let is_decisive = test.is_exact || (doubt.is_none() && verdict != Verdict::Inconclusive);
            if test.stops(results.len(), is_decisive) {
                if is_decisive {
                    return Ok(Judgement::Judged { figure: Box::new(new.clone()), verdict });
                }
                break;
            }
        }
        let reason = "it cannot be told from the baseline, nor apart from it; raise --max-boots, and measure the \
                      baseline with more `matrix --boots`";
        Ok(Judgement::Skipped(doubt.unwrap_or_else(|| reason.to_owned())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bisect::sequential::DEFAULT_MAX_BOOTS;
    use crate::model::{BenchmarkName, Metric};
    use crate::results::{Environment, MeasurementBuilder, Params};
    use crate::stats::seeded::Noise;
    use crate::util::testing::result_fixture;

    const TRIALS: usize = 500;

    fn boot(value: f64) -> ResultFile {
        let builder = MeasurementBuilder::new(BenchmarkName::Chain, Params::default(), Clock::Hardware);
        let mut result = ResultFile::new(Environment::default());
        result.measurements.push(builder.of_value(Metric::PerHop, value));
        result
    }

    /// Steps whose baseline has a true level of 100 ns, under the usual threshold of 5%.
    struct Trials {
        baseline_boots: usize,
        new_level: f64,
        sd: f64,
        max_boots: u16,
    }

    #[derive(Debug, Default)]
    struct Tally {
        changed: usize,
        unchanged: usize,
        skipped: usize,
    }

    impl Trials {
        fn run(&self) -> Tally {
            let mut noise = Noise::new(1);
            let mut tally = Tally::default();
            for _ in 0..TRIALS {
                let runs: Vec<_> = noise.normals(self.baseline_boots, 100.0, self.sd).into_iter().map(boot).collect();
                let baseline = Baseline::of(&runs, Selector::default()).unwrap();
                let boots = std::iter::repeat_with(|| Ok(boot(noise.normal(self.new_level, self.sd))));
                match baseline.judge(boots, None, self.max_boots.into()).unwrap() {
                    Judgement::Judged { verdict: Verdict::Slower | Verdict::Faster, .. } => tally.changed += 1,
                    Judgement::Judged { .. } => tally.unchanged += 1,
                    Judgement::Skipped(_) => tally.skipped += 1,
                }
            }
            tally
        }
    }

    /// With no correction for the repeated looks, about 10% would be.
    #[test]
    fn at_most_2_percent_of_unchanged_kernels_are_called_changed() {
        for (baseline_boots, max_boots) in [(5, DEFAULT_MAX_BOOTS), (1, DEFAULT_MAX_BOOTS), (5, 2)] {
            let tally = Trials { baseline_boots, new_level: 100.0, sd: 5.0, max_boots }.run();
            assert!(tally.changed <= TRIALS * 2 / 100, "{baseline_boots} and {max_boots} boots: {tally:?}");
        }
    }

    #[test]
    fn in_noise_of_1_percent_a_change_of_10_is_told_from_none() {
        let trials = |new_level| Trials { baseline_boots: 5, new_level, sd: 1.0, max_boots: DEFAULT_MAX_BOOTS }.run();
        assert_eq!(trials(100.0).unchanged, TRIALS);
        assert_eq!(trials(110.0).changed, TRIALS);
        assert_eq!(trials(90.0).changed, TRIALS);
    }

    #[test]
    fn in_noise_of_3_percent_a_baseline_of_5_boots_mostly_cannot_rule_a_change_out() {
        let tally = Trials { baseline_boots: 5, new_level: 100.0, sd: 3.0, max_boots: DEFAULT_MAX_BOOTS }.run();
        assert!(tally.changed < TRIALS * 2 / 100 && tally.skipped > tally.unchanged, "{tally:?}");
    }

    /// A boot on a quiet core whose clock is `speed` times the usual one, and whose hop takes `work` times the cycles.
    fn probed_boot(speed: f64, work: f64) -> ResultFile {
        let mut result = ResultFile::read(result_fixture("chain-cycles")).unwrap().remove(0);
        let figure = result.figures(Metric::PerHop).next().unwrap();
        result.measurements = vec![Measurement { value: figure.value * work / speed, ..figure.clone() }];
        result.method.as_mut().unwrap().core.as_mut().unwrap().ghz.0 *= speed;
        result.reference.as_mut().unwrap().value /= speed;
        result
    }

    #[test]
    fn like_cores_are_judged_at_one_clock_and_a_skip_names_its_cause() {
        let baseline = Baseline::of(&vec![probed_boot(1.0, 1.0); 3], Selector::default()).unwrap();
        let judged = |boot: ResultFile| match baseline.judge(vec![boot; 3].into_iter().map(Ok), None, 3).unwrap() {
            Judgement::Judged { verdict, .. } => Ok(verdict),
            Judgement::Skipped(reason) => Err(reason),
        };
        assert_eq!(judged(probed_boot(0.8, 1.0)), Ok(Verdict::NoChange));
        assert_eq!(judged(probed_boot(1.2, 1.2)), Ok(Verdict::Slower));
        let mut on_another_cpu = probed_boot(0.8, 1.0);
        on_another_cpu.environment.cpu.push('X');
        assert!(judged(on_another_cpu).unwrap_err().contains("the machine itself changed speed"));
    }

    #[test]
    fn two_boots_are_enough_on_a_quiet_machine() {
        let trials = |new_level| Trials { baseline_boots: 5, new_level, sd: 0.5, max_boots: 2 }.run();
        assert_eq!(trials(100.0).unchanged, TRIALS);
        assert_eq!(trials(110.0).changed, TRIALS);
    }
}
