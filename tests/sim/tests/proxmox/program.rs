//! The program `capwasm-sim proxmox`.

use crate::common::{assert_public_client_passes, assert_refused};

#[tokio::test]
async fn the_public_python_client_can_drive_it() {
    assert_public_client_passes("proxmox").await;
}

#[tokio::test]
async fn a_bad_flag_is_refused_by_name() {
    for (flag, value, words) in [
        ("--fault", "clon=lose-reply", r#"no command "clon""#),
        ("--fault", "clone=throttle", r#"no effect "throttle""#),
        ("--fault", "clone=take-id:pve9", "needs a node"),
        ("--fault", "all=fail:200", "400 to 599"),
        ("--down", "pve9", "pve1, pve2, pve3"),
    ] {
        assert_refused(["proxmox", flag, value], words).await;
    }
}
