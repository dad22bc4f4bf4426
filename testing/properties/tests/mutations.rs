//! Good inputs, changed at random from fixed seeds.

use std::panic::catch_unwind;

use pannier_model::Dice;
use pannier_properties::*;

const CASES: u128 = 1500;
const ODDITIES: [&[u8]; 14] = [
    b"0",
    b"-1",
    b"65536",
    b"9223372036854775807",
    b"1e999",
    b"null",
    b"\"\"",
    b"${",
    b"[[[[",
    b"{}",
    b"\r\n",
    "é\u{1f4be}".as_bytes(),
    b"\xff\xff\xff\xff",
    b"\0",
];

fn mutate(dice: &mut Dice, samples: &[Vec<u8>]) -> Vec<u8> {
    let mut below = |bound: usize| dice.below(bound as u64) as usize;
    let mut bytes = samples[below(samples.len())].clone();
    for _ in 0..=below(2) {
        let at = below(bytes.len());
        let line_at = |at: usize| bytes[at..].iter().position(|byte| *byte == b'\n').map_or(at, |end| at + end + 1);
        let line = line_at(at)..line_at(line_at(at));
        let digit = bytes[at..].iter().position(u8::is_ascii_digit).map_or(at, |offset| at + offset);
        let (range, with) = match below(7) {
            0 => (at..at + 1, vec![below(256) as u8]),
            1 => (at..at + 1, vec![bytes[at] ^ (1 << below(8))]),
            2 => (at..bytes.len().min(at + below(16)), ODDITIES[below(ODDITIES.len())].to_vec()),
            3 => (digit..digit + 1, ODDITIES[below(5)].to_vec()),
            4 => (line.clone(), bytes[line].repeat(2)),
            5 => (line, Vec::new()),
            _ => (at + 1..bytes.len(), Vec::new()),
        };
        bytes.splice(range, with);
    }
    bytes
}

fn holds(property: &Property) {
    let samples = (property.samples)();
    assert!(samples.iter().any(|sample| (property.check)(sample)), "no sample is accepted");
    let accepted = (0..CASES).filter(|&seed| {
        let input = mutate(&mut Dice::new(seed), &samples);
        catch_unwind(|| (property.check)(&input)).unwrap_or_else(|_| panic!("seed {seed}: {}", input.escape_ascii()))
    });
    let accepted = accepted.count() as u128;
    assert!((CASES / 50..CASES).contains(&accepted), "{accepted} accepted: the changes try only one side");
}

#[test]
fn any_job_file_is_refused_or_scheduled_and_stored_whole() {
    holds(&JOB);
}

#[test]
fn any_volume_file_is_refused_or_read() {
    holds(&VOLUME);
}

#[test]
fn any_agent_file_is_refused_or_read() {
    holds(&CONFIG);
}

#[test]
fn any_policy_is_refused_or_read() {
    holds(&POLICY);
}

#[test]
fn any_message_is_refused_or_acted_on_without_harm() {
    holds(&PROTOCOL);
}
