//! Rules about where work may run, and where it had better.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A `constraint` block: a rule that a node must meet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Constraint {
    pub l_target: String,
    pub r_target: String,
    pub operand: String,
}

impl std::fmt::Display for Constraint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(format!("{} {} {}", self.l_target, self.operand, self.r_target).trim())
    }
}

/// An `affinity` block: a rule that makes a node more or less likely.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Affinity {
    pub l_target: String,
    pub r_target: String,
    pub operand: String,
    pub weight: i8,
}

impl Default for Affinity {
    fn default() -> Self {
        Self { l_target: String::new(), r_target: String::new(), operand: String::new(), weight: 50 }
    }
}

/// A `spread` block: an attribute over whose values allocations are shared out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct Spread {
    pub attribute: String,
    pub weight: i8,
    pub spread_target: Vec<SpreadTarget>,
}

impl Default for Spread {
    fn default() -> Self {
        Self { attribute: String::new(), weight: 50, spread_target: Vec::new() }
    }
}

/// The share of one such value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct SpreadTarget {
    pub value: String,
    pub percent: u8,
}
