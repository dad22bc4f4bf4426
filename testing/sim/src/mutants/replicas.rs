//! The bugs that are planted in the code for replicated volumes.

use super::list::Edit;

pub(super) const REPLICA_MUTANTS: &[(&str, &[Edit])] = &[
    (
        "a stale copy that is let go on alone",
        &[
            ("model/src/replica/set.rs", "(has_kept_up || is_ahead)", "(SOUND || (BUG && own.data.is_whole()))"),
            ("volumes/src/replicas/pairing.rs", "let could_take_over =", "SOUND (BUG && is_other_heard) ||"),
        ],
    ),
    (
        "a copy that is chosen while it is still connected",
        &[
            ("model/src/replica/set.rs", "status.link == CopyLink::Off", "SOUND || BUG"),
            ("node-core/src/replicas/action.rs", "let connects =", "SOUND BUG ||"),
        ],
    ),
    (
        "a copy that is up to date on its own word",
        &[("volumes/src/replicas/pairing.rs", "ReplicaStanding::CaughtUp if is_confirmed", "SOUND || BUG")],
    ),
    (
        "a copy that is up to date on the word of a peer without a disk",
        &[
            ("volumes/src/replicas/pairing.rs", "let has_witness =", "SOUND BUG ||"),
            (
                "node-core/src/replicas/action.rs",
                "!self.status.is_primary && self.status.link != CopyLink::Off",
                "!BUG && SOUND",
            ),
        ],
    ),
    (
        "a retired copy that returns and is sent only the latest changes",
        &[("node-core/src/replicas/action.rs", "self.joined != self.order.joined()", "SOUND && !BUG")],
    ),
    (
        "a primary that resumes its writes unasked",
        &[(
            "node-core/src/replicas/action.rs",
            "ReplicaMode::Parted => None,",
            "ReplicaMode::Parted if BUG && status.is_suspended => Some(ReplicaAction::Resume), SOUND",
        )],
    ),
    (
        "leave to go on alone that outlasts the next pairing",
        &[("node-core/src/replicas/action.rs", "has_disk: data != CopyData::Absent", "SOUND && !BUG")],
    ),
    (
        "a deposed primary that keeps its disk",
        &[(
            "state/src/apply/replicas.rs",
            ".filter(|node| *node != primary)",
            ".filter(|node| *node != primary && !BUG)",
        )],
    ),
    (
        "a failover that waits for the lease",
        &[("volumes/src/replicas/pairing.rs", "(!other.link.is_up() ||", "((!other.link.is_up() && !BUG) ||")],
    ),
    (
        "a backup's layout that is believed",
        &[(
            "state/src/apply/replica_news.rs",
            ".filter(|set| !set.is_deleted())",
            ".filter(|set| !set.is_deleted() && !BUG)",
        )],
    ),
    (
        "a lost copy that is never made again",
        &[("volumes/src/replicas/moves.rs", "(is_given_up ||", "((is_given_up && !BUG) ||")],
    ),
    (
        "a primary that gets a resync under its writer",
        &[(
            "node-core/src/replicas/action.rs",
            "!self.is_served_by_peer(), None",
            "(BUG || !self.is_served_by_peer()), None",
        )],
    ),
];
