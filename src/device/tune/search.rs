//! The search of one kernel's schedules: by the clock on hardware, and by counts on the simulator.

use std::sync::Arc;
use std::time::Instant;

use fusemat_codegen::Schedule;
use fusemat_codegen::schedule::Knob;

use super::report::{Outcome, Ranked, Searched};
use super::trial::Trial;
use super::{race, say};
use crate::plan::{Blueprint, Generated, Schedules};
use crate::runtime::simulator::{Counts, Simulator};
use crate::{Plan, Result};

pub(super) struct Search<'a> {
    trial: &'a Trial<'a>,
    kernel: &'a Generated,
    deadline: Instant,
    /// The digests of all the kernels of each plan so far. A schedule that changes no code is no candidate.
    seen: Vec<Vec<[u8; 32]>>,
    searched: Searched,
}

impl<'a> Search<'a> {
    /// A search for the kernel at this position of the plan. No candidate starts after the deadline.
    pub fn new(trial: &'a Trial, position: usize, kernel: &'a Generated, deadline: Instant) -> Search<'a> {
        let searched = Searched::new(position, kernel);
        Search { trial, kernel, deadline, seen: vec![digests(&trial.sized(&trial.default))], searched }
    }

    /// Settles one choice after another, each by a race with the best so far, and then races that with the default.
    pub fn by_clock(mut self) -> Result<Searched> {
        let (trial, space) = (self.trial, &self.kernel.code.space);
        let (mut best, mut best_plan) = (space.default, trial.default.clone());
        for knob in Knob::ALL {
            for candidate in space.candidates(&best, *knob) {
                let Some(plan) = self.admit(&candidate) else { continue };
                let (gain, wins) =
                    race::screen(|second| trial.time(if second { &plan } else { &best_plan }))?;
                self.progress(&candidate, &format!("{gain:.2}× as fast as the best so far"));
                if wins {
                    (best, best_plan) = (candidate, plan);
                }
            }
        }
        if best != space.default
            && let Some(seconds) =
                race::confirm(|second| trial.time(if second { &best_plan } else { &trial.default }))?
        {
            self.searched.outcome = Outcome::Won { schedule: best, seconds };
        }
        Ok(self.searched)
    }

    /// Ranks the default and the schedules that differ from it in one choice.
    pub fn by_counts(mut self, simulator: &Simulator, default: Counts) -> Searched {
        let space = &self.kernel.code.space;
        let mut ranking = vec![Ranked::new(space.default, default)];
        for candidate in Knob::ALL.iter().flat_map(|knob| space.candidates(&space.default, *knob)) {
            simulator.take_profile();
            if self.admit(&candidate).is_some() {
                self.progress(&candidate, "counted");
                ranking.push(Ranked::new(candidate, take_counts(simulator)));
            }
        }
        ranking.sort_by_key(|ranked| ranked.costs);
        Searched { outcome: Outcome::Ranked(ranking), ..self.searched }
    }

    /// The plan with this schedule, if there is time for it, and its code is new and gives the right answer.
    fn admit(&mut self, schedule: &Schedule) -> Option<Arc<Blueprint>> {
        if Instant::now() >= self.deadline {
            self.searched.finished = false;
            return None;
        }
        let plan = self.trial.plan(&Schedules::from([(self.kernel.key.clone(), schedule.fields())]));
        let digests = digests(&self.trial.sized(&plan));
        if self.seen.contains(&digests) {
            return None;
        }
        self.seen.push(digests);
        self.searched.tried += 1;
        let fault = match self.trial.is_right(&plan) {
            Ok(true) => return Some(plan),
            Ok(false) => "its answer differs from the default's".into(),
            Err(error) => error.to_string(),
        };
        self.progress(schedule, &format!("rejected, as {fault}"));
        self.searched.rejected += 1;
        None
    }

    fn progress(&self, schedule: &Schedule, news: &str) {
        let Searched { position, default, .. } = &self.searched;
        say(format_args!("tuning kernel {position} with {}: {news}", schedule.changes_from(default)));
    }
}

/// All that the simulator has counted since it was last asked.
pub(super) fn take_counts(simulator: &Simulator) -> Counts {
    simulator.take_profile().iter().map(|kernel| kernel.counts).sum()
}

fn digests(plan: &Plan) -> Vec<[u8; 32]> {
    plan.generated().map(|(_, kernel)| kernel.digest).collect()
}
