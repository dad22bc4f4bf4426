//! A job whose task runs whatever the test asks, with a volume at `/data`.

use std::fmt::{self, Display};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use pannier_testbed::*;

use crate::script::Script;

/// `volume`, `mount`, `group` and `task` are more HCL for those blocks.
#[derive(Clone, Copy)]
pub struct Shell<'a> {
    pub job: &'a str,
    pub source: &'a str,
    pub access: &'a str,
    pub attachment: &'a str,
    /// The host that has to run it, or empty.
    pub on: &'a str,
    pub volume: &'a str,
    pub mount: &'a str,
    pub group: &'a str,
    pub task: &'a str,
}

impl<'a> Shell<'a> {
    /// Its volume has the same name.
    pub fn new(job: &'a str) -> Self {
        let access = "single-node-writer";
        let attachment = "file-system";
        Self { job, source: job, access, attachment, on: "", volume: "", mount: "", group: "", task: "" }
    }

    pub fn start(self, cluster: &Cluster) -> Self {
        let dir = cluster.root.join("shared/shells");
        fs::create_dir_all(&dir).and_then(|()| fs::set_permissions(&dir, Permissions::from_mode(0o777))).unwrap();
        cluster.run(self);
        self
    }

    /// Waits for the task, and returns what the script printed, errors included.
    #[track_caller]
    pub fn sh(&self, cluster: &Cluster, script: &str) -> String {
        self.sh_at(cluster, 0, script)
    }

    #[track_caller]
    pub fn sh_at(&self, cluster: &Cluster, index: u32, script: &str) -> String {
        let file = |suffix| cluster.root.join(format!("shared/shells/{}{index}.{suffix}", self.job));
        fs::write(file("draft"), script).and_then(|()| fs::rename(file("draft"), file("in"))).unwrap();
        let said = until(&format!("{} has run `{script}`", self.job), || fs::read_to_string(file("out")).ok());
        fs::remove_file(file("out")).unwrap();
        said.trim().into()
    }
}

impl Display for Shell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { job: name, source, access, attachment, on, volume, mount, group, task } = self;
        let run = &format!(
            "trap exit INT; F=/shared/shells/{name}$NOMAD_ALLOC_INDEX; while sleep 0.1; do \
             if [ -e $F.in ]; then mv $F.in $F.sh; sh $F.sh > $F.part 2>&1; mv $F.part $F.out; fi; done"
        );
        let job = &format!(
            r#"constraint {{
              attribute = "${{node.unique.name}}"
              regexp = "^{on}"
            }}
            update {{
              min_healthy_time = "200ms"
            }}"#
        );
        let group = &format!(
            r#"{group}
            volume "data" {{
              type = "csi"
              source = "{source}"
              access_mode = "{access}"
              attachment_mode = "{attachment}"
              {volume}
            }}
            volume "shared" {{
              type = "host"
              source = "shared"
            }}"#
        );
        let task = &format!(
            r#"env {{
              HOST = "${{node.unique.name}}"
            }}
            volume_mount {{
              volume = "data"
              destination = "/data"
              {mount}
            }}
            volume_mount {{
              volume = "shared"
              destination = "/shared"
            }}
            {task}"#
        );
        Script { name, job, group, task, run }.write(f, "shell", "exec")
    }
}
