use std::fs;
use std::io::ErrorKind;
use std::time::Duration;

use pannier_linux::mounts::*;

use crate::host::{Scratch, isolated, sh};

fn with_disk() -> Option<Scratch> {
    let scratch = isolated(&["loop", "mkfs.ext4"]).then(Scratch::new)?;
    sh(scratch.path(), "mkdir -p own/stage own/target else; truncate -s 16M img; mkfs.ext4 -q img");
    sh(scratch.path(), "mount -o loop img own/stage; mount --bind own/stage own/target");
    Some(scratch)
}

#[test]
fn mounts_are_found_unmounted_and_never_deleted_through() {
    if !isolated(&[]) {
        return;
    }
    let scratch = Scratch::new();
    let here = scratch.path();
    let point = scratch.path().join("tree/a b/m");
    sh(here, "mkdir -p 'tree/a b/m' data; touch data/f tree/g; ln -s tree link; ln -s $PWD/data tree/out");
    sh(here, "mount --bind data tree/a*/m; mount --bind data tree/a*/m; mkdir -p tree/$(seq -s / 300)");
    assert!(is_mount_point(&here.join("link/a b/../a b/m")).unwrap());
    assert!(!is_mount_point(&here.join("tree")).unwrap() && !is_mount_point(&here.join("no/such")).unwrap());
    assert_eq!(mounts_under(&here.join("link")).unwrap(), std::slice::from_ref(&point));
    assert_eq!(remove_tree(&here.join("tree")).unwrap_err().kind(), ErrorKind::ResourceBusy);

    let open = fs::File::open(point.join("f")).unwrap();
    assert_eq!(unmount(&point).unwrap_err().kind(), ErrorKind::ResourceBusy);
    drop(open);
    for _ in 0..2 {
        unmount(&point).unwrap();
        remove_tree(&here.join("tree")).unwrap();
    }
    assert!(!here.join("tree").exists() && here.join("data/f").exists());
}

#[test]
fn each_answer_follows_the_last_change_and_the_threads_own_namespace() {
    if !isolated(&[]) {
        return;
    }
    let scratch = Scratch::new();
    let here = scratch.path();
    let dir = here.join("a");
    keep_table().unwrap();
    sh(here, "mkdir -p a/inner a-sibling; mount -t tmpfs none a-sibling");
    assert!(mounts_under(&dir).unwrap().is_empty());
    sh(here, "mount -t tmpfs lower a/inner; mount -t tmpfs upper a/inner");
    assert_eq!(mounts_under(&dir).unwrap(), [dir.join("inner")]);
    let top = || mount_at(&dir.join("inner")).unwrap().map(|mount| (mount.source, mount.read_only));
    assert_eq!(top(), Some(("upper".into(), false)));
    sh(here, "mount -o remount,bind,ro a/inner");
    assert_eq!(top(), Some(("upper".into(), true)));

    let visit = || {
        pannier_linux::sys::unshare(rustix::thread::UnshareFlags::NEWNS).unwrap();
        sh(here, "mount --make-rprivate /; umount a/inner");
        top()
    };
    assert_eq!(std::thread::scope(|scope| scope.spawn(visit).join().unwrap()), Some(("lower".into(), false)));
    assert_eq!(top(), Some(("upper".into(), true)));
    sh(here, "umount a/inner a/inner a-sibling");
    assert_eq!(top(), None);
}

#[test]
fn only_a_disk_of_its_own_can_be_proved_exclusive() {
    let Some(scratch) = with_disk() else { return };
    let here = scratch.path();
    let prove = |point: &str| ExclusiveFs::prove(&here.join(point), &[here.join("own")]);
    assert!(prove("own/stage").is_ok() && prove("own/target").is_ok());
    assert!(matches!(prove("own"), Err(NotExclusive::NotMounted)));
    assert!(ExclusiveFs::prove("/".as_ref(), &["/"]).is_err());

    sh(here, "mkdir own/host own/tmp own/part; mount --bind else own/host; mount -t tmpfs none own/tmp");
    assert!(prove("own/host").is_err());
    assert!(matches!(prove("own/tmp"), Err(NotExclusive::NoBlockDevice)));
    let earlier = prove("own/stage").unwrap();
    sh(here, "mount --bind own/stage else");
    assert!(matches!(prove("own/stage"), Err(NotExclusive::MountedElsewhere(_))));
    assert!(earlier.freeze().is_err());
    sh(here, "umount else; mount --bind own/stage/lost+found own/part");
    assert!(matches!(prove("own/part"), Err(NotExclusive::Subdirectory(_))));
}

#[test]
fn a_freeze_holds_writes_and_a_shutdown_drops_them() {
    let Some(scratch) = with_disk() else { return };
    let here = scratch.path();
    let disk = ExclusiveFs::prove(&here.join("own/stage"), &[here.join("own")]).unwrap();
    let blocked_write = |name: &str| {
        disk.freeze().unwrap();
        disk.freeze().unwrap();
        let path = here.join("own/target").join(name);
        let writer = std::thread::spawn(move || fs::write(path, "x"));
        std::thread::sleep(Duration::from_millis(100));
        assert!(!writer.is_finished());
        writer
    };
    let writer = blocked_write("kept");
    disk.thaw().unwrap();
    disk.thaw().unwrap();
    writer.join().unwrap().unwrap();
    sync(&here.join("own/target")).unwrap();

    let writer = blocked_write("stale");
    // Another node overwrites the disk, so that even a repeat of an old write shows.
    sh(here, "cp img frozen; yes | head -c 16M > theirs; dd if=theirs of=img conv=notrunc bs=1M");
    disk.shut_down().unwrap();
    disk.shut_down().unwrap();
    assert!(writer.join().unwrap().is_err());
    mounts_under(&here.join("own")).unwrap().iter().for_each(|point| unmount(point).unwrap());
    assert_eq!(sh(here, "cmp img theirs || true"), "");
    assert_eq!(sh(here, "mount -o loop frozen else; echo else/*"), "else/kept else/lost+found");
}

#[test]
fn a_shutdown_without_a_freeze_flushes_nothing() {
    let Some(scratch) = with_disk() else { return };
    let here = scratch.path();
    fs::write(here.join("own/target/late"), "unflushed words").unwrap();
    ExclusiveFs::prove(&here.join("own/stage"), &[here.join("own")]).unwrap().shut_down().unwrap();
    assert_eq!(sh(here, "umount own/target own/stage; grep -c 'unflushed words' img || true"), "0");
}

#[test]
fn a_directory_that_is_bound_to_a_second_path_does_not_spoil_the_proof() {
    let Some(scratch) = with_disk() else { return };
    let here = scratch.path();
    sh(here, "umount own/target own/stage; mount --bind own own; mount --make-shared own; mount --bind own else");
    sh(here, "mount -o loop img own/stage");
    assert!(is_mount_point(&here.join("else/stage")).unwrap());
    assert!(ExclusiveFs::prove(&here.join("own/stage"), &[here.join("own/stage")]).is_ok());
    assert!(ExclusiveFs::prove(&here.join("own/stage"), &[here.join("own/target")]).is_err());
}

#[test]
fn a_frozen_xfs_lets_go_of_its_device_once_it_is_shut_down() {
    if !isolated(&["loop", "mkfs.xfs"]) {
        return;
    }
    let scratch = Scratch::new();
    let here = scratch.path();
    sh(here, "mkdir own; truncate -s 300M img; mkfs.xfs -q img; mount -o loop img own");
    let disk = ExclusiveFs::prove(&here.join("own"), &[here.join("own")]).unwrap();
    disk.freeze().unwrap();
    let path = here.join("own/stale");
    let writer = std::thread::spawn(move || fs::write(path, "x"));
    std::thread::sleep(Duration::from_millis(100));
    disk.shut_down().unwrap();
    assert!(writer.join().unwrap().is_err());
    disk.shut_down().unwrap();
    disk.thaw().unwrap();
    unmount(&here.join("own")).unwrap();
    // The device frees itself once nothing holds it.
    sh(here, "for try in $(seq 200); do [ -z \"$(losetup -j img)\" ] && exit; sleep 0.1; done; false");
}
