//! `dashboard`: a live page on loopback. It only reads, and only while a page asks.

mod figures;
mod server;

use std::path::PathBuf;
use std::sync::Arc;

use self::figures::Figures;
use super::schema::Place;
use crate::call::Service;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Dashboard {
    #[command(flatten)]
    place: Place,
    /// On 127.0.0.1 [default: any that is free]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Show the replies of mssql_diagnose that are in this JSON Lines file, and connect to nothing
    #[arg(long, value_name = "FILE")]
    pub sample: Option<PathBuf>,
}

impl Dashboard {
    pub async fn run(self, service: &Arc<Service>) -> Result<()> {
        let target = self.place.target();
        // A connection that does not exist is an error now, and not on the page.
        service.local_database(&target)?;
        server::serve(self.port, Figures::live(service.clone(), target)).await
    }

    pub async fn run_on_sample(&self, path: &std::path::Path) -> Result<()> {
        server::serve(self.port, Figures::sample(path)?).await
    }
}
