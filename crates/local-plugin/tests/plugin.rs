//! The plugin through its socket, with real loop devices and mounts.

#[allow(dead_code, reason = "the drivers' tests use more of it")]
#[path = "../../drivers/tests/drivers/host.rs"]
mod host;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use host::{Image, Scratch, has, isolated, rootless, sh};
use pannier_csi::*;
use pannier_linux::mounts;
use pannier_local_plugin::{Options, PROVIDER};

const WAIT: Duration = Duration::from_secs(60);
const IMAGES: &[&str] = &["loop", "mkfs.ext4"];

struct Node {
    client: Client,
    id: String,
    dir: PathBuf,
}

impl Node {
    async fn start(scratch: &Scratch, id: &str) -> Self {
        let socket = scratch.path().join(format!("{id}.sock"));
        let endpoint = format!("unix://{}", socket.display());
        let options = Options { endpoint, dir: scratch.path().join("volumes"), node_id: Some(id.into()) };
        tokio::spawn(async { pannier_local_plugin::serve(options, std::future::pending()).await.unwrap() });
        Self::reach(&socket, scratch.path().join(id)).await
    }

    async fn reach(socket: &Path, dir: PathBuf) -> Self {
        let client = Client::new(socket);
        let ready = async {
            while client.probe(WAIT).await.is_err() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(WAIT, ready).await.unwrap();
        let described = client.describe(true, true, WAIT).await.unwrap();
        assert_eq!(described.name, PROVIDER);
        Self { client, id: described.node.unwrap().node_id, dir }
    }

    fn path(&self, name: &str) -> String {
        self.dir.join(name).to_str().unwrap().into()
    }

    async fn create(&self, name: &str, usage: &Capability, parameters: &[(&str, &str)]) -> Result<Volume, CallError> {
        let parameters = parameters.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        let name = name.into();
        let capabilities = vec![usage.clone()];
        let request = CreateVolume { name, required_bytes: 16 << 20, capabilities, parameters, ..Default::default() };
        self.client.create_volume(&request, WAIT).await
    }

    async fn delete(&self, id: &str) -> Result<(), CallError> {
        self.client.delete_volume(&DeleteVolume { volume_id: id.into(), ..Default::default() }, WAIT).await
    }

    async fn attach(&self, id: &str, usage: &Capability) -> Result<(), CallError> {
        let request = ControllerPublish {
            volume_id: id.into(),
            node_id: self.id.clone(),
            capability: usage.clone(),
            readonly: false,
            secrets: Secrets::default(),
            volume_context: Context::new(),
        };
        self.client.controller_publish(&request, WAIT).await.map(drop)
    }

    async fn detach(&self, id: &str, node: &str) {
        let request = ControllerUnpublish { volume_id: id.into(), node_id: node.into(), secrets: Secrets::default() };
        self.client.controller_unpublish(&request, WAIT).await.unwrap();
    }

    async fn stage(&self, id: &str, at: &str, usage: &Capability) -> Result<(), CallError> {
        let request = NodeStage {
            volume_id: id.into(),
            staging_path: self.path(at),
            capability: usage.clone(),
            publish_context: Context::new(),
            volume_context: Context::new(),
            secrets: Secrets::default(),
        };
        self.client.node_stage(&request, WAIT).await
    }

    async fn unstage(&self, id: &str) -> Result<(), CallError> {
        self.client.node_unstage(&NodeUnstage { volume_id: id.into(), staging_path: self.path("stage") }, WAIT).await
    }

    async fn publish(&self, id: &str, at: &str, usage: &Capability, readonly: bool) -> Result<(), CallError> {
        let request = NodePublish {
            volume_id: id.into(),
            staging_path: Some(self.path("stage")),
            target_path: self.path(at),
            capability: usage.clone(),
            readonly,
            publish_context: Context::new(),
            volume_context: Context::new(),
            secrets: Secrets::default(),
        };
        self.client.node_publish(&request, WAIT).await
    }

    async fn unpublish(&self, id: &str, at: &str) {
        let request = NodeUnpublish { volume_id: id.into(), target_path: self.path(at) };
        self.client.node_unpublish(&request, WAIT).await.unwrap();
    }

    /// Mounts at `target`. Every call is made twice, since a repeat must be harmless.
    async fn take(&self, id: &str, usage: &Capability) {
        for _ in 0..2 {
            self.attach(id, usage).await.unwrap();
            self.stage(id, "stage", usage).await.unwrap();
            self.publish(id, "target", usage, false).await.unwrap();
        }
    }

    async fn release(&self, id: &str) {
        for _ in 0..2 {
            self.unpublish(id, "target").await;
            self.unstage(id).await.unwrap();
            self.detach(id, &self.id).await;
        }
    }
}

fn usage(access_mode: AccessMode, flags: &[&str]) -> Capability {
    let mount_flags = MountFlags(flags.iter().map(ToString::to_string).collect());
    Capability { access_mode, access_type: AccessType::Mount { fs_type: String::new(), mount_flags } }
}

fn writer() -> Capability {
    usage(AccessMode::SingleNodeWriter, &[])
}

#[track_caller]
fn assert_code<T: std::fmt::Debug>(result: Result<T, CallError>, code: GrpcCode) {
    let error = result.unwrap_err();
    assert_eq!(error.code, Code::Answered(code), "{error}");
}

async fn data_moves_between_nodes(backing: &str) {
    let scratch = Scratch::new();
    let a = Node::start(&scratch, "a").await;
    let b = Node::start(&scratch, "b").await;
    let usage = writer();
    let volume = a.create("db", &usage, &[]).await.unwrap();
    assert_eq!((&volume.context["backing"][..], b.create("db", &usage, &[]).await.unwrap()), (backing, volume.clone()));
    assert_code(a.stage("db", "stage", &usage).await, GrpcCode::FailedPrecondition);
    assert_code(a.publish("db", "target", &usage, false).await, GrpcCode::FailedPrecondition);
    a.take("db", &usage).await;
    assert_eq!(sh(&a.dir, "ls -A target; stat -c %a target; echo rows > target/f; chmod 700 target"), "1777");
    assert_code(b.attach("db", &usage).await, GrpcCode::FailedPrecondition);
    assert_code(b.delete("db").await, GrpcCode::FailedPrecondition);
    let [listed] = &b.client.list_volumes(WAIT).await.unwrap()[..] else { panic!("there is one volume") };
    assert_eq!((&listed.volume, &listed.published_nodes[..]), (&volume, &["a".to_owned()][..]));

    a.publish("db", "ro", &usage, true).await.unwrap();
    assert_eq!(sh(&a.dir, "touch ro/g || cat ro/f"), "rows");
    assert_code(a.publish("db", "ro", &usage, false).await, GrpcCode::AlreadyExists);
    a.unpublish("db", "ro").await;
    a.release("db").await;

    b.take("db", &usage).await;
    assert_eq!(sh(&b.dir, "cat target/f; stat -c %a target"), "rows\n700");
    b.release("db").await;
    assert_eq!(sh(scratch.path(), "findmnt -l | grep $PWD || losetup | grep $PWD || ls b"), "stage");
    a.delete("db").await.unwrap();
    a.delete("db").await.unwrap();
    assert_eq!(sh(scratch.path(), "ls -A volumes"), ".identity\n.nodes");
}

#[tokio::test]
async fn an_image_moves_between_nodes() {
    if isolated(IMAGES) {
        data_moves_between_nodes("ext4").await;
    }
}

#[tokio::test]
async fn without_root_a_directory_moves_between_nodes() {
    if rootless(&[]) {
        data_moves_between_nodes("directory").await;
    }
}

#[tokio::test]
async fn a_volume_leaves_a_frozen_node_behind() {
    if !isolated(IMAGES) {
        return;
    }
    let scratch = Scratch::new();
    let a = Node::start(&scratch, "a").await;
    let b = Node::start(&scratch, "b").await;
    let usage = writer();
    a.create("db", &usage, &[]).await.unwrap();
    a.take("db", &usage).await;
    sh(&a.dir, "echo before > target/f");
    let frozen = mounts::ExclusiveFs::prove(&a.dir.join("stage"), &[&a.dir]).unwrap();
    frozen.freeze().unwrap();

    b.detach("db", "a").await;
    b.take("db", &usage).await;
    sh(&b.dir, "for n in $(seq 50); do echo $n > target/$n; done; echo after >> target/f; sync target/f");
    frozen.shut_down().unwrap();
    a.release("db").await;
    // What the new node would find after a power cut of its own.
    sh(scratch.path(), "cp volumes/db/disk.img crashed; mkdir view; mount -o loop crashed view");
    assert_eq!(sh(scratch.path(), "cat view/f"), "before\nafter");
    b.release("db").await;
    sh(scratch.path(), "e2fsck -fp volumes/db/disk.img || [ $? = 1 ]");
}

#[tokio::test]
async fn one_node_never_has_two_devices_for_an_image() {
    if !isolated(IMAGES) {
        return;
    }
    let scratch = Scratch::new();
    let a = Node::start(&scratch, "a").await;
    let usage = writer();
    a.create("db", &usage, &[]).await.unwrap();
    a.take("db", &usage).await;
    a.stage("db", "again", &usage).await.unwrap();
    assert_eq!(sh(scratch.path(), "losetup -j volumes/db/disk.img | wc -l; umount a/again"), "1");

    let held = fs::File::open(a.dir.join("target")).unwrap();
    sh(&a.dir, "umount -l target");
    assert_code(a.unstage("db").await, GrpcCode::Unavailable);
    assert_code(a.stage("db", "stage", &usage).await, GrpcCode::Unavailable);
    drop(held);
    a.release("db").await;
}

#[tokio::test]
async fn parameters_and_mount_flags_apply() {
    if !isolated(IMAGES) {
        return;
    }
    let scratch = Scratch::new();
    let a = Node::start(&scratch, "a").await;
    let flagged = usage(AccessMode::SingleNodeWriter, &["noatime,nosuid", "commit=7"]);
    a.create("db", &flagged, &[("uid", "70"), ("gid", "71"), ("mode", "0700")]).await.unwrap();
    a.attach("db", &flagged).await.unwrap();
    assert_code(
        a.stage("db", "stage", &usage(AccessMode::SingleNodeWriter, &["bogus"])).await,
        GrpcCode::InvalidArgument,
    );
    a.take("db", &flagged).await;
    let top = fs::metadata(a.dir.join("target")).unwrap();
    assert_eq!((top.uid(), top.gid(), top.mode() & 0o7777), (70, 71, 0o700));
    let options = sh(&a.dir, "findmnt -no OPTIONS -M target");
    assert!(["noatime", "nosuid", "commit=7"].iter().all(|flag| options.contains(flag)), "{options}");

    a.create("other", &flagged, &[]).await.unwrap();
    a.attach("other", &flagged).await.unwrap();
    assert_code(a.stage("other", "stage", &flagged).await, GrpcCode::AlreadyExists);
}

#[tokio::test]
async fn a_multi_node_volume_is_a_directory_that_nodes_share() {
    if !isolated(IMAGES) {
        return;
    }
    let scratch = Scratch::new();
    let a = Node::start(&scratch, "a").await;
    let b = Node::start(&scratch, "b").await;
    let shared = usage(AccessMode::MultiNodeMultiWriter, &[]);
    a.create("files", &shared, &[]).await.unwrap();
    a.take("files", &shared).await;
    assert_code(b.attach("files", &writer()).await, GrpcCode::FailedPrecondition);
    b.take("files", &usage(AccessMode::MultiNodeReaderOnly, &[])).await;
    assert_eq!(sh(scratch.path(), "echo hi > a/target/f; touch b/target/g || cat b/target/f"), "hi");

    a.create("db", &writer(), &[]).await.unwrap();
    assert_code(a.attach("db", &shared).await, GrpcCode::InvalidArgument);
    for (usage, confirmed) in [(writer(), true), (shared, false)] {
        let request = ValidateCapabilities { volume_id: "db".into(), capabilities: vec![usage], ..Default::default() };
        assert_eq!(a.client.validate_capabilities(&request, WAIT).await.unwrap() == Validation::Confirmed, confirmed);
    }
}

#[tokio::test]
async fn bad_requests_change_nothing_and_stay_in_the_directory() {
    let scratch = Scratch::new();
    let a = Node::start(&scratch, "a").await;
    let usage = writer();
    let plain = [("backing", "directory")];
    let block = Capability { access_type: AccessType::Block, ..writer() };
    assert_code(a.create("v", &block, &plain).await, GrpcCode::InvalidArgument);
    for parameter in [("mode", "999"), ("uid", "me"), ("backing", "zfs"), ("size", "1")] {
        assert_code(a.create("v", &usage, &[parameter]).await, GrpcCode::InvalidArgument);
    }
    assert_eq!(sh(scratch.path(), "ls -A volumes"), ".identity\n.nodes");

    let id = a.create("../outside", &usage, &plain).await.unwrap().volume_id;
    assert_code(a.create("../outside", &usage, &[("mode", "0700")]).await, GrpcCode::AlreadyExists);
    sh(scratch.path(), &format!("cp -r volumes/{id} outside"));
    for escape in ["../outside", "..", scratch.path().join("outside").to_str().unwrap()] {
        assert_code(a.attach(escape, &usage).await, GrpcCode::NotFound);
        a.delete(escape).await.unwrap();
    }
    assert_eq!(
        sh(scratch.path(), "ls -A outside volumes | xargs"),
        format!("outside: attached data volume.json volumes: .identity .nodes {id}")
    );
}

#[tokio::test]
async fn of_racing_nodes_exactly_one_attaches() {
    let scratch = Scratch::new();
    let a = Node::start(&scratch, "a").await;
    let b = Node::start(&scratch, "b").await;
    let usage = writer();
    a.create("v", &usage, &[("backing", "directory")]).await.unwrap();
    for _ in 0..10 {
        let (first, second) = tokio::join!(a.attach("v", &usage), b.attach("v", &usage));
        assert_ne!(first.is_ok(), second.is_ok());
        a.detach("v", "").await;
    }
}

/// A dead NFS client keeps its locks, and any file that is delegated to it can be neither written nor replaced.
#[tokio::test]
async fn nothing_that_a_dead_node_holds_delays_a_move() {
    let scratch = Scratch::new();
    let a = Node::start(&scratch, "a").await;
    let b = Node::start(&scratch, "b").await;
    a.create("db", &writer(), &[("backing", "directory")]).await.unwrap();
    a.attach("db", &writer()).await.unwrap();
    let lock = fs::File::create(scratch.path().join("volumes/.lock-db")).unwrap();
    lock.lock().unwrap();
    let files = || sh(scratch.path(), "find volumes -type f -printf '%p %i %C@\\n' | sort");
    let before = files();

    b.detach("db", "a").await;
    b.attach("db", &writer()).await.unwrap();
    assert_eq!(files(), before);
    assert_eq!(b.client.list_volumes(WAIT).await.unwrap()[0].published_nodes, ["b"]);
}

#[tokio::test]
async fn an_attach_waits_for_an_offline_expansion_but_not_for_one_that_died() {
    let scratch = Scratch::new();
    let a = Node::start(&scratch, "a").await;
    a.create("db", &writer(), &[("backing", "directory")]).await.unwrap();
    let lock = fs::File::create(scratch.path().join("volumes/.lock-db")).unwrap();
    lock.lock().unwrap();
    sh(scratch.path(), "mkdir volumes/db/attached/closed");
    assert_code(a.attach("db", &writer()).await, GrpcCode::Aborted);
    drop(lock);
    a.attach("db", &writer()).await.unwrap();
}

#[tokio::test]
async fn a_directory_of_format_1_opens_with_its_attachments() {
    if !rootless(&[]) {
        return;
    }
    let scratch = Scratch::new();
    sh(scratch.path(), concat!("tar xf ", env!("CARGO_MANIFEST_DIR"), "/tests/format-1.tar.gz --no-same-owner"));
    let old = Node::start(&scratch, "node one").await;
    let new = Node::start(&scratch, "b").await;
    assert_eq!(new.client.list_volumes(WAIT).await.unwrap()[0].published_nodes, ["node one"]);
    old.stage("db", "stage", &writer()).await.unwrap();
    assert_code(new.attach("db", &writer()).await, GrpcCode::FailedPrecondition);
    assert_code(new.delete("db").await, GrpcCode::FailedPrecondition);
    old.release("db").await;

    new.take("db", &writer()).await;
    assert_eq!(sh(&new.dir, "cat target/rows"), "tuesday");
    new.release("db").await;
    let source = Some(ContentSource::Snapshot("monday".into()));
    let restore = CreateVolume { name: "back".into(), capabilities: vec![writer()], source, ..Default::default() };
    new.client.create_volume(&restore, WAIT).await.unwrap();
    new.take("back", &writer()).await;
    assert_eq!(sh(&new.dir, "cat target/rows"), "monday");
    new.release("back").await;
    new.delete("db").await.unwrap();
}

#[tokio::test]
async fn nodes_have_one_topology_exactly_if_they_share_the_directory() {
    let shared = Scratch::new();
    let apart = Scratch::new();
    let (a, b, c) = tokio::join!(Node::start(&shared, "a"), Node::start(&shared, "b"), Node::start(&apart, "c"));
    let place = async |node: &Node| node.client.describe(true, true, WAIT).await.unwrap().node.unwrap().topology;
    assert_eq!(place(&a).await, place(&b).await);
    assert_ne!(place(&a).await, place(&c).await);

    let request = CreateVolume {
        name: "db".into(),
        capabilities: vec![writer()],
        parameters: [("backing".into(), "directory".into())].into(),
        requisite: vec![place(&a).await],
        ..Default::default()
    };
    assert_code(c.client.create_volume(&request, WAIT).await, GrpcCode::ResourceExhausted);
    assert_eq!(b.client.create_volume(&request, WAIT).await.unwrap().topologies, [place(&a).await]);
}

#[tokio::test]
async fn it_serves_from_a_container() {
    if host::role().is_some() {
        let options = Options { endpoint: "unix:///csi/csi.sock".into(), dir: "/csi/volumes".into(), node_id: None };
        return pannier_local_plugin::run(options).await.unwrap();
    }
    if !has(&["root", "dockerd", "/bin/busybox", "loop", "mkfs.ext4"]) {
        return;
    }
    let scratch = Scratch::new();
    let root = Scratch::new();
    let name = scratch.name();
    let program = std::env::current_exe().unwrap().display().to_string();
    sh(root.path(), &format!("cp {program} plugin; ldd plugin | grep -o '/[^ ]*' | xargs cp -L --parents -t ."));
    let image = Image::import(root.path(), &name);
    // The part of `--privileged` that the plugin uses. A daemon that lacks any capability cannot give the whole.
    let rights = "--cap-add SYS_ADMIN --security-opt apparmor=unconfined --device /dev/loop-control --device-cgroup-rule 'b 7:* rwm'";
    let run = format!("docker run -d --name {name} {rights} --network none -e PANNIER_TEST_INSIDE=1 -v $PWD:/csi");
    sh(scratch.path(), &format!("{run} {} /plugin --exact it_serves_from_a_container", image.0));
    let inside = Node::reach(&scratch.path().join("csi.sock"), "/mnt".into()).await;
    let usage = writer();

    // The container has no mkfs.ext4, but it can mount an image that was made elsewhere.
    assert_eq!(inside.create("plain", &usage, &[]).await.unwrap().context["backing"], "directory");
    assert_eq!(
        Node::start(&scratch, "host").await.create("image", &usage, &[]).await.unwrap().context["backing"],
        "ext4"
    );
    for id in ["plain", "image"] {
        for script in ["echo rows > f; cat f", "cat f"] {
            inside.take(id, &usage).await;
            assert_eq!(
                sh(scratch.path(), &format!("docker exec -u 70 -w /mnt/target {name} sh -c '{script}'")),
                "rows"
            );
            inside.release(id).await;
        }
    }
    assert_eq!(sh(scratch.path(), &format!("docker stop {name} >/dev/null; docker wait {name}")), "0");
}

#[tokio::test]
async fn a_directory_is_restored_from_its_snapshot_without_following_links() {
    if !rootless(&[]) {
        return;
    }
    let scratch = Scratch::new();
    let a = Node::start(&scratch, "a").await;
    let usage = writer();
    a.create("db", &usage, &[]).await.unwrap();
    a.take("db", &usage).await;
    sh(&a.dir, "cd target; mkdir -m 710 d; echo monday > d/rows; ln -s /etc out");
    let snapshot = CreateSnapshot { source_volume_id: "db".into(), name: "s".into(), ..Default::default() };
    let source = Some(ContentSource::Snapshot(a.client.create_snapshot(&snapshot, WAIT).await.unwrap().snapshot_id));
    sh(&a.dir, "echo tuesday > target/d/rows");
    a.release("db").await;
    a.delete("db").await.unwrap();

    let restore = CreateVolume { name: "back".into(), capabilities: vec![writer()], source, ..Default::default() };
    a.client.create_volume(&restore, WAIT).await.unwrap();
    a.take("back", &usage).await;
    assert_eq!(sh(&a.dir, "cd target; cat d/rows; stat -c %a d; readlink out"), "monday\n710\n/etc");
    a.release("back").await;
}
