//! Functions of numbers.

use super::{Args, Function, MANY, Outcome};
use crate::eval::{Number, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    ("abs", 1..=1, |args| unary(args, i128::saturating_abs, f64::abs)),
    ("ceil", 1..=1, |args| unary(args, |whole| whole, f64::ceil)),
    ("floor", 1..=1, |args| unary(args, |whole| whole, f64::floor)),
    ("log", 2..=2, |args| {
        Number::from_f64(args[0].number()?.to_f64().log(args[1].number()?.to_f64())).map(Value::Number)
    }),
    ("max", 1..=MANY, |args| extreme(args, Ord::max)),
    ("min", 1..=MANY, |args| extreme(args, Ord::min)),
    ("parseint", 2..=2, parse_int),
    ("pow", 2..=2, |args| {
        Number::from_f64(args[0].number()?.to_f64().powf(args[1].number()?.to_f64())).map(Value::Number)
    }),
    ("range", 1..=3, range),
    ("signum", 1..=1, |args| unary(args, i128::signum, f64::signum)),
];

fn unary(args: &Args, whole: fn(i128) -> i128, fraction: fn(f64) -> f64) -> Outcome {
    Ok(Value::Number(match args[0].number()? {
        Number::Whole(number) => Number::Whole(whole(number)),
        Number::Fraction(number) => Number::from_f64(fraction(number))?,
    }))
}

fn extreme(args: &Args, pick: fn(Number, Number) -> Number) -> Outcome {
    args.iter().try_fold(args[0].number()?, |best, next| Ok(pick(best, next.number()?))).map(Value::Number)
}

fn parse_int(args: &Args) -> Outcome {
    const DIGITS: &str = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let base @ 2..=62 = args[1].whole()? else { return Err("the base must be from 2 to 62".into()) };
    let text = args[0].text()?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let digits = Some(text.strip_prefix(['+', '-']).unwrap_or(&text)).filter(|digits| !digits.is_empty());
    let append = |whole: i128, c: char| {
        let digit = DIGITS[..base].find(if base <= 36 { c.to_ascii_lowercase() } else { c })?;
        whole.checked_mul(base as i128)?.checked_add(sign * digit as i128)
    };
    let whole = digits.and_then(|digits| digits.chars().try_fold(0, append));
    Ok(Value::Number(Number::Whole(whole.ok_or("the text is not a number in that base")?)))
}

fn range(args: &Args) -> Outcome {
    let zero = Number::Whole(0);
    let (mut next, end) =
        if args.len() == 1 { (zero, args[0].number()?) } else { (args[0].number()?, args[1].number()?) };
    let step = args.get(2).map_or(Ok(Number::Whole(if end < next { -1 } else { 1 })), Value::number)?;
    if step == zero || end.cmp(&next) == zero.cmp(&step) {
        return Err("the step never reaches the end".into());
    }
    let mut items = Vec::new();
    while end.cmp(&next) == step.cmp(&zero) {
        if items.len() == 1024 {
            return Err("a range has at most 1024 numbers".into());
        }
        items.push(Value::Number(next));
        next = next.combine(step, i128::checked_add, |a, b| a + b)?;
    }
    Ok(Value::list(items))
}
