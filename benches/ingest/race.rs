//! The timed part: clients take the next batch from one queue, each waiting for its commit before it takes another.

use std::{sync::Mutex, thread, time::Instant};

pub struct Pace {
    /// Records a second.
    pub rate: f64,
    /// Under 1 when it slows down as the database grows. A few batches cannot tell.
    pub last_to_first_tenth: Option<f64>,
}

pub fn race<B: Send>(records: usize, batches: Vec<B>, clients: Vec<impl FnMut(B) + Send>) -> Pace {
    let (queue, commits) = (Mutex::new(batches.into_iter()), Mutex::new(vec![0.0]));
    let start = Instant::now();
    thread::scope(|scope| {
        for mut send in clients {
            let (next, commits) = (|| queue.lock().unwrap().next(), &commits);
            scope.spawn(move || {
                while let Some(batch) = next() {
                    send(batch);
                    commits.lock().unwrap().push(start.elapsed().as_secs_f64());
                }
            });
        }
    });
    let commits = commits.into_inner().unwrap();
    let last = commits.len() - 1;
    let tenth = last.div_ceil(10);
    Pace {
        rate: records as f64 / commits[last],
        last_to_first_tenth: (tenth >= 10).then(|| commits[tenth] / (commits[last] - commits[last - tenth])),
    }
}
