//! A term with one node, driven by hand.

use std::sync::Arc;

use pannier_model::{ClusterId, Fingerprint, LONG_LEASE, NodeFacts, NodeId, Now, RunId, Span, Uptime};
use pannier_protocol::{ToNode, ToServer};
use pannier_server_core::{Effect, Event, Rejection, Settings, StreamId, Term, Timer};
use pannier_state::{Changes, Command, State};

const NODE: NodeId = NodeId::from_bits(1);
const FIRST: StreamId = StreamId(1);
const SECOND: StreamId = StreamId(2);

struct Rig {
    term: Term,
    state: State,
    now: Now,
}

fn facts(run: u128) -> Arc<NodeFacts> {
    NodeFacts { id: NODE, run: RunId::from_bits(run), ..NodeFacts::default() }.into()
}

impl Rig {
    /// The node is registered, and has the first stream.
    fn new() -> Self {
        let now = Now { wall: Default::default(), up: Uptime(0) };
        let settings = Settings { node_lease: Span::secs(10), lineage: vec![ClusterId::MIN] };
        let mut rig = Self { term: Term::begin(State::default(), settings, now).0, state: State::default(), now };
        let registration = rig.hello(FIRST, facts(1));
        assert!(matches!(rig.register(registration)[..], [Effect::Open(FIRST)]));
        rig
    }

    fn handle(&mut self, event: Event) -> Vec<Effect> {
        self.term.handle(self.now, event)
    }

    fn hello(&mut self, stream: StreamId, facts: Arc<NodeFacts>) -> Vec<Effect> {
        self.handle(Event::Hello { stream, facts, cluster: ClusterId::MIN })
    }

    fn commit(&mut self, command: &Command, is_to_be_powered_off: bool) -> Vec<Effect> {
        let changes = self.state.apply(self.now.wall, command).unwrap();
        let to_power_off = Vec::from_iter(is_to_be_powered_off.then_some((NODE, self.state.index())));
        self.handle(Event::Committed { state: self.state.clone().into(), changes, to_power_off })
    }

    fn register(&mut self, effects: Vec<Effect>) -> Vec<Effect> {
        let Some(Effect::Register { stream, command }) = effects.last() else { panic!("{effects:?}") };
        self.commit(command, false);
        self.handle(Event::Registered { stream: *stream, failure: None })
    }

    fn renew(&mut self, sent: i64) -> Vec<Effect> {
        let terms = self.state.node(NODE).unwrap().lease.index;
        self.handle(Event::Heard { stream: FIRST, message: ToServer::Renew { sent: Uptime(sent), terms } })
    }

    /// When the renewals were sent that this answer of the quorum grants.
    fn granted(&mut self, is_confirmed: bool) -> Vec<i64> {
        let grant = |effect| match effect {
            Effect::Send { message: ToNode::Renewed { sent, lease: Some(_) }, .. } => Some(sent.0),
            _ => None,
        };
        self.handle(Event::QuorumAnswered { is_confirmed }).into_iter().filter_map(grant).collect()
    }

    /// Lets the probe for the second stream run to its end, while the first renews this often.
    fn probe(&mut self, answers: usize) -> Vec<Effect> {
        self.hello(SECOND, facts(2));
        let step = |number| {
            if number < answers {
                self.renew(0);
            }
            self.now = self.now + Span::millis(250);
            self.handle(Event::Due(Timer::Probe(SECOND)))
        };
        (0..20).map(step).find(|effects| !matches!(effects.last(), Some(Effect::Remind { .. }))).unwrap()
    }
}

#[test]
fn a_renewal_is_granted_only_by_a_quorum_that_was_asked_after_it_came() {
    let mut rig = Rig::new();
    assert!(matches!(rig.renew(1)[..], [Effect::AskQuorum]));
    assert!(rig.renew(2).is_empty());
    assert_eq!(rig.granted(true), [1]);
    rig.handle(Event::Due(Timer::Quorum));
    assert!(rig.renew(3).is_empty());
    assert!(rig.granted(false).is_empty());
    rig.handle(Event::Due(Timer::Quorum));
    assert_eq!(rig.granted(true), [3]);
}

#[test]
fn all_renewals_that_come_while_the_quorum_rests_are_granted_by_its_next_answer() {
    let mut rig = Rig::new();
    rig.renew(1);
    let effects = rig.handle(Event::QuorumAnswered { is_confirmed: true });
    assert!(matches!(effects.last(), Some(Effect::Remind { timer: Timer::Quorum, .. })));
    assert!(rig.renew(2).is_empty());
    assert!(rig.renew(3).is_empty());
    assert!(matches!(rig.handle(Event::Due(Timer::Quorum))[..], [Effect::AskQuorum]));
    assert_eq!(rig.granted(true), [2, 3]);
}

#[test]
fn a_second_agent_is_refused_while_the_first_answers_and_replaces_one_that_has_died() {
    assert!(matches!(Rig::new().probe(2)[..], [Effect::Reject { stream: SECOND, why: Rejection::Duplicate }]));
    for renewals_on_their_way in [0, 1] {
        let mut rig = Rig::new();
        let effects = rig.probe(renewals_on_their_way);
        assert!(matches!(effects[0], Effect::Close(FIRST)));
        assert!(matches!(rig.register(effects)[..], [Effect::Open(SECOND)]));
        assert!(rig.renew(0).is_empty(), "the first stream is no longer heard");
    }
}

#[test]
fn another_secret_or_cluster_is_refused_and_leaves_the_session_alone() {
    let mut rig = Rig::new();
    let fingerprint: Fingerprint = serde_json::from_str("\"other\"").unwrap();
    let impostor = NodeFacts { fingerprint, ..NodeFacts::clone(&facts(1)) };
    assert!(matches!(rig.hello(SECOND, impostor.into())[..], [Effect::Reject { why: Rejection::WrongSecret, .. }]));
    let stranger = Event::Hello { stream: StreamId(3), facts: facts(1), cluster: ClusterId::from_bits(9) };
    assert!(matches!(rig.handle(stranger)[..], [Effect::Reject { why: Rejection::OtherCluster(_), .. }]));
    assert_eq!(rig.term.stream_of(NODE), Some(FIRST));
}

#[test]
fn a_machine_is_turned_off_only_by_a_confirmed_leader_and_only_while_it_is_lost() {
    for (is_confirmed, has_returned, is_turned_off) in [(true, false, true), (false, false, false), (true, true, false)]
    {
        let mut rig = Rig::new();
        assert!(matches!(rig.commit(&Command::LoseNode(NODE), true).last(), Some(Effect::AskQuorum)));
        if has_returned {
            let seen = vec![pannier_model::Observation::Returned { assignment: rig.state.index() }];
            rig.commit(&Command::Observe { node: NODE, seen }, false);
        }
        let effects = rig.handle(Event::QuorumAnswered { is_confirmed });
        let (Effect::Remind { timer: Timer::Quorum, .. }, others) = effects.split_last().unwrap() else {
            panic!("{effects:?}")
        };
        assert_eq!(matches!(others, [Effect::PowerOff { node: NODE, .. }]), is_turned_off);
    }
}

#[test]
fn a_lone_server_may_stop_once_its_nodes_follow_the_long_lease() {
    let mut rig = Rig::new();
    let effects = rig.handle(Event::Stopping);
    let [Effect::Commit(command)] = &effects[..] else { panic!("{effects:?}") };
    assert_eq!(**command, Command::SetLease { node: NODE, length: LONG_LEASE });
    assert!(matches!(rig.commit(command, false)[0], Effect::Send { message: ToNode::RenewNow, .. }));
    assert!(!rig.term.are_long_leases_delivered());
    rig.renew(0);
    assert!(rig.term.are_long_leases_delivered());
}

#[test]
fn in_a_flood_of_work_a_node_waits_its_turn_and_is_told_once_unless_its_own_record_changes() {
    let mut rig = Rig::new();
    let change_work = |rig: &mut Rig| {
        let changes = Changes { assignments: [NODE].into(), ..Changes::default() };
        rig.handle(Event::Committed { state: rig.state.clone().into(), changes, to_power_off: Vec::new() })
    };
    assert!((0..5_000).all(|_| matches!(change_work(&mut rig)[..], [Effect::Brief(FIRST)])));
    let [Effect::Remind { after, timer }] = change_work(&mut rig)[..] else { panic!("it did not have to wait") };
    assert!(change_work(&mut rig).is_empty());
    assert!(matches!(rig.commit(&Command::LoseNode(NODE), false)[..], [.., Effect::Brief(FIRST)]));
    rig.now = rig.now + after;
    assert!(matches!(rig.handle(Event::Due(timer))[..], [Effect::Brief(FIRST)]));
    assert!(matches!(change_work(&mut rig)[..], [Effect::Brief(FIRST)]));
}

#[test]
fn a_node_whose_work_changed_while_it_was_away_is_briefed_as_it_returns() {
    for has_changed in [false, true] {
        let mut rig = Rig::new();
        rig.handle(Event::Closed(FIRST));
        let changes = Changes { assignments: has_changed.then_some(NODE).into_iter().collect(), ..Changes::default() };
        rig.handle(Event::Committed { state: rig.state.clone().into(), changes, to_power_off: Vec::new() });

        let effects = rig.hello(SECOND, facts(1));
        assert!(matches!(effects[0], Effect::Open(SECOND)));
        assert_eq!(matches!(effects[1..], [Effect::Brief(SECOND)]), has_changed);
    }
}
