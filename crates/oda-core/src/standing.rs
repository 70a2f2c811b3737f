//! Changes to a chat as a whole: its title, its settings, archiving, and news of its background jobs.

use crate::state::TITLE_BYTES;
use crate::text::one_line;
use crate::{Accepted, Chat, Job, Record, Refusal, Settings};

/// The model hears of at most this many ended jobs at once.
const MAX_JOB_NEWS: usize = 32;

impl Chat {
    pub(crate) fn rename(&mut self, title: &str) -> Result<(), Refusal> {
        let title = one_line(title, 3 * TITLE_BYTES);
        if title.is_empty() {
            return Err(Refusal::invalid(
                "a title needs text that is not only spaces",
            ));
        }
        self.record(Record::Renamed { title });
        Ok(())
    }

    pub(crate) fn configure(&mut self, settings: Settings) -> Accepted {
        if settings != self.state.saved.settings {
            self.record(Record::Configured { settings });
        }
        Accepted::Done
    }

    pub(crate) fn archive(&mut self) -> Accepted {
        if !self.state.saved.archived {
            self.pause_goal();
            self.record(Record::Archived);
            self.stop(None);
        }
        Accepted::Done
    }

    pub(crate) fn unarchive(&mut self) -> Accepted {
        if self.state.saved.archived {
            self.record(Record::Unarchived);
        }
        Accepted::Done
    }

    pub(crate) fn check_not_archived(&self) -> Result<(), Refusal> {
        if self.state.saved.archived {
            Err(Refusal::archived())
        } else {
            Ok(())
        }
    }

    /// The end of a job wakes a waiting goal, and reaches the model at its next step.
    pub(crate) fn jobs_changed(&mut self, jobs: Vec<Job>) {
        let live = &mut self.live;
        for job in jobs.iter().filter(|job| !live.jobs.contains(job)) {
            if let Some(how) = &job.ended {
                live.waiting = None;
                if live.job_news.len() < MAX_JOB_NEWS {
                    live.job_news.push(format!(
                        "[Job {} ended ({how}): {}]",
                        job.id,
                        one_line(&job.command, 200)
                    ));
                }
            }
        }
        live.jobs = jobs;
    }
}
