//! Runs a test again, apart from the machine.

use std::io::{self, BufRead, BufReader};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::{Command, Stdio};
use std::{env, thread};

use crate::{Cluster, Plan, audit, needs, roles};

/// How the names of a scenario's directory and cgroup begin.
pub(crate) const PREFIX: &str = "pannier-test-";
/// Set inside the namespaces, to the scenario's directory.
pub(crate) const ROOT_VARIABLE: &str = "PANNIER_TESTBED_ROOT";

const REPORT: &str = "REPORT: ";

/// Prints a line that is shown even if the scenario passes.
pub fn report(finding: impl std::fmt::Display) {
    println!("{REPORT}{finding}");
}

/// Of a benchmark's rounds.
pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// Runs `test` on a cluster of the binary `pannier`, or of that in `$PANNIER`, and then audits the disks. Call it
/// once, from a `#[test]`.
pub fn scenario(pannier: &str, plan: Plan, test: impl FnOnce(&Cluster)) {
    match env::var_os(ROOT_VARIABLE) {
        Some(root) => run_inside(&Cluster::new(root.into(), plan), test),
        None if needs::has_all(&plan.tools()) => {
            run_again(&env::var("PANNIER").unwrap_or(pannier.into()), None).unwrap()
        }
        None => {}
    }
}

fn run_inside(cluster: &Cluster, test: impl FnOnce(&Cluster)) {
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        cluster.start();
        test(cluster);
        let Some(words) = cluster.plan.audit_finds else { return audit::run(cluster) };
        let fault = catch_unwind(AssertUnwindSafe(|| audit::run(cluster))).expect_err("the audit found no fault");
        assert!(fault.downcast_ref::<String>().is_some_and(|fault| fault.contains(words)), "it found another fault");
    }));
    if let Err(panic) = outcome {
        audit::report(cluster);
        resume_unwind(panic);
    }
}

/// With `seconds`, the test has that long in place of the usual limit.
pub(crate) fn run_again(pannier: &str, seconds: Option<u64>) -> io::Result<()> {
    let name = thread::current().name().expect("the test's thread has its name").to_owned();
    let (output, input) = io::pipe()?;
    // Not by its path, which a build may have replaced since this process began.
    let mut command = Command::new("/proc/self/exe");
    command.args([roles::FLAG, "keeper", pannier, &name]);
    command.envs(seconds.map(|seconds| ("TESTBED_PATIENCE_SECONDS", seconds.to_string())));
    // No proxy can be reached from a scenario's network.
    command.env("NO_PROXY", "*");
    let mut keeper = command.stdin(Stdio::piped()).stdout(input.try_clone()?).stderr(input).spawn()?;
    drop(command);
    // The keeper cleans up as soon as this pipe closes, however this process ends.
    let _lifeline = keeper.stdin.take();
    let mut said = String::new();
    for line in BufReader::new(output).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        match line.split_once(REPORT) {
            Some((_, finding)) => println!("{finding}"),
            None => said += &(line + "\n"),
        }
    }
    assert!(keeper.wait()?.success() && said.contains(" 1 passed"), "{said}");
    Ok(())
}
