//! Studies: a spec crossed into cells, which are played, stored and reported.

mod cell;
mod mean_backups;
mod play;
mod random_plans;
mod report;

mod spec;
mod subject;
mod sweep;
mod tables;
mod variant;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::config::Threads;
use crate::many::side_by_side;
use crate::{Error, Machine, Place, Progress, Scenario, figure, store};
use cell::{Cell, Stored};
use spec::Spec;
use subject::{Stage, Subject};
use tables::Tables;

/// A study, with its tasks and models loaded, and the folder that holds its results.
///
/// Each finished cell is stored at once, under a digest of all that decides its episodes. A study that is run
/// again takes up the cells that are missing, and a changed spec never meets a stale one.
pub struct Study {
    spec: Spec,
    place: Place,
    folder: PathBuf,
    /// For each task, one for each variant.
    subjects: Vec<Vec<Subject>>,
    cells: Vec<Cell>,
}

impl Study {
    /// The files of its [report](Self::report).
    pub const REPORTS: [&str; 5] =
        ["results.csv", "episodes.csv", "study.json", "report.html", "success.svg"];

    /// Reads a `spec` of task files, and all that it names. Nothing is written yet.
    pub fn open(spec: &Path, folder: &Path) -> Result<Self, Error> {
        Self::open_with(spec, folder, &[])
    }

    /// The same, where a task's `world` may name one of `scenarios`.
    pub fn open_with(spec: &Path, folder: &Path, scenarios: &[Arc<dyn Scenario>]) -> Result<Self, Error> {
        let (place, spec) = (Place::new(&spec.display().to_string(), 0), Spec::read(spec)?);
        let languages = subject::open_languages(&spec.variants)?;
        let mut subjects = Vec::new();
        for task in &spec.tasks {
            let world = task.world.as_ref().map(|name| {
                subject::find(name.get_ref(), scenarios).map_err(|cause| subgoal_graph::Error::Invalid {
                    place: spec.place_of(name.span().start),
                    cause,
                })
            });
            subjects.push(Subject::load_all(
                task,
                world.transpose()?,
                &spec.variants,
                &languages,
                spec.device,
            )?);
        }
        Ok(Self { cells: Cell::cross(&spec), subjects, spec, place, folder: folder.to_owned() })
    }

    /// The likely slips in its task files, each once, and what its figures cannot show.
    pub fn warnings(&self) -> BTreeSet<String> {
        let tasks = self.subjects.iter().flatten().filter_map(|subject| match &subject.stage {
            Stage::Files(task, _) => Some(task),
            Stage::World(_) => None,
        });
        tasks.flat_map(|task| task.warnings()).map(ToString::to_string).chain(self.caveats()).collect()
    }

    fn caveats(&self) -> Vec<String> {
        let tasks = self.spec.tasks.iter().zip(&self.subjects);
        let misleading = tasks.filter(|(_, subjects)| subjects.iter().any(Subject::hides_learned_risk));
        let caveat = |name: String| {
            format!(
                "The success rates of “{name}” are not those of a real world. Its model has learned risk that the skills \
                 do not state, but task files are played by their stated outcomes alone, so that risk never strikes. \
                 To measure it, study the world as a scenario."
            )
        };
        misleading.map(|(task, _)| caveat(task.name())).collect()
    }

    /// What each cell plays, in the order of their numbers.
    pub fn cells(&self) -> Vec<String> {
        self.cells.iter().map(|cell| cell.describe(&self.spec)).collect()
    }

    /// The numbers of the cells that the folder lacks.
    pub fn missing(&self) -> Result<Vec<usize>, Error> {
        let mut missing = Vec::new();
        for (number, cell) in self.cells.iter().enumerate() {
            missing.extend(Stored::read(&self.folder, &self.key(cell))?.is_none().then_some(number));
        }
        Ok(missing)
    }

    /// The files that it was read from: the spec, the tasks, and those in the folders of its networks.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let of_tasks =
            self.spec.tasks.iter().flat_map(|task| task.files.iter().chain(&task.model).chain(&task.policy));
        let of_variants = self
            .spec
            .variants
            .iter()
            .flat_map(|it| [&it.model, &it.policy, &it.verifier, &it.corrector])
            .flatten();
        let files =
            |path: &PathBuf| if path.is_dir() { store::files(path).to_vec() } else { vec![path.clone()] };
        let inputs: BTreeSet<_> =
            of_tasks.chain(of_variants).chain([&self.spec.path]).flat_map(files).collect();
        inputs.into_iter().collect()
    }

    fn cell(&self, number: usize) -> Result<&Cell, Error> {
        let cause = format!("there is no cell {number}; the cells are 0 to {}", self.cells.len() - 1);
        Ok(self
            .cells
            .get(number)
            .ok_or(subgoal_graph::Error::Invalid { place: self.place.clone(), cause })?)
    }

    /// Where a cell is stored, from the study's folder. The name follows from what the cell plays.
    pub fn cell_file(&self, number: usize) -> Result<PathBuf, Error> {
        Ok(cell::path(Path::new(""), &self.key(self.cell(number)?)))
    }

    /// Stores the bytes of a cell's file that was made elsewhere. It fails if they are not that cell.
    pub fn store(&self, number: usize, bytes: &[u8]) -> Result<(), Error> {
        Ok(Stored::decode(bytes, &self.folder, &self.key(self.cell(number)?))?.write(&self.folder)?)
    }

    fn key(&self, cell: &Cell) -> serde_json::Value {
        cell.key(&self.spec, &self.subjects[cell.task][cell.variant])
    }

    /// Plays and stores the cells numbered. As many run at once as the current rayon pool has threads, each on
    /// one thread, so that their latencies can be compared.
    pub fn run(&self, numbers: &[usize], progress: &(dyn Fn(Progress) + Sync)) -> Result<(), Error> {
        let (machine, total, done) =
            (Machine::this(), numbers.len() * self.spec.episodes.get(), AtomicUsize::new(0));
        let tick = || progress(Progress::new("playing", done.fetch_add(1, Ordering::Relaxed) + 1, total));
        self.share_out(numbers, machine.threads, |_, cell| {
            let (subject, pool) = (&self.subjects[cell.task][cell.variant], Threads::new(Some(1))?);
            let episodes = pool.install(|| play::cell(&self.spec, cell, subject, &tick))?;
            Ok(Stored::new(self.key(cell), machine.clone(), episodes).write(&self.folder)?)
        })
    }

    /// Has a process of its own play each of the cells numbered, so many at a time. That suits a simulator that cannot be
    /// shared between threads. `command(number)` must [`run`](Self::run) that cell of this study.
    pub fn run_in_processes(
        &self,
        numbers: &[usize],
        processes: usize,
        command: &(dyn Fn(usize) -> Command + Sync),
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<(), Error> {
        let done = AtomicUsize::new(0);
        self.share_out(numbers, processes, |number, cell| {
            let failed = |cause| Error::Process { cell: number, cause };
            let ended = command(number).output().map_err(|error| failed(error.to_string()))?;
            if !ended.status.success() {
                return Err(failed(format!(
                    "{}: {}",
                    ended.status,
                    String::from_utf8_lossy(&ended.stderr).trim()
                )));
            }
            Stored::read(&self.folder, &self.key(cell))?
                .ok_or_else(|| failed("it did not store the cell".into()))?;
            progress(Progress::new("cells", done.fetch_add(1, Ordering::Relaxed) + 1, numbers.len()));
            Ok(())
        })
    }

    /// Has so many threads `play` the cells numbered. After an error the others finish their cells, and take no more.
    fn share_out(
        &self,
        numbers: &[usize],
        workers: usize,
        play: impl Fn(usize, &Cell) -> Result<(), Error> + Sync,
    ) -> Result<(), Error> {
        numbers.iter().try_for_each(|&number| self.cell(number).map(drop))?;
        let is_new = !self.folder.join("cells").exists();
        if let Some(path) =
            Self::REPORTS.iter().map(|name| self.folder.join(name)).find(|path| is_new && path.exists())
        {
            return Err(subgoal_learn::Error::Taken { path, cause: "no study wrote it".into() }.into());
        }
        Stored::check_writable(&self.folder)?;
        let has_failed = AtomicBool::new(false);
        let work = |place: usize| match has_failed.load(Ordering::Relaxed) {
            true => Ok(()),
            false => play(numbers[place], &self.cells[numbers[place]])
                .inspect_err(|_| has_failed.store(true, Ordering::Relaxed)),
        };
        side_by_side(numbers.len(), workers, work)?.into_iter().collect()
    }

    /// Writes the tables and the report from the stored cells, and returns the findings in words.
    pub fn report(&self) -> Result<Vec<String>, Error> {
        let read = |(number, cell): (usize, &Cell)| {
            let cause = format!("cell {number} has not been run");
            let missing = subgoal_graph::Error::Invalid { place: self.place.clone(), cause };
            Ok((*cell, Stored::read(&self.folder, &self.key(cell))?.ok_or(missing)?))
        };
        let cells = self.cells.iter().enumerate().map(read).collect::<Result<_, Error>>()?;
        let tables = Tables::new(&self.spec, cells);
        let overview = report::overview(&tables);
        let files = [
            tables.cell_table()?,
            tables.episode_table()?,
            tables.manifest()?.into(),
            report::page(&tables, &overview, &self.caveats())?.into(),
            figure(&overview, 2)?.into(),
        ];
        Self::REPORTS
            .iter()
            .zip(files)
            .try_for_each(|(name, bytes)| store::write(&self.folder.join(name), &bytes))?;
        Ok([report::findings(&tables), self.caveats()].concat())
    }
}
