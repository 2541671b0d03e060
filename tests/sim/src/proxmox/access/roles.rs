//! The privileges that each release knows, and its built-in roles.

use crate::proxmox::Release;

/// The least of a group's built-in roles that holds a privilege.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Audit,
    User,
    Admin,
    /// Only `Administrator` holds it.
    Root,
}

const PRIVILEGES: &[(&str, Level)] = &[
    ("Datastore.Allocate", Level::Admin),
    ("Datastore.AllocateSpace", Level::User),
    ("Datastore.AllocateTemplate", Level::Admin),
    ("Datastore.Audit", Level::Audit),
    ("Group.Allocate", Level::Admin),
    ("Mapping.Audit", Level::Audit),
    ("Mapping.Modify", Level::Admin),
    ("Mapping.Use", Level::User),
    ("Permissions.Modify", Level::Root),
    ("Pool.Allocate", Level::Admin),
    ("Pool.Audit", Level::Audit),
    ("Realm.Allocate", Level::Root),
    ("Realm.AllocateUser", Level::Admin),
    ("SDN.Allocate", Level::Admin),
    ("SDN.Audit", Level::Audit),
    ("SDN.Use", Level::User),
    ("Sys.AccessNetwork", Level::Root),
    ("Sys.Audit", Level::Audit),
    ("Sys.Console", Level::Admin),
    ("Sys.Incoming", Level::Root),
    ("Sys.Modify", Level::Root),
    ("Sys.PowerMgmt", Level::Root),
    ("Sys.Syslog", Level::Admin),
    ("User.Modify", Level::Admin),
    ("VM.Allocate", Level::Admin),
    ("VM.Audit", Level::Audit),
    ("VM.Backup", Level::User),
    ("VM.Clone", Level::Admin),
    ("VM.Config.CDROM", Level::User),
    ("VM.Config.CPU", Level::Admin),
    ("VM.Config.Cloudinit", Level::User),
    ("VM.Config.Disk", Level::Admin),
    ("VM.Config.HWType", Level::Admin),
    ("VM.Config.Memory", Level::Admin),
    ("VM.Config.Network", Level::Admin),
    ("VM.Config.Options", Level::Admin),
    ("VM.Console", Level::User),
    ("VM.GuestAgent.Audit", Level::Audit),
    ("VM.GuestAgent.FileRead", Level::User),
    ("VM.GuestAgent.FileSystemMgmt", Level::User),
    ("VM.GuestAgent.FileWrite", Level::User),
    ("VM.GuestAgent.Unrestricted", Level::Admin),
    ("VM.Migrate", Level::Admin),
    ("VM.Monitor", Level::Admin),
    ("VM.PowerMgmt", Level::User),
    ("VM.Replicate", Level::Admin),
    ("VM.Snapshot", Level::Admin),
    ("VM.Snapshot.Rollback", Level::Admin),
];

pub fn privileges(release: Release) -> impl Iterator<Item = &'static str> {
    let names = PRIVILEGES.iter().map(|(name, _)| *name);
    names.filter(move |name| match *name {
        "VM.Monitor" => release < Release::New,
        _ if name.starts_with("VM.GuestAgent.") || *name == "VM.Replicate" => {
            release == Release::New
        }
        _ if name.starts_with("Mapping.") || *name == "SDN.Use" => release > Release::Old,
        _ => true,
    })
}

pub fn is_built_in(role: &str) -> bool {
    role == "NoAccess" || PRIVILEGES.iter().any(|(name, _)| holds(role, name))
}

/// Whether a built-in role, such as `PVEVMAdmin`, holds a privilege.
pub fn holds(role: &str, privilege: &str) -> bool {
    let Some((_, level)) = PRIVILEGES.iter().find(|(name, _)| *name == privilege) else {
        return false;
    };
    let group = match privilege.split('.').next().unwrap_or_default() {
        "Group" | "Realm" => "User",
        group => group,
    };
    let rank = role
        .strip_prefix("PVE")
        .and_then(|it| it.strip_prefix(group));
    match (role, rank) {
        ("Administrator", _) => true,
        ("PVEAdmin", _) => *level <= Level::Admin && privilege != "Mapping.Modify",
        ("PVEAuditor", _) => *level == Level::Audit,
        ("PVETemplateUser", _) => ["VM.Audit", "VM.Clone"].contains(&privilege),
        (_, Some("Admin")) => *level <= Level::Admin,
        (_, Some("User")) => *level <= Level::User && group != "Sys",
        _ => false,
    }
}
