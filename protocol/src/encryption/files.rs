//! Encrypts a file in chunks, by the STREAM construction, so that its size costs no memory.

use std::io::{self, BufRead, Read, Write};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Keyring,
    primitives::{NONCE_BYTES, Secret, TAG_BYTES},
};
use crate::blob::{Blob, BlobHash};

const CHUNK_BYTES: usize = 64 * 1024;

/// How to get one of an entry's files. It is sealed with the entry.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SealedFile {
    /// The hash by which the entry names it.
    pub plain: BlobHash,
    /// What the relay keeps.
    pub sealed: Blob,
    pub key: Secret,
}

pub const fn sealed_size(plain_bytes: u64) -> u64 {
    let chunks = plain_bytes.saturating_sub(1) / CHUNK_BYTES as u64 + 1;
    plain_bytes + chunks * TAG_BYTES as u64
}

impl Keyring {
    /// `owner` is the file's entry or run. The key is the same each time, and so are the sealed
    /// bytes, which lets an upload go on and a bundle go ahead of its step.
    pub fn file_key(&self, owner: Uuid, plain: &BlobHash) -> Secret {
        self.seed()
            .derive(&[b"hive 1 file", owner.as_bytes(), plain.as_str().as_bytes()])
    }
}

pub fn encrypt(key: &Secret, plain: impl Read, sealed: impl Write) -> io::Result<()> {
    convert(plain, CHUNK_BYTES, sealed, |nonce, chunk| {
        Some(key.encrypt(nonce, &[], chunk))
    })
}

pub fn decrypt(key: &Secret, sealed: impl Read, plain: impl Write) -> io::Result<()> {
    convert(sealed, CHUNK_BYTES + TAG_BYTES, plain, |nonce, chunk| {
        key.decrypt(nonce, &[], chunk)
    })
}

/// A chunk's nonce is its number, and then whether it is the last.
fn convert(
    from: impl Read,
    chunk_bytes: usize,
    mut to: impl Write,
    cipher: impl Fn([u8; NONCE_BYTES], Vec<u8>) -> Option<Vec<u8>>,
) -> io::Result<()> {
    let mut from = io::BufReader::new(from);
    for number in 0_u64.. {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES + TAG_BYTES);
        (&mut from)
            .take(chunk_bytes as u64)
            .read_to_end(&mut chunk)?;
        let is_last = from.fill_buf()?.is_empty();
        let mut nonce = [0; NONCE_BYTES];
        nonce[3..11].copy_from_slice(&number.to_be_bytes());
        nonce[11] = is_last.into();
        let chunk =
            cipher(nonce, chunk).ok_or_else(|| io::Error::other("the file does not decrypt"))?;
        to.write_all(&chunk)?;
        if is_last {
            break;
        }
    }
    Ok(())
}
