//! One query, and the replies to it.

use std::collections::BTreeSet;
use std::net::IpAddr;

use simple_dns::rdata::{OPT, RData, SRV};
use simple_dns::{CLASS, Name, OPCODE, Packet, PacketFlag, QTYPE, Question, RCODE, ResourceRecord, TYPE};

use super::names::{self, Subject};

/// An instance that has moved is not to be tried from a cache.
const TTL_SECONDS: u32 = 0;
const PLAIN_DATAGRAM_BYTES: u16 = 512;
/// What no network has to fragment.
const DATAGRAM_BYTES_MAX: u16 = 1232;
/// So many fit in the largest message.
const PLACES_MAX: usize = 256;

pub struct Query<'a> {
    packet: Packet<'a>,
    question: Question<'a>,
    reply_bytes_max: usize,
}

fn address_data(address: IpAddr) -> RData<'static> {
    match address {
        IpAddr::V4(address) => RData::A(address.into()),
        IpAddr::V6(address) => RData::AAAA(address.into()),
    }
}

fn record<'a>(name: Name<'a>, data: RData<'a>) -> ResourceRecord<'a> {
    ResourceRecord::new(name, CLASS::IN, TTL_SECONDS, data)
}

impl<'a> Query<'a> {
    pub fn parse(bytes: &'a [u8], is_datagram: bool) -> Option<Self> {
        let packet = Packet::parse(bytes).ok()?;
        let [question] = &packet.questions[..] else { return None };
        let offered = packet.opt().map_or(0, |opt| opt.udp_packet_size);
        let limit = if is_datagram { offered.clamp(PLAIN_DATAGRAM_BYTES, DATAGRAM_BYTES_MAX) } else { u16::MAX };
        let is_query = !packet.has_flags(PacketFlag::RESPONSE) && packet.opcode() == OPCODE::StandardQuery;
        is_query.then(|| question.clone()).map(|question| Self { packet, question, reply_bytes_max: limit.into() })
    }

    pub fn subject(&self) -> Subject {
        let labels =
            Vec::from_iter(self.question.qname.as_bytes().map(|it| String::from_utf8_lossy(it).to_lowercase()));
        names::subject_of(&Vec::from_iter(labels.iter().map(String::as_str)))
    }

    fn empty_reply(&self) -> Packet<'a> {
        let mut reply = Packet::new_reply(self.packet.id());
        reply.set_flags(PacketFlag::AUTHORITATIVE_ANSWER);
        if self.packet.has_flags(PacketFlag::RECURSION_DESIRED) {
            reply.set_flags(PacketFlag::RECURSION_DESIRED);
        }
        let options = || OPT { opt_codes: Vec::new(), udp_packet_size: DATAGRAM_BYTES_MAX, version: 0 };
        *reply.opt_mut() = self.packet.opt().map(|_| options());
        reply.questions.push(self.question.clone());
        reply
    }

    pub fn refusal(&self, code: RCODE) -> Option<Vec<u8>> {
        let mut reply = self.empty_reply();
        *reply.rcode_mut() = code;
        reply.build_bytes_vec_compressed().ok()
    }

    /// With the records of the asked type for these addresses, and their ports.
    pub fn reply(&self, places: &[(IpAddr, Option<u16>)]) -> Option<Vec<u8>> {
        let mut places = places.to_vec();
        // Most clients take the first.
        places.sort_by_cached_key(|_| pannier_host::new_id());
        places.truncate(PLACES_MAX);
        let mut reply = self.empty_reply();
        let asked = &self.question.qname;
        let mut told = BTreeSet::new();
        for (address, port) in places {
            let is_new = told.insert(address);
            match (self.question.qtype, address, port) {
                (QTYPE::TYPE(TYPE::A), IpAddr::V4(_), _) | (QTYPE::TYPE(TYPE::AAAA), IpAddr::V6(_), _) if is_new => {
                    reply.answers.push(record(asked.clone(), address_data(address)));
                }
                (QTYPE::TYPE(TYPE::SRV), _, Some(port)) => {
                    let target = Name::new_unchecked(&names::of_address(address)).into_owned();
                    reply.additional_records.extend(is_new.then(|| record(target.clone(), address_data(address))));
                    reply.answers.push(record(asked.clone(), RData::SRV(SRV { priority: 1, weight: 1, port, target })));
                }
                _ => {}
            }
        }
        let whole = reply.build_bytes_vec_compressed().ok()?;
        if whole.len() <= self.reply_bytes_max {
            return Some(whole);
        }
        // The client asks again over TCP.
        let mut cut = self.empty_reply();
        cut.set_flags(PacketFlag::TRUNCATION);
        cut.build_bytes_vec_compressed().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_a_datagram_cannot_hold_is_marked_as_cut_and_whole_over_tcp() {
        let mut packet = Packet::new_query(7);
        let name = Name::new_unchecked("Web.service.pannier");
        packet.questions.push(Question::new(name, TYPE::SRV.into(), CLASS::IN.into(), false));
        let bytes = packet.build_bytes_vec().unwrap();
        let places = Vec::from_iter((0..1000_u128).map(|at| (IpAddr::V6(at.into()), Some(80))));
        let [cut, whole] = [true, false].map(|it| Query::parse(&bytes, it).unwrap().reply(&places).unwrap());
        assert!(Packet::parse(&cut).unwrap().has_flags(PacketFlag::TRUNCATION));
        assert_eq!(Packet::parse(&whole).unwrap().answers.len(), PLACES_MAX);
        assert!(Query::parse(&whole, true).is_none(), "two servers would answer each other for ever");
        for length in 0..bytes.len() {
            assert!(Query::parse(&bytes[..length], true).is_none());
        }
    }
}
