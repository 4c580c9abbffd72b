//! A map in a temporary file, so that verifying takes the same memory whatever the size of the log.

use std::{
    fs::File,
    hash::{BuildHasher, RandomState},
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
};

use anyhow::Context;

use crate::model::{Id, LineId, RecordRef};

/// 32 MiB. Past that many keys look-ups get slower, and the memory stays.
const BUCKETS: usize = 1 << 22;
/// The place of the bucket's value before this one, the key's two hashes, and the value's length.
const HEADER_BYTES: usize = 32;

#[derive(Hash)]
pub enum Key<'k> {
    Line(&'k LineId),
    Act(Id),
    Page(Id, u32),
    DeadLetter(Id),
    Segment(u64),
    Row(&'static str, Id),
    ProposalOn(Id),
    OverridingRepair(Id),
    Proposal(&'k str),
    /// With a record that it had an entry for, or with none.
    OlderRuling(Id, Option<RecordRef>),
    OlderEntry(&'k LineId),
    OlderChange(&'k LineId),
}

pub struct Spill {
    file: BufWriter<File>,
    length: u64,
    /// Where each bucket's newest value starts; 0 if it has none.
    buckets: Vec<u64>,
    hashers: [RandomState; 2],
}

impl Spill {
    pub fn new() -> anyhow::Result<Self> {
        let file = tempfile::tempfile().context("cannot make a temporary file; set TMPDIR")?;
        let mut file = BufWriter::with_capacity(1 << 20, file);
        file.write_all(&[0])?;
        Ok(Self { file, length: 1, buckets: vec![0; BUCKETS], hashers: Default::default() })
    }

    /// Hides the key's earlier value.
    pub fn put(&mut self, key: Key, value: &[u8]) -> anyhow::Result<()> {
        let [one, other] = self.hashers.each_ref().map(|hasher| hasher.hash_one(&key));
        let earlier = std::mem::replace(&mut self.buckets[one as usize % BUCKETS], self.length);
        let header = [earlier, one, other, value.len() as u64].map(u64::to_le_bytes);
        self.length += (HEADER_BYTES + value.len()) as u64;
        let written = self.file.write_all(header.as_flattened()).and_then(|()| self.file.write_all(value));
        written.context("cannot write to the temporary file; set TMPDIR")
    }

    pub fn get(&mut self, key: Key) -> anyhow::Result<Option<Vec<u8>>> {
        Ok(self.newest(key, 1)?.pop())
    }

    /// Every value that was put under the key, oldest first.
    pub fn all(&mut self, key: Key) -> anyhow::Result<Vec<Vec<u8>>> {
        Ok(self.newest(key, usize::MAX)?.into_iter().rev().collect())
    }

    fn newest(&mut self, key: Key, most: usize) -> io::Result<Vec<Vec<u8>>> {
        let mut found = Vec::new();
        let hash = self.hashers[0].hash_one(&key);
        let mut at = self.buckets[hash as usize % BUCKETS];
        while at != 0 && found.len() < most {
            self.file.flush()?;
            let mut header = [[0; 8]; 4];
            self.file.get_ref().read_exact_at(header.as_flattened_mut(), at)?;
            let [earlier, one, other, length] = header.map(u64::from_le_bytes);
            if one == hash && other == self.hashers[1].hash_one(&key) {
                let mut value = vec![0; length as usize];
                self.file.get_ref().read_exact_at(&mut value, at + HEADER_BYTES as u64)?;
                found.push(value);
            }
            at = earlier;
        }
        Ok(found)
    }
}
