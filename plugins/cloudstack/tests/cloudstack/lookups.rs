//! Tests of users, templates and offerings that the obvious list gets wrong.

use crate::world::*;

#[test]
fn the_keys_of_a_disabled_user_are_passed_over() {
    let w = World::empty();
    w.sim.edit(|cloud| {
        cloud.add_tenant("ROOT", ALICE);
        cloud.set_enabled(ALICE, false);
        cloud.add_user(ALICE, "successor");
    });
    w.add_cluster(
        MAIN,
        [merged(w.shared_domain(FD1, 0), json!({"account": ALICE}))],
    );
    w.add_machine("web", json!({}));
    w.wait_ready("web");
    assert_eq!(only(w.deploys_of("web")).caller.unwrap(), "successor");
}

#[test]
fn a_template_of_another_account_is_found_once_it_is_shared() {
    let w = World::of_user();
    let id = w.sim.edit(|cloud| {
        cloud.add_tenant("ROOT", "images");
        cloud.add_template("golden", None, Some("images"))
    });
    w.add_cluster(MAIN, [w.shared_domain(FD1, 0)]);
    w.add_machine("named", json!({"template": {"name": "golden"}}));
    w.add_machine("numbered", json!({"template": {"name": null, "id": id}}));
    w.wait_outcome(CS_MACHINE, "named", &["NotFound:", "golden"]);

    w.sim.edit(|cloud| cloud.share_template("golden", ALICE));
    for name in ["named", "numbered"] {
        w.wait_ready(name);
        assert_eq!(w.vm(name).template, id);
    }
}

#[test]
fn a_project_finds_the_offerings_of_its_own_domain() {
    let w = World::empty();
    w.sim.edit(|cloud| {
        cloud.add_account("ROOT", "boss", Role::DomainAdmin);
        cloud.add_user("boss", "boss");
        let domain = cloud.add_domain("ROOT", "sales");
        cloud.add_tenant(&domain, ALICE);
        cloud.add_project(ALICE, "shop");
        cloud.service_offerings[0].domain = Some(domain.clone());
        cloud.disk_offerings[0].domain = Some(domain);
    });
    w.write_secret(CREDENTIALS, w.sim.secret_of("boss"));
    w.add_cluster(
        MAIN,
        [merged(w.shared_domain(FD1, 0), json!({"project": "shop"}))],
    );
    w.add_machine("web", with_disk(json!({"name": FIXED_DISK})));
    w.wait_ready("web");
    assert_eq!(w.sim.cloud().volumes_of("web").len(), 2);
}
