//! The program `capwasm-sim cloudstack`.

use crate::common::{assert_public_client_passes, assert_refused};

#[tokio::test]
async fn the_public_python_client_can_drive_it() {
    assert_public_client_passes("cloudstack").await;
}

#[tokio::test]
async fn a_bad_flag_is_refused_by_name() {
    for (flag, value, words) in [
        ("--fault", "listZones", "NAME=VALUE"),
        ("--fault", "listZone=throttle", r#"no command "listZone""#),
        ("--fault", "all=explode", r#"no effect "explode""#),
        ("--fault", "all=fail:200", "400 to 599"),
        ("--fault", "all=throttle,tims=1", r#""tims" is not"#),
        ("--tenant", "a//b", "empty"),
        ("--project", "nobody/shop", r#"no account "nobody""#),
        ("--quota", "nobody:vms=1", "no account, project or domain"),
        ("--quota", "admin:disks=1", r#""disks" is not"#),
        ("--page-size", "0", "zero"),
        ("--api-key", "key", "--secret-key"),
    ] {
        assert_refused(["cloudstack", flag, value], words).await;
    }
}
