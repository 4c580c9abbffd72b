//! The database answers, and has no room for more.

use dateline::store::private::PrivatePostgres;

use super::{await_ready, post, receipt, volume::Volume};
use crate::harness::{Launch, usual_policy};

#[test]
fn readiness_fails_while_the_disk_is_full_and_comes_back_without_a_write() {
    let volume = Volume::of_megabytes(160);
    if !volume.can_fill {
        return println!("not filling the disk: mounting a volume takes root");
    }
    let postgres = PrivatePostgres::start(volume.path()).unwrap();
    let server = Launch::on(&postgres.url()).serve();
    server.set_policy(usual_policy());
    await_ready(&server);

    volume.fill();
    let refused = (0..1000).find(|number| post(&server, receipt(*number)).status == 503).expect("a write fails");
    for _still in 0..2 {
        assert!(server.anonymous().get("/readyz").problem(503).contains("disk is full"));
    }
    volume.free();
    await_ready(&server);
    post(&server, receipt(refused)).ok();
    assert_eq!(server.movements().len(), refused + 1);
}
