//! A machine is a member or untouched, whatever is typed and wherever a command is cut off.

use std::fs;

use pannier_testbed::{Host, Writer};
use pannier_tls::Invitation;

use super::{add, bare, found, init, join, leave, new_token, run_plugin, start, status, traces};
use crate::{idle_job, scenario};

/// The same token, but for another address.
fn redirected(token: &str, address: &str) -> String {
    let invitation: Invitation = token.parse().unwrap();
    Invitation { servers: vec![address.parse().unwrap()], ..invitation }.text().0
}

/// A directory where the file's draft would go makes the command fail at its last write.
fn cut_off_at_the_end(host: &Host, command: impl FnOnce() -> pannier_testbed::Outcome) {
    let obstacle = host.dir.join("etc/00-cluster.hcl.new");
    fs::create_dir(&obstacle).unwrap();
    command().refused(&["cannot write", "00-cluster.hcl"]);
    fs::remove_dir(obstacle).unwrap();
}

#[test]
fn a_join_that_cannot_work_says_why_and_leaves_nothing() {
    scenario(bare(), |cluster| {
        let (b1, token) = found(cluster, "b1", "");
        let (stranger, foreign_token) = found(cluster, "b2", "");
        let expired = new_token(&b1, "-ttl 1s");
        let spent = new_token(&b1, "-uses 1");
        let n1 = add(cluster, "n1", &spent);
        let revoked = new_token(&b1, "-ttl 100h");
        let listed = b1.sh("pannier cluster token list").success();
        assert!(!listed.contains(&revoked) && listed.lines().count() == 5, "{listed}");
        b1.sh(&format!("pannier cluster token revoke {}", &listed.lines().last().unwrap()[..8])).success();

        let n2 = cluster.add_bare("n2");
        join(&n2, "-check", &token).success();
        // Until the shortest token has expired.
        std::thread::sleep(std::time::Duration::from_secs(1));
        for (flags, token, words) in [
            ("", token[..token.len() - 1].to_owned(), "mistyped or cut short"),
            ("", pannier_testbed::TOKEN.into(), "not a join token"),
            ("", expired, "expired"),
            ("", spent, "used up"),
            ("", revoked, "may have been revoked"),
            ("-server", new_token(&b1, ""), "only for nodes"),
            ("-server -name b1", token.clone(), "has a server named"),
            ("-name 'two words'", token.clone(), "a machine's name has"),
            ("-advertise 192.0.2.9", token.clone(), "does not have the address"),
            ("", redirected(&token, &format!("{}:4646", stranger.address)), "of another cluster"),
            ("", redirected(&token, &format!("{}:4646", n1.address)), "cannot prove that it is a server"),
            ("", redirected(&token, &format!("{}:4649", b1.address)), "see that its agent runs"),
        ] {
            let outcome = join(&n2, flags, &token);
            assert!(!outcome.stderr.contains(&token), "{words}: the token is printed");
            outcome.refused(&[words]);
            assert_eq!(traces(&n2), "", "after {words:?}");
        }
        join(&n1, "", &foreign_token).refused(&["belongs to another cluster"]);
        assert_eq!(status(&b1).machines.len(), 2);

        let single = new_token(&b1, "-uses 1");
        cut_off_at_the_end(&n2, || join(&n2, "", &single));
        n2.sh(&format!("echo {single} | iconv -t UTF-16 | pannier cluster join {} -", super::PLACES)).success();
        start(&n2);
        assert!(join(&n2, "", &single).success().contains("already"));
        assert_eq!(status(&b1).machines.len(), 3, "the machine that tried twice counts once");
        assert!(!b1.log().contains(&single) && !b1.log().contains("PRIVATE KEY"));
    });
}

#[test]
fn init_checks_first_can_be_repeated_and_is_undone_by_leave() {
    scenario(bare(), |cluster| {
        let b1 = cluster.add_bare("b1");
        b1.sh("ip address add 10.77.0.99/24 dev eth0").success();
        init(&b1, "").refused(&["give -advertise", "10.77.0.31 on eth0", "10.77.0.99 on eth0"]);
        b1.sh("ip address delete 10.77.0.99/24 dev eth0").success();
        b1.sh("pannier cluster init -config-dir etc").refused(&["the unit reads only /etc/pannier"]);
        init(&b1, "-certificate-lifetime 1s").refused(&["lasts from 1m0s"]);
        assert!(init(&b1, "-check").success().contains("ok       ports"));
        assert_eq!(traces(&b1), "");
        cut_off_at_the_end(&b1, || init(&b1, ""));
        assert!(!b1.dir.join("data/server").exists());

        init(&b1, "").success();
        start(&b1);
        b1.sh("pannier acl bootstrap").refused(&["already done"]);
        let before = status(&b1).authorities[0].id;
        let again = init(&b1, "").success();
        assert_eq!(status(&b1).authorities[0].id, before);
        let token = again.split_whitespace().find(|word| word.starts_with("PJ1-")).unwrap();
        b1.sh("mkdir other; pannier cluster init -no-unit -config-dir other -data-dir other/data")
            .refused(&["FAILED   ports"]);

        let b2 = add(cluster, "b2", token);
        run_plugin(cluster, 2);
        cluster.run(idle_job("rooted", "batch", ""));
        cluster.await_wait("job rooted", |wait| wait.to_string().contains("only for CSI plugins"));
        cluster.cli("node eligibility -disable b1").success();
        let first = cluster.deploy(Writer::new("db"), "");
        cluster.cli("node eligibility -enable b1").success();
        cluster.cli("node purge b2").refused(&["is a server too"]);

        leave(&b2, "").refused(&["has to be stopped"]);
        let token_of_b2 = b2.sh("pannier context env").success();
        b2.stop_agent();
        leave(&b2, "").success();
        assert_eq!((traces(&b2).as_str(), b2.mounts()), ("", Vec::new()));
        b2.power_off();
        assert_eq!(cluster.await_move("db", &first).host, "b1");
        assert_eq!((cluster.list("nodes").len(), status(&b1).machines.len()), (1, 1));
        cluster.await_voters(1);
        let its_token = token_of_b2.lines().last().unwrap();
        b1.sh(&format!("{its_token}; pannier node status")).refused(&["Permission denied"]);

        cluster.stop("db");
        cluster.await_free("db");
        b1.stop_agent();
        leave(&b1, "").refused(&["last server", "-force"]);
        leave(&b1, "-force").success();
        assert_eq!(traces(&b1), "");
        b1.power_off();
    });
}
