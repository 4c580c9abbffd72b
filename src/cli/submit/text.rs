//! A file as text, a window at a time.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    path::Path,
};

use anyhow::{Context, ensure};
use aws_lc_rs::digest;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;

use crate::intake::{line_ends, undecodable};

const MAX_DOCUMENT_BYTES: usize = 512 << 20;

/// Input that can be read more than once. Standard input and pipes are copied to an unnamed temporary file.
pub struct Source {
    file: File,
    encoding: &'static Encoding,
    progress: ProgressBar,
}

impl Source {
    pub fn open(path: &Path, encoding: &'static Encoding, progress: ProgressBar) -> anyhow::Result<Self> {
        let file = match path == Path::new("-") {
            true => spool(io::stdin())?,
            false if path.is_file() => File::open(path)?,
            false => spool(File::open(path)?)?,
        };
        progress.set_length(file.metadata()?.len());
        Ok(Self { file, encoding, progress })
    }

    pub fn of_text(text: String, progress: ProgressBar) -> anyhow::Result<Self> {
        progress.set_length(text.len() as u64);
        Ok(Self { file: spool(text.as_bytes())?, encoding: UTF_8, progress })
    }

    /// Of the file as it is stored, so that `sha256sum` gives the same.
    pub fn sha256(&self) -> anyhow::Result<String> {
        (&self.file).rewind()?;
        let (mut hash, mut window) = (digest::Context::new(&digest::SHA256), vec![0; 1 << 16]);
        while let length @ 1.. = (&self.file).read(&mut window)? {
            hash.update(&window[..length]);
        }
        Ok(hex::encode(hash.finish()))
    }

    /// With gzip undone.
    pub fn first_bytes(&self, most: usize) -> anyhow::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.bytes("opening")?.take(most as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// For a document, which is not read from front to back.
    pub fn whole(&self) -> anyhow::Result<Vec<u8>> {
        let bytes = self.first_bytes(MAX_DOCUMENT_BYTES + 1)?;
        ensure!(bytes.len() <= MAX_DOCUMENT_BYTES, "a workbook or an EDI file may be at most 512 MiB; split it");
        Ok(bytes)
    }

    /// Starts from the top, under this caption in the progress bar.
    fn bytes(&self, caption: &'static str) -> anyhow::Result<Box<dyn BufRead + '_>> {
        (&self.file).rewind()?;
        self.progress.reset();
        self.progress.set_message(caption);
        let mut stored = BufReader::with_capacity(1 << 16, self.progress.wrap_read(&self.file));
        Ok(match stored.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(BufReader::with_capacity(1 << 16, MultiGzDecoder::new(stored))),
            _ => Box::new(stored),
        })
    }

    pub fn text(&self, caption: &'static str) -> anyhow::Result<Text<'_>> {
        Ok(Text {
            bytes: self.bytes(caption)?,
            decoder: Some(self.encoding.new_decoder()),
            window: String::new(),
            taken: 0,
            dropped_lines: 0,
        })
    }
}

fn spool(mut input: impl Read) -> anyhow::Result<File> {
    let mut copy = tempfile::tempfile().context("cannot create a temporary file; set TMPDIR")?;
    io::copy(&mut input, &mut copy)?;
    Ok(copy)
}

pub struct Text<'s> {
    bytes: Box<dyn BufRead + 's>,
    /// Gone once the last byte is in the window.
    decoder: Option<Decoder>,
    window: String,
    taken: usize,
    dropped_lines: u64,
}

impl Text<'_> {
    /// At least `wanted` bytes of what is not yet taken, or all that is left.
    pub fn ahead(&mut self, wanted: usize) -> io::Result<&str> {
        if self.window.len() - self.taken < wanted && self.decoder.is_some() {
            self.drop_taken();
            // Reading half as much again keeps the moving of the window's rest linear in all.
            self.fill(wanted + wanted / 2)?;
        }
        Ok(&self.window[self.taken..])
    }

    pub fn advance(&mut self, length: usize) {
        self.taken += length;
    }

    fn drop_taken(&mut self) {
        // A CR stays, since it may be half of a CRLF.
        let taken = &self.window[..self.window.floor_char_boundary(self.taken)];
        let dropped = taken.strip_suffix('\r').unwrap_or(taken);
        self.dropped_lines += line_ends(dropped);
        self.taken -= dropped.len();
        self.window.drain(..dropped.len());
    }

    fn fill(&mut self, wanted: usize) -> io::Result<()> {
        while let Some(decoder) = self.decoder.as_mut().filter(|_| self.window.len() < self.taken + wanted) {
            let bytes = self.bytes.fill_buf()?;
            let is_last = bytes.is_empty();
            self.window.reserve(3 * bytes.len() + 16);
            let (result, read) = decoder.decode_to_string_without_replacement(bytes, &mut self.window, is_last);
            if let DecoderResult::Malformed(..) = result {
                let cause = undecodable(1 + self.dropped_lines + line_ends(&self.window), decoder.encoding());
                return Err(io::Error::other(format!("{cause}; name the charset, as in --charset windows-1252")));
            }
            self.bytes.consume(read);
            self.decoder.take_if(|_| is_last);
        }
        Ok(())
    }
}

impl Read for Text<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.taken == self.window.len() {
            self.drop_taken();
            self.fill(1)?;
        }
        let length = (&self.window.as_bytes()[self.taken..]).read(out)?;
        self.taken += length;
        Ok(length)
    }
}
