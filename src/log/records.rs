//! Stored records, read again with the layout of the batch they came in.

use anyhow::Context;
use foldhash::HashMap;

use super::{Act, BatchInfo, RawPage, RawRecord};
use crate::{
    intake::{Reader, Record, Value},
    inventory::{Reread, normalize},
    model::{Corrections, Id, Quantity, RecordRef},
    policy::{History, Policy},
};

/// The batches and raw pages behind some records.
#[derive(Default)]
pub struct StoredRecords {
    acts: HashMap<Id, Act>,
    pages: HashMap<(Id, u32), RawPage>,
    readers: HashMap<Id, Reader>,
}

impl StoredRecords {
    pub fn add_act(&mut self, act: Act) {
        self.acts.insert(act.act, act);
    }

    pub fn add_page(&mut self, batch: Id, number: u32, page: RawPage) {
        self.pages.insert((batch, number), page);
    }

    pub fn act(&self, number: Id) -> anyhow::Result<&Act> {
        self.acts.get(&number).with_context(|| format!("act {number} is missing"))
    }

    pub fn raw(&self, record: RecordRef) -> anyhow::Result<RawRecord<'_>> {
        find(&self.pages, record)
    }

    /// Reads a record through the latest definition of its feed, with a person's corrections laid over it.
    pub fn read(
        &mut self,
        record: RecordRef,
        corrections: &Corrections,
        history: &History,
    ) -> anyhow::Result<(&Record, RawRecord<'_>, &BatchInfo)> {
        let batch = self.acts.get(&record.batch).and_then(Act::batch);
        let batch = batch.with_context(|| format!("batch {} is missing", record.batch))?;
        let (raw, shape) = (find(&self.pages, record)?, batch.stream.shape());
        let feed = batch.feed.as_deref().and_then(|name| history.feed(name));
        let read =
            self.readers.entry(record.batch).or_insert_with(|| Reader::new(shape, &batch.layout, feed)).read(raw.text);
        for (name, value) in shape.fields.iter().zip(&mut read.named) {
            match corrections.get(*name) {
                Some(text) if text.is_empty() => *value = Value::Missing,
                Some(text) if Quantity::parse(text).is_some() => *value = Value::Number(text.into()),
                Some(text) => *value = Value::Text(text.into()),
                None => {}
            }
        }
        // A person's choice of node comes before the policy's edi_ids.
        if let Some(origin) = read.edi.as_mut().filter(|_| corrections.contains_key("source_node")) {
            origin.sender.clear();
        }
        // Whoever corrected it has seen what was wrong with it as a whole.
        read.flaw.take_if(|_| !corrections.is_empty());
        Ok((read, raw, batch))
    }

    pub fn reread_report(
        &mut self,
        record: RecordRef,
        corrections: Corrections,
        policy: &Policy,
        history: &History,
    ) -> anyhow::Result<Reread> {
        let (read, raw, batch) = self.read(record, &corrections, history)?;
        let (line, claim) =
            normalize(read, raw.text, policy, policy.document.true_arrival(record.batch, batch.arrived_at));
        Ok(Reread { line, claim, corrections })
    }
}

fn find(pages: &HashMap<(Id, u32), RawPage>, record: RecordRef) -> anyhow::Result<RawRecord<'_>> {
    let raw = pages.get(&(record.batch, record.page())).and_then(|page| page.get(record));
    raw.with_context(|| format!("record {} of batch {} is missing", record.index, record.batch))
}
