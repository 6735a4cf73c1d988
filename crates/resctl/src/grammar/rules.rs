//! The properties of an `iocost-tune` job: `iocost-tune:OPTIONS:name=NAME,RULE:...`.

use isobench_analysis::tune::rules::{
    DEFAULT_PERCENTILE, DEFAULT_SCALE_MAX, DEFAULT_SCALE_MIN, QUARTERS, Rule, Rules, default_name,
    default_rules,
};
use isobench_analysis::tune::{MAX_VRATE, VrateSpan};
use isobench_model::parse;
use isobench_model::parse::BadValue;
use isobench_model::percentile::{LATENCY_PERCENTILES, Percentile};
use isobench_model::series::SeriesName;
use isobench_model::spec::{JobSpec, PropGroup, PropReader, SpecError};
use isobench_model::tune::Target;

const RULES: &str = "vrate=LO-HI, mof=max, amof=max, amof=max-vrate, amof-delta=min, isolation, \
                     isolated-bandwidth, rlat-P=LO-HI or wlat-P=LO-HI";

pub fn rules(spec: &JobSpec) -> Result<Rules, SpecError> {
    let mut options = spec.first_group();
    let scale_min = options.get("scale-min", scale)?.unwrap_or(DEFAULT_SCALE_MIN);
    let scale_max = options.get("scale-max", scale)?.unwrap_or(DEFAULT_SCALE_MAX);
    let mut extra_series = Vec::new();
    for key in spec.props.iter().take(1).flat_map(PropGroup::keys) {
        if let Some(name) = SeriesName::parse(key) {
            if options.get(key, parse::boolean)? == Some(true) {
                extra_series.push(name);
            }
        } else if key == "name" || is_rule_key(key) {
            let advice = "rules go in later groups, as in iocost-tune::name=mine,mof=max".to_owned();
            return Err(SpecError::UnknownProperty { key: key.clone(), advice });
        }
    }
    options.finish()?;
    if scale_min > scale_max {
        let problem = format!("scale-min ({scale_min}) is above scale-max ({scale_max}); set both");
        return Err(SpecError::Inconsistent(problem));
    }

    let mut rules: Vec<Rule> = Vec::new();
    for group in spec.later_groups() {
        let rule = parse_rule(group)?;
        if rules.iter().any(|earlier| earlier.name == rule.name) {
            return Err(SpecError::Inconsistent(format!("two rules are named {:?}; rename one", rule.name)));
        }
        rules.push(rule);
    }
    if rules.is_empty() {
        rules = default_rules();
    }
    let window = VrateSpan { low: 100.0 * scale_min, high: 100.0 * scale_max };
    Ok(Rules { window, extra_series, list: rules })
}

/// A line for each limit that was likely meant in percent, and is not read so.
pub fn notices(spec: &JobSpec) -> Vec<String> {
    let notice = |key: &str| {
        let text = spec.props.first()?.get(key)?;
        let scale = parse::number(text).ok().filter(|scale| *scale > 2.0)?;
        Some(format!(
            "{key}={text} is taken as {}%; if you meant {text}%, write {key}={text}%",
            100.0 * scale
        ))
    };
    ["scale-min", "scale-max"].into_iter().filter_map(notice).collect()
}

fn is_rule_key(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["vrate", "mof", "amof", "amof-delta", "isolation", "isolated-bandwidth"].contains(&key.as_str())
        || key
            .split_once('-')
            .is_some_and(|(prefix, rest)| matches!(prefix, "rlat" | "wlat") && !rest.contains('-'))
}

fn parse_rule(group: &PropGroup) -> Result<Rule, SpecError> {
    let keys: Vec<&String> = group.keys().filter(|key| is_rule_key(key)).collect();
    let [key] = keys[..] else {
        let found: Vec<&String> = group.keys().collect();
        let problem =
            format!("each group after the options takes one rule, but one has {found:?}; use {RULES}");
        return Err(SpecError::Inconsistent(problem));
    };
    let mut reader = PropReader::new(group);
    let name = reader.get("name", |text| Ok(text.to_owned()))?.filter(|name| !name.is_empty());
    let mut target = reader
        .get(key, |value| parse_target(&key.to_ascii_lowercase(), value))?
        .ok_or_else(|| SpecError::Inconsistent(format!("use {RULES}")))?;
    if let Target::VrateRange(_, (read, write)) = &mut target {
        for (key, slot) in [("rpct", read), ("wpct", write)] {
            *slot = reader.get(key, percentile_or_off)?.unwrap_or(Some(DEFAULT_PERCENTILE));
        }
    }
    reader.finish()?;
    let name = name.or_else(|| default_name(&target).map(str::to_owned));
    let name =
        name.ok_or_else(|| SpecError::Inconsistent(format!("the rule {key} needs a name; add name=NAME")))?;
    Ok(Rule { name, target })
}

fn parse_target(key: &str, value: &str) -> Result<Target, BadValue> {
    match (key, value) {
        ("mof", "max") => Ok(Target::MOFMax),
        ("mof", _) => Err(BadValue::new(value, "max")),
        ("amof", "max") => Ok(Target::AMOFMax),
        ("amof", "max-vrate") => Ok(Target::AMOFMaxVrate),
        ("amof", _) => Err(BadValue::new(value, "max or max-vrate")),
        ("amof-delta", "min") | ("isolation", "") => Ok(Target::AMOFDeltaMin),
        ("amof-delta", _) => Err(BadValue::new(value, "min")),
        ("isolated-bandwidth", "") => Ok(Target::IsolatedBandwidth),
        ("isolation" | "isolated-bandwidth", _) => {
            Err(BadValue::new(value, "empty: this rule takes no value"))
        }
        ("vrate", _) => range(value, parse::number_within(0.0, MAX_VRATE))
            .map(|vrates| Target::VrateRange(vrates, (None, None)))
            .ok_or_else(|| BadValue::new(value, format!("a range such as 75-100, within 0-{MAX_VRATE}"))),
        _ => parse_latency_target(key, value),
    }
}

fn parse_latency_target(key: &str, value: &str) -> Result<Target, BadValue> {
    let name = SeriesName::parse(&format!("{key}-mean"))
        .ok_or_else(|| BadValue::new(key, format!("a latency at {}", known_percentiles())))?;
    let quarter = QUARTERS.into_iter().find(|(quarter, _)| *quarter == value).map(|(_, shares)| shares);
    let shares = quarter.or_else(|| range(value, parse::fraction).filter(|(_, high)| *high <= 1.0));
    let shares =
        shares.ok_or_else(|| BadValue::new(value, "q1 to q4, or a range such as 0.5-0.75 within 0-1"))?;
    Ok(Target::LatRange(name, shares))
}

/// Parses `LO-HI`, in order and not ending at 0.
fn range(text: &str, bound: impl Fn(&str) -> Result<f64, BadValue>) -> Option<(f64, f64)> {
    let (low, high) = text.split_once('-')?;
    Some((bound(low).ok()?, bound(high).ok()?)).filter(|(low, high)| low <= high && *high > 0.0)
}

fn percentile_or_off(text: &str) -> Result<Option<Percentile>, BadValue> {
    if parse::number(text) == Ok(0.0) {
        return Ok(None);
    }
    text.parse().map(Some).map_err(|_| BadValue::new(text, format!("0 or {}", known_percentiles())))
}

fn known_percentiles() -> String {
    format!("one of the percentiles {}", LATENCY_PERCENTILES.map(<&str>::from).join(", "))
}

fn scale(text: &str) -> Result<f64, BadValue> {
    let scale = parse::fraction(text).ok().filter(|scale| *scale > 0.0 && 100.0 * scale <= MAX_VRATE);
    scale.ok_or_else(|| {
        BadValue::new(text, format!("a scale such as 0.5 or 50%, above 0 and up to {MAX_VRATE}%"))
    })
}
