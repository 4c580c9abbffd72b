//! The X12 and EDIFACT documents of a batch, against the versions of them that came before.

use itertools::Itertools;

use crate::{
    intake::edi::{Plan, Version},
    policy::{Constant, Feed, Policy},
    service::{Result, access::Caller},
    store::{self, Conn, compute},
};

/// The records that stay out of a batch because a later version holds, each with the cause.
pub(super) type Outdated = Vec<(usize, String)>;

/// Puts each version's node in place of its sender. A cancel has no record that would be checked, so that is done here.
pub(super) fn name_nodes(
    versions: &mut [Version],
    caller: &Caller,
    policy: &Policy,
    feed: Option<&Feed>,
) -> Result<()> {
    let constant = feed.and_then(|feed| feed.constants.get("source_node")).map(|node| match node {
        Constant::Text(name) => name.into(),
        Constant::Whole(number) => number.to_string().into(),
    });
    versions.iter_mut().try_for_each(|version| {
        if let Some(node) = policy.edi_nodes.get(&version.node).or(constant.as_ref()) {
            version.node = node.clone();
        }
        caller.require_may_post(&version.node, "")
    })
}

pub(super) async fn plan(conn: &mut Conn, versions: &[Version]) -> Result<Plan> {
    if versions.is_empty() {
        return Ok(Plan::default());
    }
    let revised = versions.iter().filter(|version| version.purpose.revises()).flat_map(Version::keys).collect_vec();
    let history = store::edi::sightings(conn, &revised, &versions.iter().flat_map(Version::keys).collect_vec()).await?;
    Ok(compute(versions.len(), || Plan::new(versions, history)))
}
