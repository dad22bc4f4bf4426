//! The benchmarks. They print each figure beside its target, and fail only if a write is lost.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use pannier_testbed::machines::{Machine, Site};
use pannier_testbed::{Entry, Writer, median, until};
use serde_json::Value;

use super::{await_copies, copies, deploy, judge, spare, submit, three_machines};
use crate::faults::Fault;
use crate::{on_machines, timeline};

const ROUNDS: usize = 3;

/// The seconds from `fault` until the servers last chose a copy.
fn promotion_after(site: &Site, volume: &str, fault: SystemTime) -> f64 {
    let is_choice = |step: &&Value| step["Text"].as_str().is_some_and(|text| text.contains("goes on alone"));
    let at = timeline(site, volume).iter().rfind(is_choice).unwrap()["Time"].as_f64().unwrap() / 1e9;
    at - fault.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs_f64()
}

/// The longest time without a write, from the change until `is_over`.
fn longest_pause(site: &Site, change: impl FnOnce(), is_over: impl Fn(&Entry) -> bool) -> f64 {
    let mut known = site.writes("db").len();
    let mut last_at = Instant::now();
    let mut longest = Duration::ZERO;
    change();
    until("the change is over", || {
        let writes = site.writes("db");
        if writes.len() == known {
            return false;
        }
        longest = longest.max(last_at.elapsed());
        last_at = Instant::now();
        known = writes.len();
        writes.last().is_some_and(&is_over)
    });
    longest.as_secs_f64()
}

/// Returns the writer that was deposed.
fn time_failover(site: &Site, fault: Fault) -> Entry {
    let [primary, secondary] = await_copies(site, "db");
    let deposed = site.await_write("db", |_| true);
    let struck = SystemTime::now();
    fault.strike(primary);
    site.await_write("db", |entry| entry.host == secondary.name);
    let written = struck.elapsed().unwrap().as_secs_f64();
    let promoted = promotion_after(site, "db", struck);
    site.note(&format!("{fault:?}: promoted in {promoted:.1} s (target 5), first write in {written:.1} s (target 10)"));
    fault.mend(primary);
    deposed
}

fn time_lost_secondary(site: &Site) {
    let [_, secondary] = await_copies(site, "db");
    let enough = Instant::now() + Duration::from_secs(8);
    let pause = longest_pause(site, || secondary.pull_cable(), |_| Instant::now() > enough);
    site.note(&format!("the secondary is lost: the writer pauses for {pause:.1} s (target 4)"));
    secondary.restore_cable();
}

fn time_planned_move(site: &Site, version: u32) {
    let [primary, secondary] = await_copies(site, "db");
    let update = |version, node: &Machine| {
        let job = Writer { version, on: &node.name, ..Writer::new("db") };
        let pause = longest_pause(site, || site.run(job), |entry| entry.version == version);
        thread::sleep(Duration::from_secs(3));
        pause
    };
    let restart = update(version, primary);
    let moved = update(version + 1, secondary);
    site.note(&format!("a restart takes {restart:.1} s, and a move {moved:.1} s (target: 1 s more)"));
}

#[test]
#[ignore = "a benchmark"]
fn failovers_and_moves() {
    on_machines(three_machines(), |site| {
        deploy(site, "db", 32, "");
        let mut paused = Vec::new();
        for _ in 0..ROUNDS {
            time_failover(site, Fault::Cable);
            paused.push(time_failover(site, Fault::Pause));
            time_lost_secondary(site);
        }
        time_failover(site, Fault::Power);
        (1..=ROUNDS).for_each(|round| time_planned_move(site, 2 * round as u32));
        judge::<2>(site, "db", &paused);
    });
}

fn pair_by_hand(pair: [&Machine; 2]) {
    pair[0].sh("wg genkey > /shared/key1; wg genkey > /shared/key2").success();
    for side in [0, 1] {
        let variables = format!("me={} peer={} peer_address={}", side + 1, 2 - side, pair[1 - side].address);
        pair[side].sh(&format!("{variables}\n{}", include_str!("by_hand.sh"))).success();
    }
    pair[0]
        .sh("until drbdsetup cstate 0 | grep -q Connected; do sleep 1; done
            drbdsetup new-current-uuid 0 --clear-bitmap; drbdsetup primary 0
            mkfs.ext4 -q -b4096 -Enodiscard /dev/drbd0; mount /dev/drbd0 /mnt")
        .success();
}

/// Of 4 KiB each, over a file that exists, as a database writes its log.
fn synced_writes_a_second(node: &Machine, dir: &str) -> f64 {
    const WRITES: u32 = 300;
    let dd =
        format!("cd {dir}; dd if=/dev/zero of=journal bs=4k count={WRITES} oflag=dsync conv=notrunc 2>&1 | tail -1");
    let seconds: f64 = node.read(&dd).rsplit(", ").nth(1).unwrap().trim_end_matches(" s").parse().unwrap();
    f64::from(WRITES) / seconds
}

#[test]
#[ignore = "a benchmark"]
fn synced_writes_beside_drbd_by_hand() {
    on_machines(three_machines(), |site| {
        let writing = deploy(site, "db", 64, "");
        let pair = await_copies(site, "db");
        pair_by_hand(pair);
        spare(site, pair).pause();
        let signal_writer = |signal| pair[0].sh(&format!("pkill -{signal} --full 'testbed .* write[r]'")).success();
        signal_writer("STOP");
        let mount = format!("/var/lib/pannier/client/csi/*/*/per-alloc/{}/data/mount", writing.alloc);
        let in_turn = |_| [mount.as_str(), "/mnt"].map(|dir| synced_writes_a_second(pair[0], dir));
        // The first of each makes the file.
        let rates = Vec::from_iter((0..=9).map(in_turn).skip(1));
        let [ours, by_hand] = [0, 1].map(|side| median(rates.iter().map(|rate| rate[side]).collect()));
        site.note(&format!(
            "{ours:.0} synced writes a second, and {by_hand:.0} by hand (target: within 5%): {rates:.0?}"
        ));
        signal_writer("CONT");
        spare(site, pair).resume();
        judge::<2>(site, "db", &[]);
    });
}

/// Each task notes its node on its volume and then outside, once, so that the tasks leave the processor to the agent.
fn many_tasks(count: usize, preferred: &Machine) -> String {
    let script = "echo $HOST >> /data/hosts; sync /data/hosts /data; cp /data/hosts /shared/many/$NOMAD_ALLOC_INDEX; exec sleep 1d";
    format!(
        r#"job "many" {{
          affinity {{
            attribute = "${{node.unique.name}}"
            value = "{}"
          }}
          update {{
            max_parallel = 0
          }}
          group "main" {{
            count = {count}
            ephemeral_disk {{
              size = 11
            }}
            volume "data" {{
              type = "csi"
              source = "many"
              per_alloc = true
              mode = "0777"
              access_mode = "single-node-writer"
              attachment_mode = "file-system"
            }}
            volume "shared" {{
              type = "host"
              source = "shared"
            }}
            task "note" {{
              driver = "exec"
              config {{
                command = "/bin/sh"
                args = ["-ec", "{script}"]
              }}
              env {{
                HOST = "${{node.unique.name}}"
              }}
              logs {{
                disabled = true
                max_files = 1
              }}
              resources {{
                cpu = 10
                memory = 16
              }}
              volume_mount {{
                volume = "data"
                destination = "/data"
              }}
              volume_mount {{
                volume = "shared"
                destination = "/shared"
              }}
            }}
          }}
        }}"#,
        preferred.name
    )
}

/// `$VOLUMES` sets another number.
#[test]
#[ignore = "a benchmark"]
fn a_hundred_volumes_on_a_node_that_dies() {
    let count = std::env::var("VOLUMES").map_or(100, |count| count.parse().unwrap());
    on_machines(pannier_testbed::machines::Setup { nodes: 2, ..three_machines() }, |site| {
        let [first, second] = [&site.nodes[0], &site.nodes[1]];
        let names = Vec::from_iter((0..count).map(|index| format!("many[{index}]")));
        for together in names.chunks(10) {
            thread::scope(|scope| {
                for name in together {
                    scope.spawn(move || submit(site, name, 16, "").success());
                }
            });
        }
        site.note("the volumes are made");
        let notes = site.root.join("shared/many");
        std::fs::create_dir(&notes).unwrap();
        std::fs::set_permissions(&notes, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
        let await_notes = |wanted: &str| {
            let has_it =
                |index: &usize| std::fs::read_to_string(notes.join(index.to_string())).is_ok_and(|it| it == wanted);
            until(&format!("every volume has {wanted:?}"), || (0..count).all(|index| has_it(&index)));
        };
        site.cli("node eligibility -disable n2").success();
        site.run(many_tasks(count, first));
        let started = Instant::now();
        await_notes("n1\n");
        site.note(&format!("to mount {count} volumes and start their tasks takes {:.1?}", started.elapsed()));
        site.cli("node eligibility -enable n2").success();
        for name in &names {
            let is_whole = |volume: &Value| copies(volume).iter().all(|copy| copy["State"] == "up-to-date");
            site.await_route(&format!("volume/csi/{name}"), "its copies are up to date", is_whole);
        }

        let struck = SystemTime::now();
        first.power_off();
        await_notes(&format!("n1\n{}\n", second.name));
        let written = struck.elapsed().unwrap().as_secs_f64();
        let promoted = names.iter().map(|name| promotion_after(site, name, struck)).fold(0.0, f64::max);
        site.note(&format!("all {count} are promoted in {promoted:.1} s, and have written in {written:.1} s"));
    });
}
