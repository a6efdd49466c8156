//! The little that is read of the genesis file in a node's home.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Genesis {
    pub(crate) chain_id: String,
    #[serde(default)]
    initial_height: serde_json::Value,
}

impl Genesis {
    fn read(path: PathBuf) -> Option<Genesis> {
        serde_json::from_reader(BufReader::new(File::open(path).ok()?)).ok()
    }

    /// The one in the home that has this `data` folder.
    pub(crate) fn beside(data: &Path) -> Option<Genesis> {
        data.ends_with("data")
            .then(|| Genesis::read(data.with_file_name("config").join("genesis.json")))?
    }

    /// The one of the node whose home holds `folder`, or one that lies beside it.
    pub(crate) fn near(folder: &Path) -> Option<Genesis> {
        let in_homes =
            folder.ancestors().skip(1).take(2).map(|home| home.join("config/genesis.json"));
        in_homes.chain([folder.with_file_name("genesis.json")]).find_map(Genesis::read)
    }

    pub(crate) fn initial_height(&self) -> u64 {
        let height =
            self.initial_height.as_u64().or_else(|| self.initial_height.as_str()?.parse().ok());
        height.unwrap_or(1).max(1)
    }
}
