//! Who owns a volume's top directory, and mounts of a part of it.

use pannier_testbed::*;

use super::shell::Shell;
use super::{assert_has, plan, sized, submit};
use crate::scenario;

fn replace(cluster: &Cluster, shell: Shell) {
    cluster.stop(shell.job);
    cluster.await_free(shell.source);
    shell.start(cluster);
}

#[test]
fn the_top_directory_gets_its_owner_and_nothing_below_it_does() {
    scenario(plan(Storage::Local), |cluster| {
        let extra = "uid = 65534\ngid = 50\nmode = \"2750\"";
        submit(cluster, sized(Volume { extra, ..Volume::new("db") }, "8MiB")).success();
        let db = Shell::new("db").start(cluster);
        let owners = "stat -c '%u:%g %a' /data /data/rows | xargs";
        assert_eq!(db.sh(cluster, &format!("umask 022; touch /data/rows; {owners}")), "65534:50 2750 65534:50 644");

        replace(cluster, Shell { volume: "uid = 1234\nmode = \"0755\"", ..db });
        assert_eq!(db.sh(cluster, owners), "1234:50 755 65534:50 644");
    });
}

#[test]
fn an_exec_task_gets_a_new_volume_that_is_roots_and_no_other() {
    scenario(plan(Storage::Share), |cluster| {
        let second_user = "task \"other\" {\ndriver = \"exec\"\nuser = \"1234\"\nkill_signal = \"SIGKILL\"\n\
                           config {\ncommand = \"/bin/sleep\"\nargs = [\"600\"]\n}\n\
                           volume_mount {\nvolume = \"data\"\ndestination = \"/data\"\n}\n}";
        for (shell, contents, expected) in [
            (Shell::new("new"), "mkdir lost+found", "written 65534 755"),
            (Shell::new("own"), "touch rows; chown 65534 rows", "written 65534 755"),
            (Shell { mount: "sub_path = \"part\"", ..Shell::new("part") }, ":", "written 65534 755"),
            (Shell { group: second_user, ..Shell::new("two") }, ":", "written 0 1777"),
            (Shell::new("used"), "touch rows", "0 755"),
            (Shell::new("private"), "chmod 750 .", "0 750"),
            (Shell { volume: "mode = \"0755\"", ..Shell::new("chosen") }, ":", "0 755"),
            (Shell { mount: "read_only = true", ..Shell::new("read") }, ":", "0 755"),
        ] {
            cluster.create(Volume::new(shell.source));
            let disk = super::detail(cluster, shell.source)["ExternalID"].as_str().unwrap().to_owned();
            let top = cluster.root.join("disks").join(disk).join("data");
            cluster.host("n1").sh(&format!("cd {}; chmod 755 .; {contents}", top.display())).success();
            let script = "(touch /data/new 2>/dev/null && echo written; stat -c '%u %a' /data) | xargs";
            assert_eq!(shell.start(cluster).sh(cluster, script), expected, "{}", shell.job);
        }
    });
}

#[test]
fn a_sub_path_is_made_shows_only_its_part_and_follows_no_link_out() {
    scenario(plan(Storage::Local), |cluster| {
        submit(cluster, sized(Volume::new("db"), "8MiB")).success();
        let part = |mount| Shell { mount, group: "restart {\ndelay = \"200ms\"\nattempts = 50\n}", ..Shell::new("db") };
        let job = cluster.file(part("sub_path = \"a/../..\""));
        cluster.cli(&format!("job run {job}")).refused(&["sub_path", "within the volume"]);
        let db = part("sub_path = \"app/${NOMAD_ALLOC_INDEX}\"").start(cluster);
        assert_eq!(db.sh(cluster, "echo kept > /data/rows; ls /data"), "rows");

        replace(cluster, part(""));
        let outside = cluster.root.join("files").display().to_string();
        let links = format!("ln -s app/0 inner; ln -s {outside} far; ln -s ../../../../../../.. up; cat app/0/rows");
        assert_eq!(db.sh(cluster, &format!("cd /data; {links}")), "kept");
        for mount in ["sub_path = \"far\"", "sub_path = \"far/new\"", "sub_path = \"up\""] {
            replace(cluster, part(mount));
            until("the task says why it cannot start", || {
                let live = cluster.allocs("db").into_iter().filter(|alloc| alloc["DesiredStatus"] == "run");
                let states: String = live.map(|alloc| alloc["TaskStates"].to_string()).collect();
                if states.contains("leads out of the volume") { Ok(()) } else { Err(states) }
            });
        }
        assert!(!cluster.root.join("files/new").exists());
        let task = "volume_mount {\nvolume = \"shared\"\ndestination = \"/host\"\nsub_path = \"bin\"\n}";
        replace(cluster, Shell { task, ..part("sub_path = \"inner/rows\"") });
        assert_eq!(db.sh(cluster, "cat /data; ls /host | xargs"), "kept\npannier testbed");
        cluster.stop("db");
        until("no part is mounted", || !cluster.host("n1").sh("cat /proc/mounts").success().contains("/parts/"));
    });
}

#[test]
fn a_file_system_with_a_sub_path_is_still_frozen_before_it_moves() {
    scenario(Plan { lease_seconds: 4, ..Plan::with(Storage::Local) }, |cluster| {
        let group = "task \"part\" {\ndriver = \"exec\"\nkill_signal = \"SIGKILL\"\n\
                     config {\ncommand = \"/bin/sleep\"\nargs = [\"600\"]\n}\n\
                     volume_mount {\nvolume = \"data\"\ndestination = \"/part\"\nsub_path = \"part\"\n}\n}";
        let first = cluster.deploy(Writer { group, ..Writer::new("db") }, "");
        let old = cluster.host(&first.host);
        let pin = until("the part is mounted", || old.mounts().into_iter().find(|point| point.contains("/parts/")));
        old.cut_link();
        cluster.await_move("db", &first);
        // Freezing fails only if it is frozen already.
        assert_has(&old.sh(&format!("fsfreeze -f {pin}")).stderr, &["busy"]);
        old.restore_link();
        until("the old node has cleaned up", || old.mounts().is_empty());
    });
}
