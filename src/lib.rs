pub mod config;
pub mod error;
pub mod guard;
pub mod json;
pub mod text;
