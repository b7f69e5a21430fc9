//! Coverage: what each process has measured, and the figure that the merged data gives.

use serde::{Deserialize, Serialize};

use super::PartId;

/// Says that a process measured coverage, and what became of its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Measurement {
    pub part: PartId,
    /// The process's whole data has reached the driver. A resident worker delivers the data of all
    /// its assignments when it exits.
    pub delivered: bool,
}

/// The merged coverage of one part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Coverage {
    /// The part's name, or null in a run of one part.
    pub part: Option<String>,
    /// Null if no data was merged.
    pub percent: Option<f64>,
    /// The project's floors in words, such as `90%` or `lines 90%, branches 80%`.
    pub floor: Option<String>,
    /// Null if there is no floor, or the figure is not complete.
    pub floor_met: Option<bool>,
    /// The figure comes from the data of all the part's tests, as a plain run's figure does.
    pub complete: bool,
    /// What the tool said about a floor that is not met.
    pub message: Option<String>,
    /// Why data is missing, or was not merged. A run with such an error never exits with 0.
    pub error: Option<String>,
    pub least_covered: Vec<FileCoverage>,
    /// The folder of the reports, if the results folder has them.
    pub reports: Option<String>,
}

/// How many of one file's lines ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileCoverage {
    pub file: String,
    pub lines: u32,
    pub covered: u32,
}

impl Coverage {
    pub fn is_under_floor(&self) -> bool {
        self.floor_met == Some(false)
    }

    /// The figure and the floor, as in `87.5%, under the floor of 90%`.
    pub fn headline(&self) -> String {
        let Some(percent) = self.percent else { return "unknown".into() };
        match (&self.floor, self.floor_met) {
            (Some(floor), Some(true)) => format!("{percent}%, which meets the floor ({floor})"),
            (Some(floor), Some(false)) => format!("{percent}%, under the floor ({floor})"),
            (None, Some(false)) => format!("{percent}%, under the floor"),
            (Some(floor), None) => {
                format!("{percent}%, partial: the floor ({floor}) is not judged")
            }
            (None, _) if self.complete => format!("{percent}%"),
            (None, _) => format!("{percent}%, partial"),
        }
    }
}

impl FileCoverage {
    pub fn percent(&self) -> f64 {
        100.0 * f64::from(self.covered) / f64::from(self.lines.max(1))
    }
}
