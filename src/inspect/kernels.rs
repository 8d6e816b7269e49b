//! Which kernels refuse something.

use serde::{Serialize, Serializer};

use crate::model::Series;
use crate::util::text::listed;

pub const LINUX_5_10: Series = Series(5, 10);
pub const LINUX_6_1: Series = Series(6, 1);
pub const LINUX_6_12: Series = Series(6, 12);
pub const LINUX_7_3: Series = Series(7, 3);
/// Each rule was tried on a current stable release of these. Rules are backported, so little can be said of the rest.
const TRIED: [Series; 4] = [LINUX_5_10, LINUX_6_1, LINUX_6_12, LINUX_7_3];
/// The oldest kernel that a user is taken to support, unless they name one.
const USUALLY_OLDEST: Series = LINUX_6_1;

#[derive(Clone, Copy, Debug)]
pub struct Kernels {
    refusing: &'static [Series],
    /// The first kernel without the rule, where that is known.
    lifted_in: Option<Series>,
}

impl Kernels {
    pub const ALL: Kernels = Kernels::of(&TRIED);
    pub const FROM_6_1: Kernels = Kernels::of(&[LINUX_6_1, LINUX_6_12, LINUX_7_3]);
    pub const FROM_6_12: Kernels = Kernels::of(&[LINUX_6_12, LINUX_7_3]);

    pub const fn of(refusing: &'static [Series]) -> Kernels {
        Kernels { refusing, lifted_in: None }
    }

    pub fn before(series: Series) -> Kernels {
        Kernels { refusing: &TRIED[..TRIED.partition_point(|tried| *tried < series)], lifted_in: Some(series) }
    }

    /// Whether `oldest` or a later kernel may refuse. One that lies between two tried ones may act as either.
    pub fn include_any_from(self, oldest: Option<Series>) -> bool {
        let oldest = oldest.unwrap_or(USUALLY_OLDEST);
        let tried_before = TRIED.into_iter().rfind(|tried| *tried <= oldest).unwrap_or(oldest);
        match self.lifted_in {
            Some(lifted_in) => oldest < lifted_in,
            None => self.refusing.iter().any(|refusing| *refusing >= tried_before),
        }
    }

    pub fn are_all(self) -> bool {
        self.lifted_in.is_none() && self.refusing == TRIED
    }

    /// A clause that says who refuses.
    pub fn refuse_it(self) -> String {
        let names = |series: Vec<Series>| listed(series.iter().map(Series::to_string));
        let (refusing, others): (Vec<_>, Vec<_>) = TRIED.into_iter().partition(|tried| self.refusing.contains(tried));
        match self.lifted_in {
            Some(lifted_in) => format!("kernels before {lifted_in} refuse it"),
            None if self.are_all() => "every kernel refuses it".to_owned(),
            None => format!("current releases of {} refuse it, and those of {} do not", names(refusing), names(others)),
        }
    }
}

impl Serialize for Kernels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.refusing.iter().map(Series::to_string))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_counts_if_the_oldest_kernel_or_a_later_one_may_have_it() {
        let only_old = Kernels::of(&[LINUX_5_10]);
        let counts = |kernels: Kernels| {
            [Some(Series(5, 4)), Some(Series(5, 15)), None, Some(Series(7, 0))]
                .map(|oldest| kernels.include_any_from(oldest))
        };
        assert_eq!(counts(only_old), [true, true, false, false]);
        assert_eq!(counts(Kernels::FROM_6_12), [true; 4]);
        assert_eq!(counts(Kernels::before(Series(7, 0))), [true, true, true, false]);
        assert_eq!(counts(Kernels::before(LINUX_5_10)), [true, false, false, false]);
    }
}
