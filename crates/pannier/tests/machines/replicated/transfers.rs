//! A backup, a restore and a move of a replicated volume.

use pannier_testbed::machines::assert_kept;

use super::{deploy, open_copies, three_machines};
use crate::on_machines;

#[test]
#[ignore = "takes minutes"]
fn a_volume_is_backed_up_restored_and_moved_to_a_smaller_disk() {
    on_machines(three_machines(), |site| {
        let writing = deploy(site, "db", 64, "");
        // The server has to find the store at the same path as the nodes.
        let root = site.root.display();
        site.on_each_node(|node| _ = node.sh(&format!("mount --bind --mkdir /shared {root}/shared")).success());
        site.cli(&format!("backup init -password-file {root}/key {root}/shared/store")).success();
        let backed_up = site.writes("db");
        let run = |command: &str| {
            let said = site.cli(&format!("volume {command} -detach db")).success();
            let route = format!("volumes/transfer/{}", said.split_whitespace().last().unwrap());
            let ended = site.await_route(&route, "it has ended", |transfer| transfer["Status"] != "running");
            assert_eq!(ended["Status"], "complete", "{ended}");
            site.note(&format!("`volume {command}` has ended"));
        };
        run("backup create");
        site.assert_undisturbed("db", &writing);

        run("restore -yes");
        let restored = site.await_write("db", |entry| entry.alloc != writing.alloc);
        run("move -size 48MiB");
        site.await_write("db", |entry| entry.alloc != restored.alloc);
        let dir = open_copies::<2>(site, "db");
        let since = site.writes("db").into_iter().filter(|entry| entry.alloc != writing.alloc);
        assert_kept(&Vec::from_iter(backed_up.into_iter().chain(since)), &dir);
        site.await_route("volumes", "only the two earlier disks are left", |all| all.as_array().unwrap().len() == 3);
    });
}
