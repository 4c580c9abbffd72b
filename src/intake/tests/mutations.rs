//! Damaged copies of valid files, for the tests that a parser never panics.

/// Seeded, so a failure repeats. `FUZZ_ROUNDS` asks for more than the usual few.
pub fn mutations<'m>(seeds: &'m [String], pieces: &'m [&str]) -> impl Iterator<Item = Vec<u8>> + 'm {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(3000, |rounds| rounds.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(rounds);
    (0..rounds).map(move |_| {
        let mut bytes = random.choice(seeds).unwrap().clone().into_bytes();
        for _ in 0..random.usize(1..6) {
            let at = random.usize(..=bytes.len());
            let end = bytes.len().min(at + random.usize(..2) * random.usize(..24));
            let other = random.choice(seeds).unwrap().as_bytes();
            let from = random.usize(..other.len());
            match random.u8(..16) {
                0 => bytes.truncate(at),
                1..=3 => drop(bytes.splice(at..end, [random.u8(..)])),
                4..=6 => drop(bytes.drain(at..end)),
                7..=9 => drop(bytes.splice(at..end, other[from..].iter().copied().take(random.usize(..200)))),
                _ => drop(bytes.splice(at..end, random.choice(pieces).unwrap().bytes())),
            }
        }
        bytes
    })
}
