//! Where each figure goes in a chart: its panel, its category and its series.

use super::chart::Point;
use super::names::{DEFAULT, Named};
use super::words::Workloads;
use crate::model;
use crate::output::replay;
use crate::results::{Measurement, Params};
use crate::util::text::names_by_text;

/// A figure, under the three names that can tell it from the others in its charts.
pub struct Placed<'a> {
    pub named: Named<'a>,
    pub figure: &'a Measurement,
    pub workload: String,
}

impl<'a> Placed<'a> {
    /// The figures that are wanted, with the oldest kernel first if they are of a matrix. `workload` says what to name.
    pub fn all(
        results: &[Named<'a>],
        is_wanted: impl Fn(&Measurement) -> bool,
        workload: impl Fn(&Params) -> Params,
    ) -> Vec<Placed<'a>> {
        let with_figures =
            results.iter().map(|named| named.result).filter(|result| result.measurements.iter().any(&is_wanted));
        let mut results = Named::among(with_figures);
        if results.iter().all(|named| named.result.environment.ending().is_some())
            || results.iter().any(|named| named.mitigation == DEFAULT)
        {
            results.sort_by_key(|named| {
                (model::Series::of(&named.result.environment.kernel), named.mitigation != DEFAULT)
            });
        }
        let mut figures = Vec::new();
        for named in results {
            let wanted = named.result.measurements.iter().filter(|figure| is_wanted(figure));
            figures.extend(wanted.map(|figure| (named.clone(), figure, workload(&figure.params))));
        }
        let workloads = Workloads::among(figures.iter().map(|(.., params)| params));
        figures
            .into_iter()
            .map(|(named, figure, params)| Placed { named, figure, workload: workloads.name(&params) })
            .collect()
    }

    /// Its panel, its category and its series. Only where all three names differ does each workload need a panel.
    pub fn places(&self) -> [String; 3] {
        let mut names = [&self.named.kernel, &self.named.mitigation, &self.workload].map(String::clone).to_vec();
        names.retain(|name| !name.is_empty());
        let mut names = names.into_iter();
        let [category, series, panel] = [(); 3].map(|()| names.next().unwrap_or_default());
        [panel, category, series]
    }

    /// Its series, and its bar.
    pub fn bar(&self) -> (String, Point) {
        let [_, category, series] = self.places();
        let (result, figure) = (self.named.result, self.figure);
        let mut remark = replay::mark(result, figure).to_owned();
        if let Some(form) = figure.form.filter(|_| result.proof_of(figure).is_some_and(|proof| proof.cause.is_some())) {
            remark += &format!(" (form: {form})");
        }
        if result.is_of_busy_core() {
            remark += " (busy core)";
        }
        (series, Point { remark, ..Point::bar(category, figure.estimate()) })
    }
}

/// The figures of each panel, under its name.
pub fn panels<'a, 'b>(
    figures: &'b [Placed<'a>],
    panel: impl Fn(&Placed) -> String,
) -> Vec<(String, Vec<&'b Placed<'a>>)> {
    names_by_text(figures.iter().map(|placed| (placed, panel(placed))))
}
