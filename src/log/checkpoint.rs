//! The signed head of the chain, for an auditor to keep.

use anyhow::{Context, anyhow};
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Hash, Head};
use crate::time::Instant;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Checkpoint {
    /// The last entry that it covers.
    pub seq: u64,
    /// The chain's SHA-256 after that entry, in hex.
    pub hash: String,
    pub signed_at: Instant,
    /// Ed25519, in hex.
    pub public_key: String,
    pub signature: String,
}

impl Checkpoint {
    fn message(&self) -> String {
        format!("dateline checkpoint 1\n{}\n{}\n{}\n", self.seq, self.hash, self.signed_at)
    }

    pub fn is_of(&self, seq: u64, hash: &Hash) -> bool {
        self.seq == seq && self.hash == hex::encode(hash)
    }

    /// Whether the key that it names signed it. Whose key that is, the auditor has to know.
    pub fn is_signed(&self) -> bool {
        let (Ok(key), Ok(signature)) = (hex::decode(&self.public_key), hex::decode(&self.signature)) else {
            return false;
        };
        UnparsedPublicKey::new(&ED25519, key).verify(self.message().as_bytes(), &signature).is_ok()
    }
}

pub struct SigningKey(Ed25519KeyPair);

impl SigningKey {
    /// From 32 random bytes in hex.
    pub fn from_seed(hex_seed: &str) -> anyhow::Result<Self> {
        let seed = hex::decode(hex_seed.trim()).ok().filter(|seed| seed.len() == 32);
        let seed = seed.context("the signing key must be 64 hex digits, as `openssl rand -hex 32` prints")?;
        Ed25519KeyPair::from_seed_unchecked(&seed).map(Self).map_err(|error| anyhow!("the signing key: {error}"))
    }

    pub fn sign(&self, head: &Head, now: Instant) -> Checkpoint {
        let unsigned = Checkpoint {
            seq: head.seq,
            hash: hex::encode(head.hash),
            signed_at: now,
            public_key: hex::encode(self.0.public_key()),
            signature: String::new(),
        };
        Checkpoint { signature: hex::encode(self.0.sign(unsigned.message().as_bytes())), ..unsigned }
    }
}
