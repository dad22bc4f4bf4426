//! What a task finds when it starts: its environment, directories, artifacts, identity and migrated data.

use pannier_testbed::*;

use crate::tasks::*;
use crate::{says, scenario};

#[test]
fn a_task_starts_with_its_artifacts_identity_and_secrets_in_memory() {
    scenario(plan(1, &[BUSYBOX, "git"]), |cluster| {
        let server = cluster.host("s1");
        let sum = server.sh(
            "mkdir -p www repo; echo 'I am {{ env \"NOMAD_TASK_NAME\" }}' > who.tpl; tar czf www/a.tgz who.tpl
            cd repo; git init -q; echo cloned > f; git add f; git -c user.name=a -c user.email=a@a.test commit -qm a
            git clone -q --bare . ../www/r.git; git -C ../www/r.git update-server-info; sha256sum ../www/a.tgz",
        );
        server.spawn(server.script("exec busybox httpd -f -p 8080 -h www"), "www.log");
        let sum = sum.success()[..64].to_owned();
        let base = format!("http://{}:8080", server.address);
        let blocks = format!(
            "artifact {{\nsource = \"{base}/a.tgz\"\noptions {{\nchecksum = \"sha256:{sum}\"\n}}\n}}
            artifact {{\nsource = \"git::{base}/r.git\"\ndestination = \"local/repo\"\n}}
            template {{\nsource = \"local/who.tpl\"\ndestination = \"local/who\"\n}}
            identity {{\nenv = true\nfile = true\n}}"
        );
        let script = "{ cat local/who local/repo/f; stat -f -c %T secrets; [ $NOMAD_TOKEN = $(cat secrets/nomad_token) ] && echo same
            echo $NOMAD_TOKEN | cut -d. -f2 | busybox base64 -d 2>/dev/null | grep -o '\"nomad_job_id\":\"app\"'; } > local/seen; exec sleep 600";
        cluster.run(job("app", &task("t", script, &blocks)));
        let id = alloc(cluster, "app", "running");
        await_file(cluster, &id, "t/local/seen", "I am t\ncloned\ntmpfs\nsame\n\"nomad_job_id\":\"app\"\n");
        cluster.stop("app");
        until("its secrets are gone", || !cluster.host("n1").sh("cat /proc/mounts").success().contains(&id));

        cluster.run(job("wrong", &task("t", IDLE, &blocks.replace(&sum, &"0".repeat(64)))));
        await_event(cluster, &alloc(cluster, "wrong", "failed"), "t", "checksum");
        cluster.await_wait("job wrong", |wait| says(&wait["LastError"], "checksum"));
        let cloud = cluster.file(job("cloud", &task("t", IDLE, "artifact {\nsource = \"s3::https://a.test/b\"\n}")));
        cluster.cli(&format!("job run {cloud}")).refused(&["task \"t\"", "s3"]);
    });
}

#[test]
fn a_restarted_task_finds_the_secrets_of_its_last_run() {
    scenario(plan(1, &[]), |cluster| {
        let script = "echo run >> secrets/runs; cp secrets/runs local/seen; exec sleep 600";
        cluster.run(job("app", &task("t", script, "")));
        let id = alloc(cluster, "app", "running");
        await_file(cluster, &id, "t/local/seen", "run\n");

        cluster.cli(&format!("alloc restart {id}")).success();
        await_file(cluster, &id, "t/local/seen", "run\nrun\n");
        let mounts = cluster.host("n1").sh("cat /proc/mounts").success();
        assert_eq!(mounts.matches(&format!("{id}/t/secrets")).count(), 1);
    });
}

#[test]
fn hooks_run_in_order_and_a_service_is_withdrawn_before_its_task_is_signalled() {
    scenario(plan(1, &[]), |cluster| {
        let log = |word: &str| format!("echo {word} >> ../alloc/data/order");
        let stays = |word: &str, signal: &str| {
            format!(
                "{}; trap '{}; exit' {signal}; while :; do sleep 0.1; done",
                log(word),
                log(&format!("{word}-ends"))
            )
        };
        let hook = |hook: &str, sidecar: bool| format!("lifecycle {{\nhook = {hook:?}\nsidecar = {sidecar}\n}}");
        let main = "leader = true\nkill_signal = \"SIGUSR2\"\nshutdown_delay = \"3s\"\nservice {\nprovider = \"nomad\"\nname = \"app\"\n}";
        let tasks = [
            task("init", &log("init"), &hook("prestart", false)),
            task("main", &stays("main", "USR2"), main),
            task(
                "side",
                &format!("until grep -q main ../alloc/data/order; do sleep 0.1; done; {}", stays("side", "INT")),
                &hook("poststart", true),
            ),
            task("last", &log("last"), &hook("poststop", false)),
        ];
        cluster.run(job("app", &tasks.concat()));
        let id = alloc(cluster, "app", "running");
        await_file(cluster, &id, "alloc/data/order", "init\nmain\nside\n");
        assert_eq!(cluster.list("service/app").len(), 1);
        cluster.stop("app");
        cluster.await_route("service/app", "it is withdrawn", |all| all[0].is_null());
        await_file(cluster, &id, "alloc/data/order", "init\nmain\nside\n");
        await_file(cluster, &id, "alloc/data/order", "init\nmain\nside\nmain-ends\nside-ends\nlast\n");
    });
}

#[test]
fn an_ephemeral_disk_follows_a_drain_and_is_given_up_with_a_lost_node() {
    scenario(Plan { lease_seconds: 3, ..plan(2, &[]) }, |cluster| {
        let script = "hostname >> local/hosts; ln -sf ../../t/local/hosts ../alloc/data/link; mkfifo local/pipe
            trap 'sleep 1; echo last >> local/hosts; exit' INT; while :; do sleep 0.1; done";
        cluster.run(job("app", &format!("ephemeral_disk {{\nmigrate = true\n}}\n{}", task("t", script, ""))));
        await_deployment(cluster, "app", "successful");
        let first = text(&cluster.allocs("app")[0]["NodeName"]);
        let second = crate::other(&first);
        cluster.cli(&format!("node drain -enable -yes {first}")).success();
        let id = alloc(cluster, "app", "running");
        await_file(cluster, &id, "alloc/data/link", &format!("{first}\nlast\n{second}\n"));

        cluster.cli(&format!("node eligibility -enable {first}")).success();
        cluster.host(second).power_off();
        cluster.await_alloc(&id, "lost");
        let id = alloc(cluster, "app", "running");
        await_event(cluster, &id, "t", "its node is down");
        await_file(cluster, &id, "t/local/hosts", &format!("{first}\n"));
        cluster.host(second).power_on();
    });
}
