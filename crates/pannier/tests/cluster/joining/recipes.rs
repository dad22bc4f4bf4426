//! The pages of `docs/recipes/`, and the rebuilding in `docs/backup.md`, typed into clusters with TLS and ACLs.

use std::fs;
use std::process::Command;

use pannier_testbed::machines::{serve, sh};
use pannier_testbed::*;
use serde_json::{Value, json};

use super::{bare, found, init, run_plugin, start};
use crate::{says, scenario};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const PASSWORD: &str = "it's \"a\" $ecret #1";

/// Runs the first block of commands that has these words. `variables` are those that the page leaves to its reader.
#[track_caller]
fn follow(host: &Host, page: &str, words: &str, variables: &[(&str, &str)]) -> String {
    let text = fs::read_to_string(format!("{SOURCE}/docs/{page}")).unwrap();
    let mut blocks = text.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    let block = blocks.find(|block| block.contains(words)).expect("the page has such a block");
    let exports = variables.iter().map(|(name, value)| format!("export {name}='{}'\n", value.replace('\'', "'\\''")));
    host.sh(&(exports.collect::<String>() + &block.replace("/usr/share/pannier", SOURCE))).success()
}

fn sql(host: &Host, statement: &str) -> Result<String, String> {
    let mut psql = Command::new(postgres().unwrap().join("psql"));
    psql.env_clear().env("PGCONNECT_TIMEOUT", "3").env("PGPASSWORD", PASSWORD);
    psql.args(["-XAt", "-U", "postgres", "-h", &host.address.to_string(), "-c", statement]);
    Outcome::of(&mut psql).result().map(|answer| answer.trim().into())
}

/// SeaweedFS, with one user. It returns the variables that reach it.
fn start_bucket(cluster: &Cluster) -> [(&'static str, &'static str); 3] {
    let keys = json!([{"accessKey": "backups", "secretKey": "bucket-secret"}]);
    let users =
        json!({"identities": [{"name": "backups", "credentials": keys, "actions": ["Admin", "Read", "Write"]}]});
    let flags = format!("-s3 -s3.config={} -dir=. -ip={TEST_ADDRESS} -master.telemetry=false", cluster.file(users));
    let weed = program("seaweedfs").unwrap();
    let sizes = "-master.volumeSizeLimitMB=64 -volume.max=32";
    serve(&cluster.root, "seaweedfs", &format!("mkdir weed; cd weed; exec {} server {flags} {sizes}", weed.display()));
    let put = format!("curl -sSf http://{TEST_ADDRESS}:8888/first -F file=@/bin/sh; curl -s {TEST_ADDRESS}:8333");
    until("SeaweedFS takes a file", || sh(&cluster.root, &put).result());
    [
        ("STORE", "s3:http://10.77.0.1:8333/backups/cluster"),
        ("AWS_ACCESS_KEY_ID", "backups"),
        ("AWS_SECRET_ACCESS_KEY", "bucket-secret"),
    ]
}

fn run_nightly(host: &Host) {
    until("it is healthy", || host.get("service/postgres?passing").is_ok_and(|all| !all[0].is_null()));
    follow(host, "recipes/nightly.md", "periodic force", &[("PASSWORD", PASSWORD)]);
    until("it has vacuumed", || host.sh("pannier alloc logs -job nightly").stdout.contains("vacuuming database"));
    host.sh("pannier var put -force nomad/jobs/nightly password=wrong").success();
    until("it runs again", || host.sh("pannier job periodic force nightly").result());
    until("the failure is explained", || host.sh("pannier explain nightly").stdout.contains("authentication failed"));
    assert!(follow(host, "recipes/nightly.md", "explain", &[]).contains("Last stderr of task \"vacuum\""));
}

#[test]
fn postgres_goes_to_a_bucket_and_comes_back_in_place_and_in_a_new_cluster() {
    let needs = &["postgres", "restic", "curl", "$SEAWEEDFS"];
    scenario(Plan { storage: Storage::Local, needs, ..bare() }, |cluster| {
        let bucket = start_bucket(cluster);
        let (first, _) = found(cluster, "b1", "");
        run_plugin(cluster, 1);
        let vars = format!("-var plugin={PLUGIN} -var size=160MiB -var bin={}", postgres().unwrap().display());
        let variables = [&bucket[..], &[("PASSWORD", PASSWORD), ("VARS", &vars)]].concat();
        follow(&first, "recipes/postgres.md", "backup init", &variables);
        sql(&first, "create table ledger as select generate_series(1, 1000) entry").unwrap();
        first.sh("pannier volume backup create postgres").success();
        sql(&first, "drop table ledger").unwrap();
        let said = follow(&first, "recipes/postgres.md", "volume restore", &[]);
        assert!(said.contains("kept as volume \"postgres.before-"), "{said}");
        assert_eq!(until("the rows are back", || sql(&first, "select count(*) from ledger")), "1000");
        run_nightly(&first);

        let fetched = follow(&first, "backup.md", "restic restore", &[&bucket[..], &[("VOLUME", "postgres")]].concat());
        assert!(first.dir.join("files/postgres/PG_VERSION").exists(), "{fetched}");
        assert!(!first.log().contains("bucket-secret"));

        // Nothing is left but the bucket and the key.
        let restored = cluster.list("volumes/transfers").into_iter().find(|it| it["Kind"] == "restore").unwrap();
        cluster.await_route("operator/backup", "the servers are backed up", |store| {
            store["Servers"]["LastSuccess"].as_str() > restored["EndedAt"].as_str()
        });
        first.power_off();
        sh(&cluster.root, "rm -r disks/*").success();
        let second = cluster.add_bare("b2");
        fs::copy(first.dir.join("backup.key"), second.dir.join("backup.key")).unwrap();
        init(&second, "").success();
        start(&second);
        follow(&second, "backup.md", "restic dump", &bucket);
        follow(&second, "backup.md", "node fence", &[("NODE", "b1")]);
        follow(&second, "backup.md", "volume restore -yes \"$VOLUME\"", &[("VOLUME", "postgres")]);
        assert_eq!(until("the rows are back", || sql(&second, "select count(*) from ledger")), "1000");
    });
}

#[test]
fn traefik_serves_an_app_over_tls_and_prometheus_watches_the_cluster() {
    let needs = &["traefik", "prometheus", "curl", "openssl", "/bin/busybox"];
    scenario(Plan { storage: Storage::Local, needs, ..bare() }, |cluster| {
        let host = cluster.add_bare("b1");
        fs::write(host.dir.join("etc/metrics.hcl"), "telemetry {\nprometheus_metrics = true\n}").unwrap();
        // Only this host has Traefik where the page has its reader put it.
        let install = format!("install -D {} added/local/bin/traefik", program("traefik").unwrap().display());
        host.sh(&format!("{install}; mount -t overlay -o lowerdir=$PWD/added:/usr overlay /usr")).success();
        init(&host, "").success();
        start(&host);
        run_plugin(cluster, 1);

        let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop.example";
        host.sh(&format!("{request} -addext subjectAltName=DNS:shop.example -out site.crt -keyout site.key")).success();
        follow(&host, "recipes/web.md", "traefik", &[("SITE", "shop.example"), ("VARS", "-detach")]);
        let curl = "curl -sSfL --noproxy '*' -m 5 --cacert site.crt --connect-to ::127.0.0.1: http://shop.example/";
        assert_eq!(until("the page is served", || host.sh(curl).result()), "Hello from b1\n");

        let agents = json!([format!("{}:4646", host.address)]).to_string();
        let vars = format!("-detach -var plugin={PLUGIN} -var size=160MiB -var rules={SOURCE}/dist/alerts.yml");
        follow(&host, "recipes/prometheus.md", "job run", &[("AGENTS", &agents), ("VARS", &vars)]);
        let ask = |route: &str| {
            let reply = host.sh(&format!("curl -sf --noproxy '*' '127.0.0.1:9090/api/v1/{route}'")).stdout;
            serde_json::from_str::<Value>(&reply).unwrap_or_default()["data"].take()
        };
        until("a scrape has had the token", || {
            let found = ask("query?query=nomad_nomad_job_summary_running")["result"].take();
            found.as_array().into_iter().flatten().any(|series| series["metric"]["exported_job"] == "web")
        });
        let rules = ask("rules")["groups"][0]["rules"].take();
        assert!(rules.as_array().unwrap().iter().any(|rule| says(&rule["name"], "BackupOverdue")), "{rules}");
    });
}
