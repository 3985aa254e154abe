//! The four constructions that everything else is made of, each from a library: AES-256-GCM-SIV,
//! HKDF-SHA256, Ed25519, and HPKE with X25519 and ChaCha20-Poly1305.
//!
//! An `expect` here rests on a fixed size, or on the system's random numbers.

use std::{collections::HashMap, fmt, str::FromStr};

use aws_lc_rs::{
    aead::{AES_256_GCM_SIV, Aad, LessSafeKey, Nonce, UnboundKey},
    agreement, hkdf,
};
use ed25519_dalek::{Signature, Signer, SigningKey, Verifier, VerifyingKey};
use rustls::crypto::{
    aws_lc_rs::hpke::DH_KEM_X25519_HKDF_SHA256_CHACHA20_POLY1305 as HPKE,
    hpke::{EncapsulatedSecret, Hpke, HpkePublicKey},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zeroize::Zeroizing;

use crate::Invalid;

pub const NONCE_BYTES: usize = 12;
pub const TAG_BYTES: usize = 16;
pub const SIGNATURE_BYTES: usize = 64;
/// HPKE's encapsulated key, and then the encrypted one.
pub const WRAPPED_BYTES: usize = 32 + 32 + TAG_BYTES;

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system gives random numbers");
    bytes
}

/// A public key or a hash, written in hexadecimal.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct Bytes32(pub [u8; 32]);

impl Bytes32 {
    /// Enough for people to compare.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..8])
    }
}

/// A message, and the signature that is said to be this Ed25519 key's.
pub struct Signed {
    pub key: Bytes32,
    pub message: Vec<u8>,
    pub signature: [u8; SIGNATURE_BYTES],
}

impl Signed {
    pub fn is_valid(&self) -> bool {
        let signature = Signature::from_bytes(&self.signature);
        VerifyingKey::from_bytes(&self.key.0)
            .is_ok_and(|key| key.verify(&self.message, &signature).is_ok())
    }

    /// It takes half the time of checking each, but does not say which is at fault.
    pub fn are_all_valid(all: &[Self]) -> bool {
        let mut parsed = HashMap::new();
        let mut parse = |key: Bytes32| {
            *parsed
                .entry(key)
                .or_insert_with(|| VerifyingKey::from_bytes(&key.0).ok())
        };
        let keys: Option<Vec<_>> = all.iter().map(|it| parse(it.key)).collect();
        let messages = Vec::from_iter(all.iter().map(|it| &it.message[..]));
        let signatures = Vec::from_iter(all.iter().map(|it| Signature::from_bytes(&it.signature)));
        keys.is_some_and(|keys| ed25519_dalek::verify_batch(&messages, &signatures, &keys).is_ok())
    }
}

impl FromStr for Bytes32 {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text, &mut bytes)
            .map_err(|_| Invalid::new("a key or a hash is 64 hexadecimal digits"))?;
        Ok(Self(bytes))
    }
}

impl TryFrom<String> for Bytes32 {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl From<Bytes32> for String {
    fn from(bytes: Bytes32) -> Self {
        hex::encode(bytes.0)
    }
}

/// A symmetric key, or the seed of a holder's private keys.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "Bytes32", into = "Bytes32")]
pub struct Secret(Zeroizing<[u8; 32]>);

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Secret")
    }
}

impl From<Bytes32> for Secret {
    fn from(bytes: Bytes32) -> Self {
        Self(bytes.0.into())
    }
}

impl From<Secret> for Bytes32 {
    fn from(secret: Secret) -> Self {
        Self(*secret.0)
    }
}

impl Secret {
    pub fn random() -> Self {
        Self(random().into())
    }

    pub(super) fn from_slice(bytes: &[u8]) -> Option<Self> {
        Some(Self(Zeroizing::new(bytes.try_into().ok()?)))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &*self.0
    }

    /// The public keys of the holder that has this for its seed.
    pub fn public_keys(&self) -> PublicKeys {
        PrivateKeys::of_seed(self).public
    }

    pub(super) fn derive(&self, info: &[&[u8]]) -> Self {
        hkdf_sha256(self.bytes(), info)
    }

    fn cipher(&self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, self.bytes()).expect("it has 32 bytes"))
    }

    pub(super) fn encrypt(
        &self,
        nonce: [u8; NONCE_BYTES],
        context: &[u8],
        mut text: Vec<u8>,
    ) -> Vec<u8> {
        self.cipher()
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(context),
                &mut text,
            )
            .expect("nothing here is near the cipher's limit of 64 GiB");
        text
    }

    pub(super) fn decrypt(
        &self,
        nonce: [u8; NONCE_BYTES],
        context: &[u8],
        mut sealed: Vec<u8>,
    ) -> Option<Vec<u8>> {
        let nonce = Nonce::assume_unique_for_key(nonce);
        let length = self
            .cipher()
            .open_in_place(nonce, Aad::from(context), &mut sealed)
            .ok()?
            .len();
        sealed.truncate(length);
        Some(sealed)
    }
}

fn hkdf_sha256(input: &[u8], info: &[&[u8]]) -> Secret {
    let mut derived = Zeroizing::new([0; 32]);
    hkdf::Salt::new(hkdf::HKDF_SHA256, &[])
        .extract(input)
        .expand(info, hkdf::HKDF_SHA256)
        .and_then(|output| output.fill(&mut *derived))
        .expect("32 bytes are one block");
    Secret(derived)
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PublicKeys {
    /// Ed25519. It also names its holder.
    pub signing: Bytes32,
    /// X25519.
    pub wrapping: Bytes32,
}

impl PublicKeys {
    pub(super) fn wrap(&self, key: &Secret, purpose: &str) -> Result<Vec<u8>, Invalid> {
        let recipient = HpkePublicKey(self.wrapping.0.into());
        let (encapsulated, sealed) = HPKE
            .seal(purpose.as_bytes(), &[], key.bytes(), &recipient)
            .map_err(|_| {
                Invalid(format!(
                    "the holder {} has an unusable key",
                    self.signing.short()
                ))
            })?;
        Ok([encapsulated.0, sealed].concat())
    }
}

pub struct PrivateKeys {
    pub public: PublicKeys,
    signing: SigningKey,
    wrapping: Secret,
}

impl PrivateKeys {
    pub fn of_seed(seed: &Secret) -> Self {
        Self::new(
            &seed.derive(&[b"hive 1 signing"]),
            seed.derive(&[b"hive 1 wrapping"]),
        )
    }

    fn new(signing: &Secret, wrapping: Secret) -> Self {
        let any = "any 32 bytes are a private key";
        let signing = SigningKey::from_bytes(&signing.0);
        let point = agreement::PrivateKey::from_private_key(&agreement::X25519, wrapping.bytes())
            .expect(any)
            .compute_public_key()
            .expect(any);
        Self {
            public: PublicKeys {
                signing: Bytes32(signing.verifying_key().to_bytes()),
                wrapping: Bytes32(point.as_ref().try_into().expect("it has 32 bytes")),
            },
            signing,
            wrapping,
        }
    }

    pub fn sign(&self, message: &[u8]) -> [u8; SIGNATURE_BYTES] {
        self.signing.sign(message).to_bytes()
    }

    pub fn unwrap(&self, wrapped: &[u8], purpose: &str) -> Option<Secret> {
        Secret::from_slice(&self.open(wrapped, purpose, &[])?)
    }

    fn open(&self, wrapped: &[u8], purpose: &str, context: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (encapsulated, sealed) = wrapped.split_at_checked(32)?;
        let encapsulated = EncapsulatedSecret(encapsulated.into());
        let private = self.wrapping.bytes().to_vec().into();
        let opened = HPKE.open(&encapsulated, purpose.as_bytes(), context, sealed, &private);
        opened.ok().map(Zeroizing::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(digits: &str) -> Vec<u8> {
        hex::decode(digits).unwrap()
    }

    fn secret(digits: &str) -> Secret {
        Secret::from_slice(&bytes(digits)).unwrap()
    }

    #[test]
    fn aes_gcm_siv_matches_rfc_8452_appendix_c_2() {
        let key = secret(&format!("01{}", "00".repeat(31)));
        let nonce = [3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        let sealed = key.encrypt(nonce, &[1], bytes("0200000000000000"));
        assert_eq!(
            sealed,
            bytes("1de22967237a813291213f267e3b452f02d01ae33e4ec854")
        );
        assert_eq!(key.decrypt(nonce, &[2], sealed.clone()), None);
        assert_eq!(
            key.decrypt(nonce, &[1], sealed),
            Some(bytes("0200000000000000"))
        );
    }

    #[test]
    fn hkdf_matches_rfc_5869_case_3() {
        assert_eq!(
            hkdf_sha256(&[0x0b; 22], &[]),
            secret("8da4e775a563c18f715f802a063c5a31b8a11f5c5ee1879ec3454e5f3c738d2d")
        );
    }

    #[test]
    fn ed25519_matches_rfc_8032_test_1() {
        let seed = secret("9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60");
        let keys = PrivateKeys::new(&seed, Secret::random());
        assert_eq!(
            String::from(keys.public.signing),
            "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"
        );
        let signature = bytes(
            "e5564300c360ac729086e2cc806e828a84877f1eb8e5d974d873e06522490155\
             5fb8821590a33bacc61e39701cf9b46bd25bf5f0595bbe24655141438e7a100b",
        );
        assert_eq!(keys.sign(b"")[..], signature);
        let signed = |message: &[u8]| Signed {
            key: keys.public.signing,
            message: message.into(),
            signature: keys.sign(b""),
        };
        assert!(signed(b"").is_valid() && Signed::are_all_valid(&[signed(b""), signed(b"")]));
        assert!(
            !signed(b"other").is_valid()
                && !Signed::are_all_valid(&[signed(b""), signed(b"other")])
        );
    }

    #[test]
    fn hpke_matches_rfc_9180_appendix_a_2_1() {
        let private = secret("8057991eef8f1f1af18f4a9491d16a1ce333f695d4db8e38da75975c4478e0fb");
        let keys = PrivateKeys::new(&Secret::random(), private);
        assert_eq!(
            String::from(keys.public.wrapping),
            "4310ee97d88cc1f088a5576c77ab0cf5c3ac797f3d95139c6c84b5429c59662a"
        );
        let sealed = bytes(
            "1afa08d3dec047a643885163f1180476fa7ddb54c6a8029ea33f95796bf2ac4a\
             1c5250d8034ec2b784ba2cfd69dbdb8af406cfe3ff938e131f0def8c8b60b4db\
             21993c62ce81883d2dd1b51a28",
        );
        let opened = keys.open(&sealed, "Ode on a Grecian Urn", b"Count-0");
        assert_eq!(*opened.unwrap(), b"Beauty is truth, truth beauty");
    }
}
