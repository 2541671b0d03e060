//! Creates and deletes a machine once for each mutating call, and loses that call's reply.

use crate::world::*;

#[test]
fn no_lost_reply_doubles_or_leaks_anything() {
    for w in &World::both_versions() {
        let before = w.holdings();
        create_and_delete(w, "undisturbed", true);
        let commands = w.changes_to("undisturbed");

        let mut cases = Vec::new();
        for (index, command) in commands.iter().enumerate() {
            let position = commands[..=index].iter().filter(|c| *c == command).count();
            cases.push((&**command, position, Effect::LoseReply, true));
        }
        cases.extend([
            // A machine that never joins keeps its ISO until it is deleted.
            ("delete-volume", 1, Effect::LoseReply, false),
            ("clone", 1, Effect::LoseRequest, false),
            ("upload", 1, Effect::LoseRequest, false),
            ("clone", 1, Effect::FailAfter(596), false),
        ]);
        for (index, (command, position, effect, joins)) in cases.into_iter().enumerate() {
            let name = format!("case-{index}-{command}-{position}");
            let calls = Calls::to(command).with("vm", &name).nth(position);
            let loss = w.sim.inject(calls, effect);
            create_and_delete(w, &name, joins);
            assert_eq!(loss.hits(), 1, "{name}");
            let clones = 1 + usize::from((command, effect) == ("clone", Effect::LoseRequest));
            assert_eq!(w.calls_about(&name, "clone").len(), clones, "{name}");
        }

        assert_eq!(w.holdings(), before);
        w.wait_list(CLAIM, <[_]>::is_empty);
    }
}

fn create_and_delete(w: &World, name: &str, joins: bool) {
    let spec = json!({"numCores": 4, "allowedNodes": NODES});
    w.add_machine(name, merged(spec, with_disk(20)));
    let machine = w.wait_ready(name);
    let vm = w.vm(name);
    assert_eq!((vm_id(&machine), vm.boots.len()), (vm.id, 1), "{name}");
    assert_mentions(&vm.boots[0].config["scsi0"], &["size=20G"]);
    let mut isos = w.holdings().isos;
    isos.retain(|iso| iso.name == iso_name(&vm));
    let booted_from = vm.boots[0].iso.clone().expect("an ISO");
    assert_eq!(isos, [booted_from].into(), "{name}");
    if joins {
        w.join(name);
        w.wait_ejected(name);
    }
    w.remove_machine(name);
    assert!(!w.has_vm(name), "{name}");
}
