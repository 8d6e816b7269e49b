//! Booting the points of a history, and keeping every result so that a search can resume.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::History;
use super::git::Repository;
use super::judge::{Point, Prober, Side, follow};
use super::list::List;
use crate::cli::console;
use crate::remote::guest::qemu::{self, Guest};
use crate::remote::job::Job;
use crate::remote::kernels::build::Builder;
use crate::remote::store::Store;
use crate::results::{Measurement, ResultFile};
use crate::util::digest::digest;
use crate::util::files;

/// The most boots of one kernel for one decision, with a hardware clock.
pub const BUDGET: usize = 30;

/// What to run on each kernel, and which of its figures to follow.
pub struct Experiment<'a> {
    pub job: Job,
    pub guests: &'a qemu::Options,
    pub cmdline: &'a str,
    pub metric: Option<&'a str>,
    pub params: &'a [(String, String)],
}

impl Experiment<'_> {
    pub fn prepare(&self, kernel: &str) -> Result<Guest> {
        Guest::prepare(kernel, std::slice::from_ref(&self.job), self.guests)
    }

    pub fn figure<'r>(&self, result: &'r ResultFile) -> Result<Option<&'r Measurement>> {
        follow(&result.measurements, self.metric, self.params)
    }
}

pub enum Source {
    Kernels(List),
    Commits(Repository, Builder),
}

pub struct Lab<'a> {
    pub source: Source,
    pub experiment: Experiment<'a>,
    folder: PathBuf,
    store: Store,
    guests: BTreeMap<Point, Guest>,
    pub results: BTreeMap<Point, Vec<ResultFile>>,
    /// Why a point gives no figure.
    pub failures: BTreeMap<Point, String>,
    /// Not counting those whose results were kept from an earlier run.
    pub boots: usize,
}

impl<'a> Lab<'a> {
    pub fn new(source: Source, experiment: Experiment<'a>, folder: &Path) -> Result<Lab<'a>> {
        let (guests, results, failures) = Default::default();
        Ok(Lab {
            source,
            experiment,
            folder: folder.to_owned(),
            store: Store::open(folder)?,
            guests,
            results,
            failures,
            boots: 0,
        })
    }

    fn history(&self) -> &dyn History {
        match &self.source {
            Source::Kernels(list) => list,
            Source::Commits(repository, _) => repository,
        }
    }

    fn history_mut(&mut self) -> &mut dyn History {
        match &mut self.source {
            Source::Kernels(list) => list,
            Source::Commits(repository, _) => repository,
        }
    }

    /// What `--kernel` would name the point by. Built images are kept, so a commit is built once.
    fn kernel(&self, point: Point) -> Result<String> {
        let label = self.label(point);
        let Source::Commits(repository, builder) = &self.source else { return Ok(label) };
        let stem = self.folder.join(format!("{}-{}", &label[..12], &builder.digest()[..8]));
        let (image, log) = (stem.with_extension("image"), stem.with_extension("build.log"));
        if !image.exists() {
            console::note(&format!("building {} {}", &label[..12], repository.subject(point).unwrap_or_default()));
            repository.check_out(point)?;
            let built = builder.build(&repository.tree, &self.folder.join("build"), &log)?;
            files::write(
                &image,
                &files::read(&built.with_context(|| format!("it does not build; the log is in {}", log.display()))?)?,
            )?;
        }
        Ok(image.to_string_lossy().into_owned())
    }

    fn boot(&mut self, point: Point) -> Result<ResultFile> {
        if !self.guests.contains_key(&point) {
            self.guests.insert(point, self.experiment.prepare(&self.kernel(point)?)?);
        }
        let (guest, label) = (&self.guests[&point], self.label(point));
        let place = self.store.place(&format!("{label} boot {}", self.samples(point).len() + 1));
        let fingerprint = digest([&guest.digest, self.experiment.cmdline]);
        if let Some(result) = place.finished(&fingerprint) {
            return Ok(result);
        }
        console::note(&format!("booting {label}"));
        self.boots += 1;
        place.save(guest.measure(self.experiment.cmdline, &place.log)?, &fingerprint)
    }

    /// Boots the old end, unless that has been done, to see which clock the guests have and what is followed.
    pub fn first_result(&mut self) -> Result<ResultFile> {
        let [old, _] = self.ends();
        self.sample(old)?;
        self.results.get(&old).and_then(|results| results.first()).cloned().ok_or_else(|| self.end_failed())
    }

    pub fn end_failed(&self) -> anyhow::Error {
        let failed = self.ends().into_iter().find_map(|end| Some((self.label(end), self.failures.get(&end)?)));
        failed.map_or(anyhow!("an end gives no figure"), |(label, cause)| {
            anyhow!("both ends must give a figure, and {label} does not: {cause}")
        })
    }
}

impl Prober for Lab<'_> {
    fn sample(&mut self, point: Point) -> Result<Option<f64>> {
        let cause = match self.boot(point) {
            Err(error) if console::interrupted() => return Err(error),
            Err(error) => format!("{error:#}"),
            Ok(result) => match self.experiment.figure(&result)?.map(|figure| figure.value) {
                Some(value) => {
                    self.results.entry(point).or_default().push(result);
                    return Ok(Some(value));
                }
                None => result.skipped.first().map_or_else(
                    || {
                        format!(
                            "its result has no such figure; see --metric and --param. It has {}",
                            crate::util::text::distinct(result.measurements.iter().map(|figure| &*figure.metric))
                                .join(", ")
                        )
                    },
                    |skip| format!("{} was skipped: {}", skip.kind, skip.reason),
                ),
            },
        };
        console::note(&format!("no figure from {}: {cause}", self.label(point)));
        self.failures.insert(point, cause);
        Ok(None)
    }

    fn samples(&self, point: Point) -> Vec<f64> {
        self.results
            .get(&point)
            .into_iter()
            .flatten()
            .filter_map(|result| Some(self.experiment.figure(result).ok()??.value))
            .collect()
    }
}

impl History for Lab<'_> {
    fn ends(&self) -> [Point; 2] {
        self.history().ends()
    }

    fn next(&mut self) -> Result<Option<(Point, u32)>> {
        self.history_mut().next()
    }

    fn mark(&mut self, point: Point, side: Option<Side>) -> Result<()> {
        self.history_mut().mark(point, side)
    }

    fn suspects(&mut self) -> Result<(Vec<Point>, Point)> {
        self.history_mut().suspects()
    }

    fn label(&self, point: Point) -> String {
        self.history().label(point)
    }
}
