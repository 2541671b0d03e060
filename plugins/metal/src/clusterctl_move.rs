//! Controls which Servers and bindings `clusterctl move` may copy.
//!
//! A move of any namespace copies Servers and bindings in no fixed order, without their status,
//! and leaves them on the source too. A metal manager wipes an accepted Server that has no binding
//! and is not known to be clean, and powers off one that is clean. It leaves an unaccepted Server
//! alone, so only unaccepted Servers may be copied.

use capwasm_sdk::kube::{Metadata, Object};

use crate::kinds::{MOVE_LABEL, Server};

/// `clusterctl move` copies nothing while an object has this annotation. The admission policy in
/// `manifests.yaml` also uses it to recognise a copied Server.
const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";

/// The value of [`BLOCK_MOVE`]. It tells the user whose move is blocked what to do.
pub const BLOCK_MOVE_MESSAGE: &str = "A move would put this accepted Server under two metal managers, \
    which wipe or power off each other's machines. Set spec.accepted to false on every Server \
    first, which disturbs no running machine. Afterwards, accept each on one side only.";

/// Makes a move include the object, even if its CRD lacks the label.
pub fn add_move_label(object: &mut Metadata) {
    object.labels.entry(MOVE_LABEL.to_owned()).or_default();
}

/// Stops every move for as long as the Server is accepted.
///
/// clusterctl looks for the annotation before it pauses anything, and only on objects that
/// it would move. So the Server has both the annotation and the label ahead of time.
pub fn block_while_accepted(server: &mut Object<Server>) {
    add_move_label(&mut server.metadata);
    let is_accepted = server.spec.accepted;
    let annotations = &mut server.metadata.annotations;
    if is_accepted {
        annotations.insert(BLOCK_MOVE.to_owned(), BLOCK_MOVE_MESSAGE.to_owned());
    } else {
        annotations.remove(BLOCK_MOVE);
    }
}
