//! What it means when servers have other digests of the state after the same entry.

/// How one server's digest stands among those of the voters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// None that is known differs, or most voters have this one.
    Sound,
    /// Most voters agree on another, so this server is wrong and has to stop.
    Outvoted,
    /// Some differ, and no majority says which is right.
    Disputed,
}

/// `others` are the digests that have been learnt of the other servers among these many `voters`.
pub fn judge_digests<D: PartialEq>(own: &D, others: &[D], voters: usize) -> Verdict {
    let holders_of = |digest: &D| others.iter().chain([own]).filter(|each| *each == digest).count();
    let has_majority = |digest: &D| holders_of(digest) * 2 > voters;
    if has_majority(own) || others.iter().all(|other| other == own) {
        Verdict::Sound
    } else if others.iter().any(has_majority) {
        Verdict::Outvoted
    } else {
        Verdict::Disputed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_majority_of_all_the_voters_stops_a_server() {
        for (others, voters, verdict) in [
            ("", 3, Verdict::Sound),
            ("aa", 3, Verdict::Sound),
            ("ab", 3, Verdict::Sound),
            ("bb", 3, Verdict::Outvoted),
            ("b", 3, Verdict::Disputed),
            ("bc", 3, Verdict::Disputed),
            ("b", 2, Verdict::Disputed),
            ("bb", 5, Verdict::Disputed),
            ("bbba", 5, Verdict::Outvoted),
        ] {
            assert_eq!(judge_digests(&b'a', others.as_bytes(), voters), verdict, "{others} of {voters}");
        }
    }
}
