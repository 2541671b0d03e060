//! `capwasm-sim cloudstack`.

use std::{fs, net::SocketAddr, num::NonZeroUsize, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use capwasm_sim::cloudstack::{
    Cloud, CloudStack, Effect, Options, Quota, Release, has_command, world,
};
use humantime::parse_duration;

use crate::{fault::FaultFlag, follow};

#[derive(clap::Args)]
pub struct Args {
    /// A loopback address; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value_t = Options::default().listen)]
    listen: SocketAddr,
    /// Serve HTTPS, and write the certificate of its new authority to this file
    #[arg(long, value_name = "CA_FILE")]
    tls: Option<PathBuf>,
    /// The root admin's API key [default: a random one]
    #[arg(long, value_name = "KEY", requires = "secret_key")]
    api_key: Option<String>,
    /// The root admin's secret key [default: a random one]
    #[arg(long, value_name = "KEY", requires = "api_key")]
    secret_key: Option<String>,
    /// Which side to take where CloudStack's releases differ
    #[arg(long, value_enum, default_value_t = Options::default().release)]
    release: Release,
    /// The setting default.page.size
    #[arg(long, value_name = "ITEMS", default_value = "500")]
    page_size: NonZeroUsize,
    /// Turn on enforce.post.requests.and.timestamps
    #[arg(long)]
    enforce_post: bool,
    /// The setting vm.userdata.max.length
    #[arg(long, value_name = "BYTES", default_value_t = Options::default().max_user_data)]
    max_user_data: usize,
    /// Turn on allow.user.expunge.recover.vm
    #[arg(long)]
    user_expunge: bool,
    /// Leave allow.user.expunge.recover.vm off, which is the default
    #[arg(long, conflicts_with = "user_expunge")]
    no_user_expunge: bool,
    /// How long each job takes
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_duration)]
    job_duration: Duration,
    /// Add a plain account with a user and keys, and any domains on its path
    #[arg(long, value_name = "[DOMAIN/...]NAME")]
    tenant: Vec<String>,
    /// Add a project of this account
    #[arg(long, value_name = "ACCOUNT/NAME")]
    project: Vec<String>,
    /// Give an account a role that allows only these commands
    #[arg(long, value_name = "ACCOUNT:COMMAND,...")]
    role: Vec<String>,
    /// Limit the cpus, memory (MiB), vms, networks or addresses of a tenant, of a
    /// project, or of a domain such as ROOT/a
    #[arg(long, value_name = "HOLDER:RESOURCE=N,...")]
    quota: Vec<String>,
    /// Make calls go wrong, such as deployVirtualMachine=lose-reply,times=1
    #[arg(long, value_name = "CALLS=EFFECT,...", long_help = FAULT_HELP)]
    fault: Vec<FaultFlag<Effect>>,
    /// Do not print a line for each call
    #[arg(long, short)]
    quiet: bool,
}

const FAULT_HELP: &str = "\
Make calls go wrong, such as deployVirtualMachine=lose-reply,times=1

CALLS is a command, `changing` or `all`. EFFECT is one of:
  delay:TIME           act late
  hold-request         act when the fault ends
  hold-reply           act, and reply when the fault ends
  throttle             answer 429
  fail:CODE            answer with an error
  fail-after:CODE      act, and answer with an error
  lose-reply           act, and close the connection
  answer-empty         answer as to a list that finds nothing
  fail-job:CODE        fail the job
  fail-job-after:CODE  let the job work, and then report failure
  hold-job             keep the job pending until the fault ends
  cancel-job           fail the job before it begins, and undo nothing
Any of these may follow:
  after=N              spare the first N calls
  times=N              affect only N calls
  for=TIME             end this long after the first affected call
  with.NAME=VALUE      affect only calls with this parameter";

pub async fn run(args: Args) -> Result<()> {
    for flag in &args.fault {
        flag.check(has_command)?;
    }
    let sim = CloudStack::start(args.options()).await?;
    sim.edit(|cloud| args.arrange(cloud))?;
    if let Some((file, pem)) = args.tls.as_ref().zip(sim.ca_pem()) {
        fs::write(file, pem).with_context(|| format!("cannot write {}", file.display()))?;
    }
    for flag in args.fault {
        flag.start(|calls, effect| sim.inject(calls, effect));
    }

    follow::until_interrupted(&sim.secret(), sim.follow(), args.quiet).await
}

impl Args {
    fn options(&self) -> Options {
        Options {
            listen: self.listen,
            tls: self.tls.is_some(),
            release: self.release,
            page_size: self.page_size.get(),
            enforce_post: self.enforce_post,
            max_user_data: self.max_user_data,
            users_may_expunge: self.user_expunge && !self.no_user_expunge,
            job_duration: self.job_duration,
            ..Options::default()
        }
    }

    fn arrange(&self, cloud: &mut Cloud) -> Result<()> {
        if let Some((api, secret)) = self.api_key.as_ref().zip(self.secret_key.as_ref()) {
            cloud.set_keys(world::ADMIN, api, secret);
        }
        for path in &self.tenant {
            add_tenant(cloud, path).with_context(|| format!("--tenant {path}"))?;
        }
        for path in &self.project {
            add_project(cloud, path).with_context(|| format!("--project {path}"))?;
        }
        for text in &self.role {
            set_role(cloud, text).with_context(|| format!("--role {text}"))?;
        }
        for text in &self.quota {
            set_quota(cloud, text).with_context(|| format!("--quota {text}"))?;
        }
        Ok(())
    }
}

fn add_tenant(cloud: &mut Cloud, path: &str) -> Result<()> {
    let mut names = Vec::from_iter(path.strip_prefix("ROOT/").unwrap_or(path).split('/'));
    ensure!(!names.contains(&""), "a name is empty");
    let account = names.pop().context("it is empty")?;
    let mut domain = String::from("ROOT");
    for name in names {
        let child = format!("{domain}/{name}");
        if cloud.domain(&child).is_none() {
            cloud.add_domain(&domain, name);
        }
        domain = child;
    }
    cloud.add_tenant(&domain, account);
    Ok(())
}

fn add_project(cloud: &mut Cloud, path: &str) -> Result<()> {
    let (account, name) = path
        .split_once('/')
        .context("it does not look like ACCOUNT/NAME")?;
    ensure!(
        cloud.account(account).is_some(),
        "there is no account {account:?}"
    );
    cloud.add_project(account, name);
    Ok(())
}

fn set_role(cloud: &mut Cloud, text: &str) -> Result<()> {
    let (account, commands) = text
        .split_once(':')
        .context("it does not look like ACCOUNT:COMMAND,...")?;
    ensure!(
        cloud.account(account).is_some(),
        "there is no account {account:?}"
    );
    cloud.allow_only(account, &Vec::from_iter(commands.split(',')));
    Ok(())
}

fn set_quota(cloud: &mut Cloud, text: &str) -> Result<()> {
    const FORM: &str = "it does not look like HOLDER:RESOURCE=N";
    let (holder, limits) = text.split_once(':').context(FORM)?;
    ensure!(
        cloud.account(holder).is_some()
            || cloud.project(holder).is_some()
            || cloud.domain(holder).is_some(),
        "there is no account, project or domain {holder:?}"
    );
    let mut quota = Quota::default();
    for limit in limits.split(',') {
        let (resource, amount) = limit.split_once('=').context(FORM)?;
        let limit = match resource {
            "cpus" => &mut quota.cpus,
            "memory" => &mut quota.memory,
            "vms" => &mut quota.vms,
            "networks" => &mut quota.networks,
            "addresses" => &mut quota.addresses,
            _ => bail!("{resource:?} is not cpus, memory, vms, networks or addresses"),
        };
        *limit = Some(amount.parse()?);
    }
    cloud.set_quota(holder, quota);
    Ok(())
}
