use crate::harness::{Launch, eventually};

#[test]
fn the_demo_prints_a_request_that_works_and_has_a_mistake_to_find() {
    let demo = Launch::private().arg("--reports").arg("3000").start("demo");
    let printed = eventually("the summary", || Some(demo.stdout()).filter(|printed| printed.contains("Ctrl-C")));
    assert!(printed.contains("/console") && printed.contains("its stamps fit UTC+9"), "{printed}");

    let curl: Vec<_> = printed.lines().find(|line| line.starts_with("curl")).unwrap().split('\'').collect();
    let visitor = demo.by_token(curl[1].strip_prefix("Authorization: Bearer ").unwrap());
    let page = visitor.get(curl[3].strip_prefix(&demo.url).unwrap()).ok();
    assert_eq!(page["items"].as_array().unwrap().len(), 3);
    assert_ne!(visitor.items("/v1/telemetry/devices").len(), 0);
}
