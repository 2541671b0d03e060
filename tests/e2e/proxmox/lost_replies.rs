//! Creates and deletes a machine once for each mutating call, and loses that call's reply.

use futures::future::join_all;

use super::{vm_helpers::*, world::*};

scenarios!(no_lost_reply_doubles_or_leaks_anything);

async fn no_lost_reply_doubles_or_leaks_anything(flavour: Flavour) {
    let w = World::start(flavour).await;
    let before = w.holdings();
    create_and_delete(&w, "undisturbed", true).await;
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
    let disturb = async |(index, (command, position, effect, joins))| {
        let name = format!("case-{index}-{command}-{position}");
        let calls = Calls::to(command).with("vm", &name).nth(position);
        let loss = w.sim.inject(calls, effect);
        create_and_delete(&w, &name, joins).await;
        assert_eq!(loss.hits(), 1, "{name}");
        let clones = 1 + usize::from((command, effect) == ("clone", Effect::LoseRequest));
        assert_eq!(w.calls_about(&name, "clone").len(), clones, "{name}");
    };
    join_all(cases.into_iter().enumerate().map(disturb)).await;
    assert_eq!(w.holdings(), before);
    w.wait_list(flavour.shape.claim(), <[_]>::is_empty).await;
}

async fn create_and_delete(w: &World, name: &str, joins: bool) {
    let spec = json!({"numCores": 4, "allowedNodes": NODES});
    w.add_machine(name, merged(spec, with_disk(20))).await;
    let machine = w.wait_ready(name).await;
    let vm = w.vm(name);
    assert_eq!((vm_id(&machine), vm.boots.len()), (vm.id, 1), "{name}");
    assert_mentions(&vm.boots[0].config["scsi0"], &["size=20G"]);
    let mut isos = w.holdings().isos;
    isos.retain(|iso| iso.name == iso_name(vm.id));
    let booted_from = vm.boots[0].iso.clone().expect("an ISO");
    assert_eq!(isos, [booted_from].into(), "{name}");
    if joins {
        w.join(name).await;
        w.wait_ejected(name).await;
    }
    w.remove_machine(name).await;
    assert!(!w.has_vm(name), "{name}");
}
