//! The directory in which an agent keeps its managed certificate.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use pannier_host::write_durably;
use pannier_https::{certificates, unreadable};
use pannier_model::{Holder, Issued, Signer};

use crate::Key;
use crate::holder::holder_of;

/// Only root can read it.
#[derive(Clone, Debug)]
pub struct Wallet(PathBuf);

impl Wallet {
    pub fn under(data_dir: &Path) -> Self {
        Self(data_dir.join("tls"))
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    /// The key and the certificate are one file, so that no crash leaves one without the other.
    pub fn identity_file(&self) -> PathBuf {
        self.0.join("agent.pem")
    }

    pub fn authorities_file(&self) -> PathBuf {
        self.0.join("ca.pem")
    }

    fn signer_file(&self) -> PathBuf {
        self.0.join("signer.json")
    }

    fn joining_key_file(&self) -> PathBuf {
        self.0.join("joining-key.pem")
    }

    fn write(&self, file: &Path, content: &[u8]) -> io::Result<()> {
        // Tasks of any user pass through the data directory.
        let made = self.0.parent().map_or(Ok(()), fs::create_dir_all);
        let made = made.and_then(|()| DirBuilder::new().recursive(true).mode(0o700).create(&self.0));
        let written = made.and_then(|()| write_durably(file, content));
        written.map_err(|error| io::Error::other(format!("cannot write {}: {error}", file.display())))
    }

    pub fn holder(&self) -> io::Result<Holder> {
        let file = self.identity_file();
        let unmanaged = || io::Error::other(format!("{} is not from `pannier cluster`", file.display()));
        holder_of(&certificates(&file)?[0]).ok_or_else(unmanaged)
    }

    /// Only a server has one.
    pub fn signer(&self) -> io::Result<Signer> {
        let file = self.signer_file();
        let bytes = fs::read(&file).map_err(|error| unreadable(&file, &error))?;
        serde_json::from_slice(&bytes).map_err(|_| io::Error::other(format!("{} is damaged", file.display())))
    }

    /// The certificate comes last: until it is there, the agent knows that it has to ask again.
    pub fn keep(&self, key: &Key, issued: &Issued) -> io::Result<()> {
        self.write(&self.authorities_file(), issued.trusted.as_bytes())?;
        if let Some(signer) = &issued.signer {
            self.write(&self.signer_file(), &serde_json::to_vec(signer)?)?;
        }
        self.keep_chain(key, &issued.chain)
    }

    pub fn keep_chain(&self, key: &Key, chain: &str) -> io::Result<()> {
        self.write(&self.identity_file(), (key.pem() + chain).as_bytes())
    }

    /// It is stored before it is used, so that a join that was interrupted is repeated as the same machine.
    pub fn joining_key(&self) -> io::Result<Key> {
        let file = self.joining_key_file();
        if let Some(kept) = fs::read_to_string(&file).ok().and_then(|text| Key::from_pem(&text)) {
            return Ok(kept);
        }
        let key = Key::generate()?;
        self.write(&file, key.pem().as_bytes()).map(|()| key)
    }

    /// Also removes the directory, if nothing else is in it.
    pub fn drop_joining_key(&self) -> io::Result<()> {
        fs::remove_file(self.joining_key_file())?;
        let _has_a_certificate = fs::remove_dir(&self.0);
        Ok(())
    }
}
