//! What all the sources say together, before any setting is read from it.

use super::section::Values;
use super::team::Team;
use super::variables::Variables;

pub struct Merged {
    pub values: Values,
    pub team: Team,
    /// The environment and the env file, in that order.
    pub sources: [Variables; 2],
    /// The environment over the env file.
    pub settings: Variables,
    /// The same with the file's values uncut, for settings that name a variable with a secret.
    pub variables: Variables,
    /// Warnings, to be logged once logging has started.
    pub notes: Vec<String>,
}
