//! The `java` driver's keys, and the command that they make.

use pannier_driver::error::{DriverError, Result};
use pannier_driver::keys::Keys;
use pannier_driver::{Driver, Fingerprint, TaskSpec, program};

use crate::versions::Versions;

const PROGRAM: &str = "java";

pub(crate) async fn fingerprint(versions: &Versions) -> Fingerprint {
    let said = match versions.of(PROGRAM).await {
        Ok(said) => said,
        Err(why) => return Fingerprint::absent(why.to_string()),
    };
    // A line about `JAVA_TOOL_OPTIONS` may come first.
    let mut lines = said.lines().skip_while(|line| !line.contains(" version \""));
    let version = lines.next().and_then(|line| line.split('"').nth(1));
    let mut found = Fingerprint::healthy(Driver::Java);
    for (name, value) in ["version", "runtime", "vm"].into_iter().zip(version.into_iter().chain(lines)) {
        found.attributes.insert(format!("driver.java.{name}"), value.trim().into());
    }
    found
}

pub(crate) struct Java {
    options: Vec<String>,
    class_path: Option<String>,
    jar: Option<String>,
    class: Option<String>,
}

impl Java {
    pub fn read(keys: &mut Keys) -> Self {
        if !keys.has("jar_path") && !keys.has("class") {
            keys.error("jar_path", "is required, unless there is a \"class\"");
        }
        Self {
            options: keys.list("jvm_options").unwrap_or_default(),
            class_path: keys.string("class_path"),
            jar: keys.string("jar_path"),
            class: keys.string("class"),
        }
    }

    /// The program, and the arguments that come before the task's own.
    pub fn command(self, spec: &TaskSpec) -> Result<(String, Vec<String>)> {
        let java = program::installed(PROGRAM).ok_or_else(|| DriverError::system("java is not on the agent's PATH"))?;
        // The task sees no cgroups, so the JVM would size its heap by the host's memory.
        let mut args = Vec::from_iter(spec.resources.limit_bytes().map(|limit| format!("-XX:MaxRAM={limit}")));
        args.extend(self.options);
        args.extend(self.class_path.into_iter().flat_map(|path| ["-cp".into(), path]));
        args.extend(self.jar.into_iter().flat_map(|path| ["-jar".into(), path]));
        args.extend(self.class);
        Ok((java.to_string_lossy().into_owned(), args))
    }
}
