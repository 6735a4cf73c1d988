//! Makes a job of a record.

use isobench_model::annex::{Annex, BENCH_VERSION};
use isobench_model::job::Job;
use isobench_model::records::QosRecord;
use isobench_model::service::HashdParams;
use isobench_model::sysinfo::Sysinfo;
use isobench_model::units::{Span, UnixTime};
use serde::Serialize;

use crate::benchmark::Benchmark;
use crate::error::BenchError;
use crate::qos::adaptive;
use crate::session::Session;
use crate::{memory, requirements, search};

/// How often a job that went wrong is started again. `iocost-qos` has its own `retries`.
const JOB_RETRIES: u32 = 2;

/// What goes around a record to make it a job.
#[derive(Clone, Copy)]
pub(crate) struct Envelope<'a> {
    pub benchmark: &'a Benchmark,
    pub start: UnixTime,
    pub hashd: Option<HashdParams>,
}

impl Envelope<'_> {
    /// The record keeps the warnings of the tries that failed too.
    pub fn measure<R: Serialize>(
        self,
        session: &mut Session,
        measure: impl FnMut(&mut Session) -> Result<R, BenchError>,
        annex_of: fn(&mut R) -> &mut Option<Annex>,
    ) -> Result<Job, BenchError> {
        let mut record = session.retrying(JOB_RETRIES, measure)?;
        if let Some(annex) = annex_of(&mut record) {
            annex.warnings = std::mem::take(session.warnings());
        }
        self.seal(session, &record)
    }

    pub fn seal_sweep(self, session: &mut Session, record: &QosRecord) -> Result<Job, BenchError> {
        let mut job = self.seal(session, record)?;
        if let Some(trials) = record.isobench.as_ref().and_then(|annex| annex.search.as_ref()) {
            job.spec.props = search::props_of(trials);
        } else if session.is_adaptive {
            job.spec.props = adaptive::props_of(record);
        }
        Ok(job)
    }

    fn seal(self, session: &mut Session, record: &impl Serialize) -> Result<Job, BenchError> {
        session.inspect()?;
        let sysreqs = requirements::of(self.benchmark.spec.kind, self.benchmark.enforce);
        let sysinfo = Sysinfo {
            bench_version: BENCH_VERSION.to_owned(),
            sysreqs_missed: requirements::missed(session, &sysreqs),
            sysreqs,
            sysreqs_report: Some(session.machine.report.clone()),
            iocost: session.machine.iocost.clone(),
            hashd: self.hashd,
            mem: memory::sizes(session),
            swappiness: session.machine.swappiness,
            zswap_enabled: session.machine.zswap_enabled,
        };
        Ok(Job::new(self.benchmark.spec.clone(), Span(self.start, session.now()), &sysinfo, record)?)
    }
}
