//! A machine's management controller: OpenIPMI's simulator, whose power switch ends the emulator.

use std::fs;

use super::{Machine, serve, sh};
use crate::{TEST_ADDRESS, until};

/// The simulator calls it with `get power`, or with `set power 0`.
const SWITCH: &str = r#"case "$*" in
  "get power") if grep -qs qemu "/proc/$(cat pid)/cmdline"; then echo power:1; else echo power:0; fi ;;
  "set power 0") kill -KILL "$(cat pid)" ;;
  *) exit 1 ;;
esac"#;
/// It says that the machine is off once it has been asked to turn it off, and does nothing.
const FALSE_SWITCH: &str = r#"case "$*" in
  "get power") if [ -e told ]; then echo power:0; else echo power:1; fi ;;
  "set power 0") touch told ;;
esac"#;
const CONTROLLER: &str = "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 1 1 1 0x9f 1 1\nmc_enable 0x20\n";

impl Machine {
    /// Takes the power fence out, while its controller still reports success.
    pub fn disconnect_power_switch(&self) {
        fs::write(self.dir.join("switch"), FALSE_SWITCH).unwrap();
    }

    /// It answers at the test's own address, to the user `fence`.
    pub fn start_bmc(&self, port: u16, password: &str) {
        let config = format!(
            r#"name "{}"
            set_working_mc 0x20
            startlan 1
              addr {TEST_ADDRESS} {port}
              priv_limit admin
              allowed_auths_admin md5
              guid 0123456789abcdef0123456789abcdef
            endlan
            chassis_control "sh switch"
            user 2 true "fence" "{password}" admin 10 md5
            "#,
            self.name
        );
        for (name, content) in [("bmc.conf", config.as_str()), ("bmc.emu", CONTROLLER), ("switch", SWITCH)] {
            fs::write(self.dir.join(name), content).unwrap();
        }
        serve(&self.dir, "bmc", "exec ipmi_sim -n -p -c bmc.conf -f bmc.emu -s .");
        let ask = format!("ipmitool -I lanplus -C 3 -H {TEST_ADDRESS} -p {port} -U fence -P {password} power status");
        until("the controller answers", || sh(&self.dir, &ask).result());
    }
}
