//! The `key=value` words of `io.cost.model` and `io.cost.qos`, in any order.

use std::collections::BTreeMap;

use crate::iocost::{IocostParams, Model, Qos};
use crate::units::Micros;

const QOS_KEYS: [&str; 6] = ["rpct", "rlat", "wpct", "wlat", "min", "max"];
/// The largest whole number that an `f64` holds exactly, and far beyond any disk.
const MOST: f64 = (1u64 << 53) as f64;

pub(super) fn parameter(key: &str) -> Option<&'static str> {
    Model::NAMES.into_iter().chain(QOS_KEYS).find(|name| name.eq_ignore_ascii_case(key))
}

/// Whether the kernel takes this key on either line.
pub(super) fn is_key(key: &str) -> bool {
    parameter(key).is_some() || ["enable", "ctrl", "model", "flushiops"].contains(&key)
}

#[derive(Clone, Default)]
pub(super) struct Values {
    numbers: BTreeMap<&'static str, f64>,
    has_flushes: bool,
    pub is_enabled: bool,
}

impl Values {
    pub fn unknown(key: &str) -> String {
        let (model, qos) = (Model::NAMES.join(", "), QOS_KEYS.join(", "));
        format!("{key:.40} is not a parameter; those of the model are {model}, and those of the QoS {qos}")
    }

    pub fn take(&mut self, key: &str, text: &str) -> Result<(), String> {
        let Some(name) = parameter(key) else {
            self.has_flushes |= key == "flushiops" && text != "0";
            self.is_enabled |= key == "enable" && text == "1";
            return if is_key(key) { Ok(()) } else { Err(Self::unknown(key)) };
        };
        let has_decimals = ["rpct", "wpct", "min", "max"].contains(&name);
        let is_plain = text.chars().all(|c| c.is_ascii_digit() || (c == '.' && has_decimals));
        let value = text.parse().ok().filter(|value| is_plain && *value <= MOST).ok_or_else(|| {
            let wanted = if has_decimals { "a percentage such as 95.00" } else { "a whole number" };
            format!(
                "{name} is {text:.40}; write it as the kernel takes it: {wanted}, with no unit or separator"
            )
        })?;
        match self.numbers.insert(name, value) {
            Some(earlier) if earlier != value => Err(format!(
                "{name} is {value} here and {earlier} above; keep one set of parameters for each disk"
            )),
            _ => Ok(()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    pub fn has_model(&self) -> bool {
        Model::NAMES.iter().any(|name| self.numbers.contains_key(name))
    }

    /// As [`Self::finish`], for values that leave the model to the kernel.
    pub fn with_kernels_model(&self) -> Result<(IocostParams, Vec<String>), String> {
        let note = "it has no model, so the kernel's own stands in, which is a guess for any disk; that of an SSD is shown";
        let mut whole = self.clone();
        whole
            .numbers
            .extend(Model::NAMES.into_iter().zip(Model::OF_KERNEL.values().map(|value| value as f64)));
        let (params, mut notes) = match self.is_empty() {
            true => (IocostParams { model: Model::OF_KERNEL, qos: Qos::OF_KERNEL }, Vec::new()),
            false => whole.finish()?,
        };
        notes.insert(0, note.to_owned());
        Ok((params, notes))
    }

    /// Returns the parameters, and a note for whatever is not as the text has it.
    pub fn finish(&self) -> Result<(IocostParams, Vec<String>), String> {
        let lacking = |names: [&'static str; 6]| -> Vec<_> {
            names.into_iter().filter(|name| !self.numbers.contains_key(name)).collect()
        };
        if let lacking @ [_, ..] = &lacking(Model::NAMES)[..] {
            return Err(format!(
                "the model lacks {}; give the whole line of io.cost.model",
                lacking.join(", ")
            ));
        }
        let (usual, note) = match &lacking(QOS_KEYS)[..] {
            [] => (Qos::OF_KERNEL, None),
            all if all.len() == QOS_KEYS.len() => {
                (Qos::PINNED, Some("it has no QoS, so vrate is held at 100%".to_owned()))
            }
            some => (
                Qos::OF_KERNEL,
                Some(format!("it lacks {}, so the kernel's defaults stand in", some.join(", "))),
            ),
        };
        let number = |name, usual: f64| self.numbers.get(name).copied().unwrap_or(usual);
        let time = |name, usual: Micros| Micros(number(name, usual.0 as f64) as u64);
        let qos = Qos {
            rpct: number("rpct", usual.rpct),
            rlat: time("rlat", usual.rlat),
            wpct: number("wpct", usual.wpct),
            wlat: time("wlat", usual.wlat),
            min: number("min", usual.min),
            max: number("max", usual.max),
        };
        let params = IocostParams {
            model: Model::from_values(Model::NAMES.map(|name| self.numbers[name] as u64)),
            qos,
        };
        let flushes = self.has_flushes.then(|| "flushiops is left out, so flushes cost nothing".to_owned());
        match params.flaw() {
            Some(flaw) => Err(format!("it has {flaw}; correct that value")),
            None => {
                let misfit = params.misfit().map(|misfit| format!("it has {misfit}"));
                Ok((params, note.into_iter().chain(flushes).chain(misfit).collect()))
            }
        }
    }
}
