//! The job grammar: `KIND[:GROUP]...`, where a group is `KEY[=VALUE],...`.

mod benchmark;
mod layout;
mod protection;
mod rules;
mod service;
mod sweep;

use isobench_model::parse;
use isobench_model::spec::{JobSpec, Kind, PropGroup, SpecError, parse_group};

pub use self::benchmark::benchmark;
pub use self::layout::{layout, pdf_file};
pub use self::rules::{notices, rules};
pub use self::sweep::{adaptive_props, can_share_probes, probe_list, qos_override, tuning_spec};

pub fn job_spec(text: &str) -> Result<JobSpec, SpecError> {
    let mut parts = text.split(':');
    let typed = parts.next().unwrap_or_default().trim();
    let mut kinds = Kind::BENCHMARKS.into_iter().chain([Kind::MergeInfo]);
    let kind =
        kinds.find(|kind| kind.name().eq_ignore_ascii_case(typed)).ok_or_else(|| SpecError::UnknownKind {
            typed: typed.to_owned(),
            advice: parse::suggest(typed, &Kind::BENCHMARKS.map(Kind::name)),
        })?;
    let mut spec = JobSpec { props: parts.map(parse_group).collect(), ..JobSpec::new(kind) };
    for group in &mut spec.props {
        spec.id = group.remove("id").or(spec.id.take());
        spec.passive = group.remove("passive").or(spec.passive.take());
    }
    if spec.props.is_empty() {
        spec.props.push(PropGroup::new());
    }
    Ok(spec)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn id_and_passive_survive_later_groups() {
        let spec: JobSpec = job_spec("protection:id=a,passive=io:scenario=mem-hog,,load=1,load=0.8").unwrap();
        assert_eq!((spec.id.as_deref(), spec.passive.as_deref()), (Some("a"), Some("io")));
        assert_eq!(spec.props, [PropGroup::new(), parse_group("scenario=mem-hog,load=0.8")]);
    }

    #[test]
    fn typos_get_the_nearest_name() {
        assert!(job_spec("storge").unwrap_err().to_string().contains("did you mean \"storage\""));
        let spec: JobSpec = job_spec("storage:lops=1").unwrap();
        let mut reader = spec.first_group();
        assert_eq!(reader.get("loops", parse::number), Ok(None));
        assert!(reader.finish().unwrap_err().to_string().contains("did you mean \"loops\""));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_printed_spec_reads_back(groups in "(:((id|passive|a|é)(=[a-z=%]{0,3})?,?){0,3}){0,3}") {
            let spec = job_spec(&format!("iocost-qos{groups}")).unwrap();
            prop_assert_eq!(job_spec(&spec.to_string()), Ok(spec));
        }
    }
}
