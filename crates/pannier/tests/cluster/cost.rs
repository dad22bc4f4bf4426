//! Benchmarks of what Pannier costs the tasks on a node. `docs/performance.md` has the figures.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use pannier_testbed::*;

use crate::scenario;

const ROUNDS: usize = 9;
const PORT_UNDER_PANNIER: u16 = 5432;
const PORT_BY_HAND: u16 = 5433;

/// Its command takes a port, and keeps the database in a directory of that name on `/data`.
fn import_postgres(host: &Host) {
    let bin = postgres().unwrap().display().to_string();
    let script = format!(
        r#"mkdir -p pg/bin pg/etc pg/tmp; chmod 1777 pg/tmp
        echo nobody:x:65534:65534::/:/bin/sh > pg/etc/passwd
        cp --recursive --dereference --parents {bin} {bin}/../lib /usr/share/postgresql /usr/share/zoneinfo/UTC pg
        cp --dereference --parents $(ldd {bin}/postgres {bin}/initdb /bin/sh | grep -o '\s/[^ ]*' | sort -u) /bin/sh pg
        echo '{bin}/initdb --no-locale --auth=trust --username=postgres /data/$1
        echo host all all samenet trust > /data/$1/pg_hba.conf
        exec {bin}/postgres -D /data/$1 -h "*" -k /tmp -p $1 -c max_wal_size=128MB' > pg/serve
        tar -C pg -c . | docker import -c 'USER 65534' -c 'ENTRYPOINT ["/bin/sh", "/serve"]' - postgres:1
        rm -r pg"#
    );
    host.sh(&script).success();
}

fn postgres_job() -> String {
    format!(
        r#"job "db" {{
          group "db" {{
            volume "data" {{
              type            = "csi"
              source          = "db"
              access_mode     = "single-node-writer"
              attachment_mode = "file-system"
            }}
            task "postgres" {{
              driver = "docker"
              config {{
                image        = "postgres:1"
                args         = ["{PORT_UNDER_PANNIER}"]
                network_mode = "host"
              }}
              resources {{
                memory = 1024
              }}
              volume_mount {{
                volume      = "data"
                destination = "/data"
              }}
            }}
          }}
        }}"#
    )
}

fn pgbench(host: &Host, port: u16, options: &str) -> Result<String, String> {
    let mut command = Command::new(postgres().unwrap().join("pgbench"));
    command.args(format!("-U postgres -h {} -p {port} {options} postgres", host.address).split(' '));
    Outcome::of(&mut command).result()
}

fn transactions_a_second(host: &Host, port: u16) -> f64 {
    let said = pgbench(host, port, "--client 4 --time 4").unwrap();
    said.split_once("tps = ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
}

#[test]
#[ignore = "a benchmark"]
fn postgres_beside_the_same_container_by_hand() {
    let plan = Plan { nodes: 1, docker: true, needs: &["postgres"], ..Plan::with(Storage::Local).patient() };
    scenario(plan, |cluster| {
        let host = cluster.host("n1");
        import_postgres(&host);
        crate::volumes::submit(cluster, crate::volumes::sized(Volume::new("db"), "2GiB")).success();
        cluster.run(postgres_job());
        until("it answers", || pgbench(&host, PORT_UNDER_PANNIER, "--initialize --scale 4"));
        let has_data = |point: &String| host.path(point).join(PORT_UNDER_PANNIER.to_string()).exists();
        let mount = host.mounts().into_iter().find(has_data).unwrap();
        host.sh(&format!("docker run --detach --network host --volume {mount}:/data postgres:1 {PORT_BY_HAND}"))
            .success();
        until("the other answers", || pgbench(&host, PORT_BY_HAND, "--initialize --scale 4"));

        // They take turns to go first, since the machine's speed drifts.
        let ratio = |round: usize| {
            let mut ports = [PORT_UNDER_PANNIER, PORT_BY_HAND];
            ports.rotate_left(round % 2);
            let mut rates = ports.map(|port| transactions_a_second(&host, port));
            rates.rotate_left(round % 2);
            report(format!("{:.0} a second under Pannier, {:.0} by hand", rates[0], rates[1]));
            rates[0] / rates[1]
        };
        report(format!("the median ratio is {:.3}", median((0..ROUNDS).map(ratio).collect())));
        host.sh("docker rm --force $(docker ps --quiet --latest)").success();
    });
}

fn shell_job(name: &str, job_type: &str, script: &str) -> String {
    format!(
        r#"job "{name}" {{
          type = "{job_type}"
          group "main" {{
            task "main" {{
              driver = "raw_exec"
              config {{
                command = "/bin/sh"
                args    = ["-ec", {script:?}]
              }}
            }}
          }}
        }}"#
    )
}

/// From the command until the task has run, in milliseconds.
fn time_starts(cluster: &Cluster, series: &str) -> f64 {
    let time = |round| {
        let sign = cluster.root.join(format!("shared/{series}{round}"));
        let job = cluster.file(shell_job(&format!("{series}{round}"), "batch", &format!("touch {}", sign.display())));
        let began = Instant::now();
        cluster.cli(&format!("job run -detach {job}")).success();
        while !sign.exists() {
            assert!(began.elapsed() < Duration::from_secs(30), "the task has not started");
            sleep(Duration::from_millis(1));
        }
        let took = began.elapsed();
        sleep(Duration::from_millis(500));
        took.as_secs_f64() * 1e3
    };
    median((0..ROUNDS * 2).map(time).collect())
}

#[test]
#[ignore = "a benchmark"]
fn starts_and_renewals_beside_a_task_that_floods_its_log() {
    scenario(Plan { nodes: 1, ..Plan::with(Storage::Local) }, |cluster| {
        let first = cluster.deploy(Writer::new("db"), "");
        let alone = time_starts(cluster, "alone");

        let shared = cluster.root.join("shared");
        fs::write(shared.join("lines"), format!("{}\n", "x".repeat(99)).repeat(100_000)).unwrap();
        let flood = format!("cd {}; while :; do sleep 0.1 & cat lines; echo >> rounds; wait; done", shared.display());
        cluster.run(shell_job("flood", "service", &flood));
        let megabytes = || fs::metadata(shared.join("rounds")).map(|rounds| rounds.len() as f64 * 10.0);
        let before = until("it logs", || megabytes().ok());
        let began = Instant::now();
        let beside = time_starts(cluster, "beside");
        let rate = (megabytes().unwrap() - before) / began.elapsed().as_secs_f64();

        report(format!("a start takes {alone:.0} ms alone, and {beside:.0} ms beside {rate:.0} MB/s of logs"));
        cluster.assert_undisturbed("db", &first);
        let log = cluster.host("n1").log();
        assert!(!log.contains("the guard froze"), "{log}");
    });
}
