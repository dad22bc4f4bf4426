//! Password hashes and decryption. Both are slow, so they pay first. The libraries' messages may quote a secret.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::pkcs8::DecodePrivateKey;
use rsa::{Pkcs1v15Encrypt, PrivateKey};

use super::{Args, Function, Outcome};

pub(super) const FUNCTIONS: &[Function] = &[("bcrypt", 1..=2, hash), ("rsadecrypt", 2..=2, decrypt)];

const DEFAULT_COST: u32 = 10;
/// About a second of work.
const MAX_COST: u32 = 14;

fn hash(args: &Args) -> Outcome {
    let cost = match args.get(1).map_or(Ok(DEFAULT_COST), |cost| cost.whole())? {
        ..4 => DEFAULT_COST,
        cost @ 4..=MAX_COST => cost,
        _ => return Err(format!("the cost can be at most {MAX_COST}")),
    };
    args.budget.spend(4096 << cost)?;
    let hash = bcrypt::hash_with_result(&*args[0].text()?, cost).map_err(|_| "the text cannot be hashed")?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA).into())
}

fn decrypt(args: &Args) -> Outcome {
    let sealed = args[0].text()?;
    let pem = args[1].text()?;
    args.budget.spend(pem.len().saturating_pow(2))?;
    let sealed = BASE64_STANDARD.decode(sealed.replace(['\r', '\n'], "")).map_err(|_| "the text is not base64")?;
    let key = PrivateKey::from_pkcs1_pem(pem.trim()).or_else(|_| PrivateKey::from_pkcs8_pem(pem.trim()));
    let key = key.map_err(|_| "the key is not an RSA private key in PEM form, without a passphrase")?;
    let plain = key.decrypt(Pkcs1v15Encrypt, &sealed).map_err(|_| "the text was not encrypted for this key")?;
    Ok(String::from_utf8_lossy(&plain).as_ref().into())
}
