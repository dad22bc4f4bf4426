//! What tasks and nodes use, for `-stats`.

use serde_json::Value;

use crate::client::Client;
use crate::error::Result;
use crate::format::{Fields, bytes, row, table};
use crate::terminal::section;

fn number(record: &Value, key: &str, unit: &str) -> String {
    format!("{:.2}{unit}", record[key].as_f64().unwrap_or_default())
}

fn sizes(record: &Value, keys: &str) -> Vec<String> {
    keys.split('|').map(|key| bytes(record.int(&key.replace(' ', "")))).collect()
}

pub async fn of_alloc(client: &Client, id: &str) -> Result {
    const MEMORY: &str = "RSS|Cache|Swap|Usage|Max Usage";
    let stats = client.get(&["client", "allocation", id, "stats"]).json().await?;
    let line = |(name, task): (&String, &Value)| {
        let (cpu, memory) = (&task["ResourceUsage"]["CpuStats"], &task["ResourceUsage"]["MemoryStats"]);
        [vec![name.clone(), number(cpu, "Percent", "%"), number(cpu, "TotalTicks", " MHz")], sizes(memory, MEMORY)]
            .concat()
    };
    section("Resource Usage:", table(&format!("Task|CPU|Ticks|{MEMORY}"), stats["Tasks"].entries().map(line)))
}

pub async fn of_node(client: &Client, id: &str) -> Result {
    const MEMORY: &str = "Total|Available|Used|Free";
    let stats = client.get(&["client", "stats"]).query("node_id", id).json().await?;
    let core =
        |core: &Value| [row(core, "CPU"), ["User", "System", "Idle"].map(|key| number(core, key, "%")).into()].concat();
    section("CPU Stats", table("CPU|User|System|Idle", stats["CPU"].items().iter().map(core)))?;
    section("Memory Stats", table(MEMORY, [sizes(&stats["Memory"], MEMORY)]))?;
    let disk = |disk: &Value| [row(disk, "Device|Mountpoint"), sizes(disk, "Size|Used|Available")].concat();
    section("Disk Stats", table("Device|Mount Point|Size|Used|Available", stats["DiskStats"].items().iter().map(disk)))
}
