//! Finding the kernel or commit that changed a figure.

pub mod answer;
pub mod git;
pub mod judge;
pub mod lab;
pub mod list;

use anyhow::Result;
use serde::Serialize;

use self::judge::{Judge, Placement, Point, Prober, Side};
use crate::cli::console;
use crate::compare::change::Threshold;

/// An ordered history that is being narrowed.
pub trait History {
    /// The old end and the new one.
    fn ends(&self) -> [Point; 2];
    /// The point to test next, and about how many steps are left; none when the search is over.
    fn next(&mut self) -> Result<Option<(Point, u32)>>;
    /// Records the side of the point that `next` gave; none if it cannot be tested.
    fn mark(&mut self, point: Point, side: Option<Side>) -> Result<()>;
    /// The points that can be the first on the new side, oldest first, and the parent of the first.
    fn suspects(&mut self) -> Result<(Vec<Point>, Point)>;
    fn label(&self, point: Point) -> String;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    Found,
    EndsAlike,
    /// Some points next to the change could not be tested.
    Ambiguous,
    Unconfirmed,
}

pub struct Conclusion {
    pub finding: Finding,
    pub suspects: Vec<Point>,
    /// The two points that show the change.
    pub pair: [Point; 2],
    pub steps: Vec<(Point, Option<Placement>)>,
}

/// None if an end gives no figure.
pub fn search<P: Prober + History>(
    lab: &mut P,
    exact: bool,
    budget: usize,
    threshold: &Threshold,
) -> Result<Option<Conclusion>> {
    let [old, new] = lab.ends();
    let judge = Judge { old, new, exact, budget };
    let mut conclusion =
        Conclusion { finding: Finding::EndsAlike, suspects: Vec::new(), pair: [old, new], steps: Vec::new() };
    match judge.ends_differ(lab, threshold)? {
        None => return Ok(None),
        Some(false) => return Ok(Some(conclusion)),
        Some(true) => {}
    }
    while let Some((point, left)) = lab.next()? {
        console::note(&format!(
            "testing {}, with about {} after it",
            lab.label(point),
            crate::util::text::counted(left, "step")
        ));
        let placement = judge.place(lab, point)?;
        lab.mark(point, placement.map(|placement| placement.side))?;
        conclusion.steps.push((point, placement));
    }
    let (suspects, parent) = lab.suspects()?;
    conclusion.pair = [parent, *suspects.last().expect("the new end is always a suspect")];
    conclusion.finding = match suspects.as_slice() {
        [culprit] if judge.confirms(lab, parent, *culprit)? => Finding::Found,
        [_] => Finding::Unconfirmed,
        _ => Finding::Ambiguous,
    };
    Ok(Some(Conclusion { suspects, ..conclusion }))
}

#[cfg(test)]
mod tests {
    use super::list::List;
    use super::*;
    use crate::model::Percent;
    use crate::stats::seeded::Noise;

    /// A history whose true levels are known; NaN does not boot.
    struct Synthetic {
        list: List,
        levels: Vec<f64>,
        sd: f64,
        noise: Noise,
        seen: Vec<Vec<f64>>,
    }

    impl Prober for Synthetic {
        fn sample(&mut self, point: Point) -> Result<Option<f64>> {
            let figure = Some(self.levels[point.0] * self.noise.normal(1.0, self.sd)).filter(|figure| !figure.is_nan());
            self.seen[point.0].extend(figure);
            Ok(figure)
        }

        fn samples(&self, point: Point) -> Vec<f64> {
            self.seen[point.0].clone()
        }
    }

    impl History for Synthetic {
        fn ends(&self) -> [Point; 2] {
            self.list.ends()
        }

        fn next(&mut self) -> Result<Option<(Point, u32)>> {
            self.list.next()
        }

        fn mark(&mut self, point: Point, side: Option<Side>) -> Result<()> {
            self.list.mark(point, side)
        }

        fn suspects(&mut self) -> Result<(Vec<Point>, Point)> {
            self.list.suspects()
        }

        fn label(&self, point: Point) -> String {
            self.list.label(point)
        }
    }

    fn run(levels: Vec<f64>, sd: f64, seed: u64) -> (Conclusion, usize) {
        let (list, seen) = (List::new(vec![String::new(); levels.len()]), vec![Vec::new(); levels.len()]);
        let mut lab = Synthetic { list, levels, sd, noise: Noise::new(seed), seen };
        let threshold = Threshold::Relative(Percent(if sd == 0.0 { 0.0 } else { 5.0 }));
        (
            search(&mut lab, sd == 0.0, super::lab::BUDGET, &threshold).unwrap().unwrap(),
            lab.seen.iter().map(Vec::len).sum(),
        )
    }

    #[test]
    fn a_step_of_10_percent_is_found_in_noise_of_5() {
        let right = |seed: &u64| {
            let (culprit, step) = (1 + *seed as usize % 15, if seed.is_multiple_of(2) { 110.0 } else { 90.0 });
            let (conclusion, _) =
                run((0..16).map(|point| if point < culprit { 100.0 } else { step }).collect(), 0.05, *seed);
            conclusion.finding == Finding::Found && conclusion.suspects == [Point(culprit)]
        };
        let found = (0..1000).filter(right).count();
        assert!(found >= 950, "{found} of 1000");
    }

    #[test]
    fn nothing_is_blamed_when_nothing_changed() {
        assert_eq!((0..1000).filter(|seed| run(vec![100.0; 16], 0.05, *seed).0.finding == Finding::Found).count(), 0);
    }

    #[test]
    fn exact_counts_take_one_boot_a_step_and_show_a_second_change() {
        let (conclusion, boots) = run(vec![11.0, 11.0, 17.0, 17.0, 17.0, 17.0], 0.0, 0);
        assert_eq!((conclusion.suspects, boots), (vec![Point(2)], 4));
        let (conclusion, _) = run(vec![11.0, 11.0, 13.0, 13.0, 17.0], 0.0, 0);
        assert!(conclusion.steps.iter().any(|(_, placement)| placement.unwrap().between));
    }

    #[test]
    fn a_point_that_does_not_boot_is_passed_over_or_left_a_suspect() {
        assert_eq!(run(vec![11.0, 11.0, f64::NAN, 11.0, 17.0], 0.0, 0).0.suspects, [Point(4)]);
        let (conclusion, _) = run(vec![11.0, f64::NAN, 17.0, 17.0], 0.0, 0);
        assert_eq!((conclusion.finding, conclusion.suspects), (Finding::Ambiguous, vec![Point(1), Point(2)]));
    }
}
