//! Groups' own networks, and address templates.

use pannier_testbed::*;
use serde_json::json;

use crate::tasks::*;
use crate::{says, scenario};

pub const CNI: &str = "/usr/lib/cni/bridge";

#[test]
fn a_container_and_a_process_share_a_bridge_network_with_a_mapped_port() {
    scenario(Plan { docker: true, ..plan(1, &[CNI, "iptables"]) }, |cluster| {
        let group = format!(
            r#"network {{
              mode = "bridge"
              hostname = "pod-${{NOMAD_ALLOC_INDEX}}"
              port "web" {{
                to = 80
              }}
              dns {{
                servers = ["192.0.2.53"]
              }}
            }}
            service {{
              provider = "nomad"
              name = "outside"
              port = "web"
            }}
            service {{
              provider = "nomad"
              name = "inside"
              port = "web"
              address_mode = "alloc"
            }}
            task "server" {{
              driver = "docker"
              config {{
                image = "{IMAGE}"
                args = ["sh", "-c", "(hostname; grep nameserver /etc/resolv.conf) > /local/about; exec httpd -f -h /local"]
              }}
            }}
            {}"#,
            task("client", "until busybox wget -qO local/got 127.0.0.1/about; do sleep 0.1; done; exec sleep 600", "")
        );
        cluster.run(job("pod", &group));
        await_deployment(cluster, "pod", "successful");
        let id = alloc(cluster, "pod", "running");
        let about = "pod-0\nnameserver 192.0.2.53\n";
        await_file(cluster, &id, "client/local/got", about);
        let [outside, inside] = ["outside", "inside"].map(|name| cluster.get(&format!("service/{name}"))[0].take());
        let fetch = format!("busybox wget -qO- {}:{}/about", text(&outside["Address"]), outside["Port"]);
        assert_eq!(cluster.host("s1").sh(&fetch).success(), about);
        let address = &cluster.get(&format!("allocation/{id}"))["NetworkStatus"]["Address"];
        assert_eq!((&inside["Address"], &inside["Port"]), (address, &json!(80)));
        assert_eq!(cluster.cli(&format!("alloc exec -task server {id} hostname")).success(), "pod-0\n");

        let node = cluster.host("n1");
        node.stop_agent();
        node.start_agent();
        until("the task restarts", || cluster.cli(&format!("alloc restart {id} server")).result());
        until("it serves again", || cluster.host("s1").sh(&fetch).result());
        assert_steady(cluster, &id, "client");
        cluster.stop("pod");
        let left = format!(
            "docker ps -aq; find /var/lib/cni -name '172*'; iptables -t nat -S | grep {} || true",
            outside["Port"]
        );
        until("the network is gone", || node.sh(&left).success().is_empty());

        cluster.run(job("lost", &format!("network {{\nmode = \"cni/nope\"\n}}\n{}", task("t", IDLE, ""))));
        cluster.await_wait("job lost", |wait| says(&wait.to_string().into(), "cni/nope"));
    });
}

#[test]
fn an_agent_finds_its_addresses_by_templates() {
    scenario(plan(0, &[]), |cluster| {
        let node = cluster.add("n1");
        node.reconfigure(&format!("bind_addr = \"{}\"", node.address), "bind_addr = \"{{ GetPrivateIP }}\"");
        node.reconfigure(
            "\"eth0\"",
            r#""{{ GetPrivateInterfaces | include \"network\" \"10.77.0.0/16\" | attr \"name\" }}""#,
        );
        node.power_on();
        cluster.await_node("n1", "ready");
        let id = text(&cluster.node("n1")["ID"]);
        assert_eq!(cluster.get(&format!("node/{id}"))["HTTPAddr"], format!("{}:4646", node.address));
        node.sh("pannier agent -dev -bind '{{ GetPublicIP }}'").refused(&["GetPublicIP", "matches no address"]);
    });
}
