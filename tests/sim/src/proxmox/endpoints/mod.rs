//! The endpoints, each with its parameters and its handler.

mod access;
mod agent;
mod clone;
mod cluster;
mod config;
mod context;
mod power;
mod storage;

pub use self::{
    agent::Processes,
    context::{Answer, Context},
};
use super::{
    Release,
    error::{Error, Result},
    params::Params,
    schema::{self, Param, Type, VMID, required},
};

type Handler = fn(&mut Context) -> Result<Answer>;

pub struct Endpoint {
    pub command: &'static str,
    /// The method and the path. `N` stands for a node's path and `V` for a VM's.
    route: &'static str,
    params: &'static [Param],
    pub handler: Handler,
}

#[rustfmt::skip]
pub static ALL: &[Endpoint] = &[
    at("version", "GET version", &[], cluster::version),
    at("permissions", "GET access/permissions", access::PERMISSIONS, access::permissions),
    at("cluster-status", "GET cluster/status", &[], cluster::status),
    at("nextid", "GET cluster/nextid", cluster::NEXT_ID, cluster::next_id),
    at("resources", "GET cluster/resources", cluster::RESOURCES, cluster::resources),
    at("node-status", "GET N/status", &[], cluster::node_status),
    at("certificates", "GET N/certificates/info", &[], cluster::certificates),
    at("list-qemu", "GET N/qemu", &[], cluster::vms),
    at("list-lxc", "GET N/lxc", &[], cluster::containers),
    at("task-status", "GET N/tasks/{upid}/status", &[], cluster::task_status),
    at("clone", "POST V/clone", clone::PARAMS, clone::start),
    at("get-config", "GET V/config", config::GET, config::get),
    at("set-config", "POST V/config", config::SET, config::set),
    at("set-config", "PUT V/config", config::SET, config::set),
    at("resize", "PUT V/resize", config::RESIZE, config::resize),
    at("status", "GET V/status/current", &[], power::status),
    at("start", "POST V/status/start", power::TIMEOUT, power::start),
    at("stop", "POST V/status/stop", power::TIMEOUT, power::stop),
    at("resume", "POST V/status/resume", &[], power::resume),
    at("destroy", "DELETE V", power::DESTROY, power::destroy),
    at("agent-osinfo", "GET V/agent/get-osinfo", &[], agent::os_info),
    at("agent-exec", "POST V/agent/exec", agent::EXEC, agent::exec),
    at("agent-exec-status", "GET V/agent/exec-status", agent::EXEC_STATUS, agent::exec_status),
    at("list-storage", "GET N/storage", storage::LIST, storage::list),
    at("list-content", "GET N/storage/{storage}/content", storage::CONTENT, storage::content),
    at("get-volume", "GET N/storage/{storage}/content/{volume}", &[], storage::volume),
    at("upload", "POST N/storage/{storage}/upload", storage::UPLOAD, storage::upload),
    at("delete-volume", "DELETE N/storage/{storage}/content/{volume}", &[], storage::delete),
];

const fn at(
    command: &'static str,
    route: &'static str,
    params: &'static [Param],
    handler: Handler,
) -> Endpoint {
    Endpoint {
        command,
        route,
        params,
        handler,
    }
}

/// The parameters that a path holds.
type InPath = Vec<(&'static str, String)>;

pub fn find(method: &str, path: &str) -> Result<(&'static Endpoint, InPath)> {
    let Some(path) = path.strip_prefix("/api2/json/") else {
        return Err(Error::new(501, format!("no such file '{path}'")).bare());
    };
    ALL.iter()
        .find_map(|endpoint| Some((endpoint, endpoint.capture(method, path)?)))
        .ok_or_else(|| Error::new(501, format!("Method '{method} /{path}' not implemented")))
}

impl Endpoint {
    /// Whether the endpoint changes anything. Running `cloud-init status` does not, despite the
    /// POST.
    pub fn is_changing(&self) -> bool {
        !self.route.starts_with("GET") && self.command != "agent-exec"
    }

    /// Whether the call does the work that would otherwise be a task's.
    pub fn works_at_once(&self, release: Release) -> bool {
        self.route == "PUT V/config" || (self.command == "resize" && release == Release::Old)
    }

    pub fn verify(&self, params: &Params) -> Result<()> {
        let in_path = self.segments().filter_map(variable).map(|name| match name {
            "vmid" => required(name, VMID),
            _ => required(name, Type::Text),
        });
        let all = Vec::from_iter(in_path.chain(self.params.iter().copied()));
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
