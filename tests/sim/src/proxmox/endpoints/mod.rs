//! The endpoints, each with its parameters and its handler.

mod access;
mod agent;
mod clone;
mod cluster;
mod config;
mod context;
mod ha;
mod ha_placement;
mod power;
mod resources;
mod storage;
mod update;
mod upload;

use self::access::Needs;
pub use self::{
    agent::Processes,
    context::{Answer, Context},
};
use super::{
    Datacenter, Release,
    access::Caller,
    error::{Error, Result},
    params::Params,
    schema::{self, Param, Type, optional, required},
};

type Handler = fn(&mut Context) -> Result<Answer>;

pub struct Endpoint {
    pub command: &'static str,
    /// The method and the path. `N` stands for a node's path and `V` for a VM's.
    route: &'static str,
    needs: Needs,
    params: &'static [Param],
    pub handler: Handler,
}

const AUDIT: Needs = Needs::Vm(&["VM.Audit"]);
const POWER: Needs = Needs::Vm(&["VM.PowerMgmt"]);
const CONFIGURE: Needs = Needs::Vm(&[
    "VM.Config.Disk",
    "VM.Config.CDROM",
    "VM.Config.CPU",
    "VM.Config.Memory",
    "VM.Config.Network",
    "VM.Config.HWType",
    "VM.Config.Options",
    "VM.Config.Cloudinit",
]);
const ASK: Needs = Needs::Agent(&["VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted"]);
const READ_FILES: Needs = Needs::Agent(&["VM.GuestAgent.FileRead", "VM.GuestAgent.Unrestricted"]);
const EXECUTE: Needs = Needs::Agent(&["VM.GuestAgent.Unrestricted"]);
const OVERSEE: Needs = Needs::Root("Sys.Audit");
const CHANGE_HA: Needs = Needs::Root("Sys.Console");

#[rustfmt::skip]
pub static ALL: &[Endpoint] = &[
    at("version", "GET version", Needs::Token, &[], cluster::version),
    at("permissions", "GET access/permissions", Needs::Token, access::PERMISSIONS, access::permissions),
    at("cluster-status", "GET cluster/status", OVERSEE, &[], cluster::status),
    at("nextid", "GET cluster/nextid", Needs::Token, cluster::NEXT_ID, cluster::next_id),
    at("resources", "GET cluster/resources", Needs::Token, resources::PARAMS, resources::all),
    at("node-status", "GET N/status", Needs::Node("Sys.Audit"), &[], cluster::node_status),
    at("certificates", "GET N/certificates/info", Needs::Token, &[], cluster::certificates),
    at("list-qemu", "GET N/qemu", Needs::Token, &[], resources::vms),
    at("list-lxc", "GET N/lxc", Needs::Token, &[], resources::containers),
    at("task-status", "GET N/tasks/{upid}/status", Needs::Token, &[], cluster::task_status),
    at("clone", "POST V/clone", Needs::Clone, clone::PARAMS, clone::start),
    at("get-config", "GET V/config", AUDIT, config::GET, config::get),
    at("pending", "GET V/pending", AUDIT, &[], config::pending),
    at("set-config", "POST V/config", CONFIGURE, update::PARAMS, update::set),
    at("set-config", "PUT V/config", CONFIGURE, update::PARAMS, update::set),
    at("resize", "PUT V/resize", Needs::Vm(&["VM.Config.Disk"]), config::RESIZE, config::resize),
    at("status", "GET V/status/current", AUDIT, &[], power::status),
    at("start", "POST V/status/start", POWER, power::TIMEOUT, power::start),
    at("stop", "POST V/status/stop", POWER, power::TIMEOUT, power::stop),
    at("resume", "POST V/status/resume", POWER, &[], power::resume),
    at("destroy", "DELETE V", Needs::Vm(&["VM.Allocate"]), power::DESTROY, power::destroy),
    at("agent-ping", "POST V/agent/ping", ASK, &[], agent::ping),
    at("agent-osinfo", "GET V/agent/get-osinfo", ASK, &[], agent::os_info),
    at("agent-hostname", "GET V/agent/get-host-name", ASK, &[], agent::hostname),
    at("agent-interfaces", "GET V/agent/network-get-interfaces", ASK, &[], agent::interfaces),
    at("agent-file-read", "GET V/agent/file-read", READ_FILES, agent::FILE_READ, agent::read_file),
    at("agent-exec", "POST V/agent/exec", EXECUTE, agent::EXEC, agent::exec),
    at("agent-exec-status", "GET V/agent/exec-status", EXECUTE, agent::EXEC_STATUS, agent::exec_status),
    at("list-storage", "GET N/storage", Needs::Token, storage::LIST, storage::list),
    at("list-content", "GET N/storage/{storage}/content", Needs::Storage(storage::READERS), storage::CONTENT, storage::content),
    at("get-volume", "GET N/storage/{storage}/content/{volume}", Needs::Token, &[], storage::volume),
    at("upload", "POST N/storage/{storage}/upload", Needs::Storage(&["Datastore.AllocateTemplate"]), upload::PARAMS, upload::start),
    at("delete-volume", "DELETE N/storage/{storage}/content/{volume}", Needs::Token, &[], storage::delete),
    at("ha-list", "GET cluster/ha/resources", OVERSEE, &[], ha::list),
    at("ha-add", "POST cluster/ha/resources", CHANGE_HA, ha::OPTIONS, ha::add),
    at("ha-get", "GET cluster/ha/resources/{sid}", OVERSEE, &[], ha::get),
    at("ha-set", "PUT cluster/ha/resources/{sid}", CHANGE_HA, ha::OPTIONS, ha::set),
    at("ha-remove", "DELETE cluster/ha/resources/{sid}", CHANGE_HA, &[], ha::remove),
    at("ha-groups", "GET cluster/ha/groups", OVERSEE, &[], ha_placement::groups),
    at("ha-add-group", "POST cluster/ha/groups", CHANGE_HA, ha_placement::GROUP, ha_placement::add_group),
    at("ha-remove-group", "DELETE cluster/ha/groups/{group}", CHANGE_HA, &[], ha_placement::remove_group),
    at("ha-rules", "GET cluster/ha/rules", OVERSEE, ha_placement::RULES, ha_placement::rules),
    at("ha-add-rule", "POST cluster/ha/rules", CHANGE_HA, ha_placement::RULE, ha_placement::add_rule),
    at("ha-get-rule", "GET cluster/ha/rules/{rule}", OVERSEE, &[], ha_placement::rule),
    at("ha-set-rule", "PUT cluster/ha/rules/{rule}", CHANGE_HA, ha_placement::RULE, ha_placement::set_rule),
    at("ha-remove-rule", "DELETE cluster/ha/rules/{rule}", CHANGE_HA, &[], ha_placement::remove_rule),
];

const fn at(
    command: &'static str,
    route: &'static str,
    needs: Needs,
    params: &'static [Param],
    handler: Handler,
) -> Endpoint {
    Endpoint {
        command,
        route,
        needs,
        params,
        handler,
    }
}

/// The parameters that a path holds.
type InPath = Vec<(&'static str, String)>;

pub fn find(method: &str, path: &str, release: Release) -> Result<(&'static Endpoint, InPath)> {
    let Some(path) = path.strip_prefix("/api2/json/") else {
        return Err(Error::malformed(501, format!("no such file '{path}'")));
    };
    ALL.iter()
        .filter(|it| release == Release::New || !it.route.contains("ha/rules"))
        .find_map(|endpoint| Some((endpoint, endpoint.capture(method, path)?)))
        .ok_or_else(|| Error::new(501, format!("Method '{method} /{path}' not implemented")))
}

impl Endpoint {
    /// Whether the endpoint changes anything. Asking the agent does not, despite the POST.
    pub fn is_changing(&self) -> bool {
        !self.route.starts_with("GET") && !self.command.starts_with("agent-")
    }

    /// Whether the endpoint runs as root, in one of the node's few workers.
    pub fn needs_worker(&self) -> bool {
        let on_node = self.route.contains(" N") || self.route.contains(" V");
        let unprivileged = ["certificates", "get-config", "node-status", "pending"];
        on_node && !unprivileged.contains(&self.command)
    }

    pub fn authorize(&self, dc: &Datacenter, caller: &Caller, params: &Params) -> Result<()> {
        self.needs.check(dc, caller, params)
    }

    /// Whether the call does the work that would otherwise be a task's.
    pub fn works_at_once(&self, release: Release) -> bool {
        self.route == "PUT V/config" || (self.command == "resize" && release == Release::Old)
    }

    /// Whether the call itself waits for the VM's lock file.
    pub fn waits_for_lock(&self, release: Release) -> bool {
        self.works_at_once(release) || self.command == "set-config"
    }

    pub fn verify(&self, params: &Params) -> Result<()> {
        let in_path = self.segments().filter_map(variable).map(|name| match name {
            "vmid" => required(name, Type::VmId),
            _ => required(name, Type::Text),
        });
        // A change of an HA entry takes what its creation does, and a digest.
        let digest = self
            .command
            .starts_with("ha-set")
            .then_some(optional("digest", Type::Text));
        let all = Vec::from_iter(in_path.chain(digest).chain(self.params.iter().copied()));
        schema::verify(&all, params)
    }

    fn segments(&self) -> impl Iterator<Item = &'static str> {
        let segments = self.route.split([' ', '/']).skip(1);
        segments.flat_map(|segment| match segment {
            "N" => vec!["nodes", "{node}"],
            "V" => vec!["nodes", "{node}", "qemu", "{vmid}"],
            _ => vec![segment],
        })
    }

    fn capture(&self, method: &str, path: &str) -> Option<InPath> {
        self.route.strip_prefix(method)?.strip_prefix(' ')?;
        let mut given = path.split('/').filter(|segment| !segment.is_empty());
        let mut captured = InPath::new();
        for wanted in self.segments() {
            let segment = given.next()?;
            match variable(wanted) {
                // A volume's ID has a slash in it, escaped or not.
                Some(name @ "volume") => {
                    let whole = given
                        .by_ref()
                        .fold(segment.to_owned(), |id, next| id + "/" + next);
                    captured.push((name, whole));
                }
                Some(name) => captured.push((name, segment.into())),
                None if wanted == segment => {}
                None => return None,
            }
        }
        given.next().is_none().then_some(captured)
    }
}

fn variable(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}
