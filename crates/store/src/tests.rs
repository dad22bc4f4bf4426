use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use tempfile::TempDir;

use super::*;

struct Fresh;

impl StoreBuilder<Types, Database, Machine, TempDir> for Fresh {
    async fn build(&self) -> Result<(TempDir, Database, Machine), StorageError<Types>> {
        let dir = TempDir::new().unwrap();
        let (database, machine) = (Database::open(dir.path()).unwrap(), Machine::open(dir.path()).unwrap());
        Ok((dir, database, machine))
    }
}

#[tokio::test]
async fn the_log_and_the_machine_pass_the_raft_library_s_suite() {
    Suite::test_all(Fresh).await.unwrap();
}

#[test]
fn a_later_format_is_refused_and_left_alone() {
    let dir = TempDir::new().unwrap();
    Database::open(dir.path()).unwrap().set("format", &(FORMAT + 1)).unwrap();
    for _ in 0..2 {
        let refusal = Database::open(dir.path()).err().unwrap().to_string();
        assert_eq!(refusal, format!("its format is {}, and this release reads {FORMAT}", FORMAT + 1));
    }
}
