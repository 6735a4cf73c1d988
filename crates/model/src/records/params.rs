//! The records of `iocost-params` and `hashd-params`. The result of both is `true`.

use serde::{Deserialize, Serialize};

use crate::extension::Extension;
use crate::iocost::{Model, Qos};
use crate::service::HashdParams;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IocostParamsRecord {
    /// `major:minor`.
    pub devnr: String,
    pub model: Model,
    pub qos: Qos,
    #[serde(rename = "isobench", default, skip_serializing_if = "Option::is_none")]
    pub extension: Option<Extension>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HashdRecord {
    #[serde(flatten)]
    pub params: HashdParams,
    #[serde(rename = "isobench", default, skip_serializing_if = "Option::is_none")]
    pub extension: Option<Extension>,
}
