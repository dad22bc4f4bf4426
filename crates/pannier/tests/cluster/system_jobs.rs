//! Deployments of system jobs.

use pannier_testbed::*;

use crate::scenario;
use crate::tasks::await_deployment;

const UPDATE: &str = r#"
    update {
      stagger           = "100ms"
      min_healthy_time  = "1s"
      healthy_deadline  = "15s"
      progress_deadline = "16s"
      auto_revert       = true
    }"#;

fn plugin(version: u32) -> String {
    let job = PluginJob { version, ..PluginJob::new(Storage::Cloud) }.to_string();
    job.replacen("datacenters", &format!("{UPDATE}\ndatacenters"), 1)
}

#[test]
fn a_bad_version_of_a_plugin_reaches_one_node_and_is_reverted_under_a_writer() {
    scenario(Plan { nodes: 3, ..Plan::with(Storage::Cloud).patient() }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        cluster.cli(&format!("job run {}", cluster.file(plugin(2)))).success();
        assert_eq!(
            await_deployment(cluster, "plugin-monolith", "successful")["TaskGroups"]["plugin"]["HealthyAllocs"],
            3
        );

        let bad = plugin(3).replace("shared/bin/testbed", "shared/bin/missing");
        let outcome = cluster.cli(&format!("job run {}", cluster.file(bad))).result();
        assert!(outcome.as_ref().is_err_and(|said| said.contains("rolling back to job version 1")), "{outcome:?}");
        cluster.await_plugin(3, 3);
        assert_eq!(cluster.allocs("plugin-monolith").iter().filter(|alloc| alloc["JobVersion"] == 2).count(), 1);
        cluster.assert_undisturbed("db", &first);
    });
}
