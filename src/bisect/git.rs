//! A history that `git bisect` narrows, in a work tree of our own.
//!
//! The tree belongs to a clone that borrows the user's objects. A linked worktree would do too, but it would be
//! registered in the user's repository, and stay so after a crash.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::History;
use super::judge::{Point, Side};
use crate::kernel::external::{GIT, output_of};

pub struct Repository {
    pub tree: PathBuf,
    /// The commits met so far; a point is a place in this list. The first two are the ends.
    commits: Vec<String>,
    /// What `git bisect` said last.
    said: String,
}

fn git(folder: &Path) -> Result<std::process::Command> {
    let mut command = GIT.command()?;
    command
        .arg("-C")
        .arg(folder)
        .args(["-c", "advice.detachedHead=false", "-c", "core.hooksPath=/dev/null"])
        .env("LC_ALL", "C");
    for inherited in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(inherited);
    }
    Ok(command)
}

fn run(folder: &Path, arguments: &[&str]) -> Result<String> {
    Ok(output_of(git(folder)?.args(arguments))?.trim().to_owned())
}

impl Repository {
    pub fn open(repo: &Path, [good, bad]: [&str; 2], paths: &[String], tree: PathBuf) -> Result<Repository> {
        let common = run(repo, &["rev-parse", "--path-format=absolute", "--git-common-dir"])
            .with_context(|| format!("{} is not a git repository", repo.display()))?;
        let resolve = |name: &str| {
            run(repo, &["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")])
                .ok()
                .with_context(|| format!("the repository has no commit {name:?}"))
        };
        let commits = vec![resolve(good)?, resolve(bad)?];
        let ordered =
            commits[0] != commits[1] && run(repo, &["merge-base", "--is-ancestor", &commits[0], &commits[1]]).is_ok();
        ensure!(
            ordered,
            "--good {good} is not an ancestor of --bad {bad}; --good is the older one, even when the change is an improvement"
        );
        if !tree.join(".git").exists() {
            std::fs::create_dir_all(&tree)?;
            run(&tree, &["init", "--quiet"])?;
        }
        crate::util::files::write(
            &tree.join(".git/objects/info/alternates"),
            format!("{common}/objects\n").as_bytes(),
        )?;
        if Path::new(&common).join("shallow").exists() {
            std::fs::copy(Path::new(&common).join("shallow"), tree.join(".git/shallow"))?;
        }
        // Only we use this tree, under a lock, so a lock of git's is from a run that was killed.
        let _ = std::fs::remove_file(tree.join(".git/index.lock"));
        let mut repository = Repository { tree, commits, said: String::new() };
        if run(&repository.tree, &["rev-parse", "--verify", "--quiet", "HEAD"]).is_err() {
            repository.check_out(Point(0))?;
        }
        // A rerun starts again, and finds the figures of the steps that were finished.
        run(&repository.tree, &["bisect", "reset", "HEAD"])?;
        let (good, bad) = (repository.commits[0].clone(), repository.commits[1].clone());
        repository.bisect(
            &[
                &["start", "--no-checkout", &bad, &good, "--"],
                paths.iter().map(String::as_str).collect::<Vec<_>>().as_slice(),
            ]
            .concat(),
        )?;
        Ok(repository)
    }

    fn bisect(&mut self, arguments: &[&str]) -> Result<()> {
        let output = git(&self.tree)?.arg("bisect").args(arguments).output()?;
        self.said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(!self.said.contains("No testable commit"), "no commit between the ends touches --path");
        ensure!(
            output.status.success() || self.said.contains("only 'skip'ped commits left"),
            "git bisect failed: {}",
            crate::util::text::last_lines(&self.said, 4)
        );
        Ok(())
    }

    fn point(&mut self, commit: &str) -> Point {
        self.commits.extend((!self.commits.iter().any(|known| known == commit)).then(|| commit.to_owned()));
        Point(self.commits.iter().position(|known| known == commit).expect("it was just added"))
    }

    pub fn check_out(&self, point: Point) -> Result<()> {
        run(&self.tree, &["checkout", "--quiet", "--force", "--detach", &self.commits[point.0]]).map(drop)
    }

    pub fn subject(&self, point: Point) -> Option<String> {
        run(&self.tree, &["log", "-1", "--format=%s", &self.commits[point.0]]).ok()
    }
}

impl History for Repository {
    fn ends(&self) -> [Point; 2] {
        [Point(0), Point(1)]
    }

    fn next(&mut self) -> Result<Option<(Point, u32)>> {
        let Some((_, rest)) = self.said.split_once("Bisecting:") else { return Ok(None) };
        let left = rest.split_once("roughly ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok()).unwrap_or(0);
        let commit = run(&self.tree, &["rev-parse", "BISECT_HEAD"])?;
        Ok(Some((self.point(&commit), left)))
    }

    fn mark(&mut self, point: Point, side: Option<Side>) -> Result<()> {
        let word = side.map_or("skip", |side| if side == Side::Old { "good" } else { "bad" });
        self.bisect(&[word, &self.commits[point.0].clone()])
    }

    fn suspects(&mut self) -> Result<(Vec<Point>, Point)> {
        let is_commit = |word: &&str| word.len() >= 40 && word.bytes().all(|digit| digit.is_ascii_hexdigit());
        let mut commits: Vec<String> = match self.said.split_once("could be any of") {
            Some((_, list)) => list.split_whitespace().filter(is_commit).map(str::to_owned).collect(),
            None => vec![run(&self.tree, &["rev-parse", "refs/bisect/bad"])?],
        };
        let depth = |commit: &String| {
            run(&self.tree, &["rev-list", "--count", &format!("{}..{commit}", self.commits[0])])
                .ok()?
                .parse::<u64>()
                .ok()
        };
        commits.sort_by_cached_key(depth);
        let parent =
            run(&self.tree, &["rev-parse", &format!("{}^", commits.first().context("git bisect named no commit")?)])?;
        Ok((commits.iter().map(|commit| self.point(commit)).collect(), self.point(&parent)))
    }

    fn label(&self, point: Point) -> String {
        self.commits[point.0].clone()
    }
}
