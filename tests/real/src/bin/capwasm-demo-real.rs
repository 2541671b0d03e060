//! `make demo-real`: a workload cluster of real nodes on LXD, from a host that runs in Pods.

use capwasm_real::{Management, Member, Workload, lxd, site};
use capwasm_testbed::screen::{Row, Screen};
use clap::Parser;

/// Starts a management cluster, has it make a workload cluster on LXD, and runs a Pod there.
#[derive(Parser)]
struct Options {
    /// Leave the clusters up until Ctrl-C, and print how to reach them.
    #[arg(long)]
    keep: bool,
}

#[tokio::main]
async fn main() {
    let options = Options::parse();
    let screen = Screen::on_stdout();
    let management = start_management(&screen).await;

    let step = screen.step("Loading the LXD plugin");
    management.install(&lxd::plugin()).await;
    lxd::add_credentials(&management.api).await;
    step.done("The LXD plugin runs, and LXD trusts its client certificate");
    show(&screen, &management, "get wasmplugins -n capwasm-system").await;

    let mut step = screen.step("Making a cluster from plugins/lxd/cluster-template.yaml");
    let cluster = lxd::create_cluster(&management.api, "demo", "192.0.2.7").await;
    let header = line("MACHINE", "PROVIDER ID", "STATE");
    let show_members = |members: &[Member]| {
        step.show(&header, members.iter().map(row).collect());
        true
    };
    cluster.follow(1, 1, show_members).await;
    step.done("Both Nodes are Ready");

    let step = screen.step("Running a Pod in the new cluster");
    let (node, output) = cluster
        .run_pod("hello", "echo Hello from the Pod $HOSTNAME.")
        .await;
    step.done(&format!("The Pod has run on {node}"));
    screen.detail(&output);

    if options.keep {
        explain_how_to_explore(&cluster).await;
        std::future::pending::<()>().await;
    }
    let step = screen.step("Deleting the cluster");
    cluster.delete().await;
    step.done("The cluster is gone");
    screen.detail("$ lxc list");
    screen.detail(&site::lxc(&["list", "--format=compact", "--columns=ns"]).await);
}

async fn start_management(screen: &Screen) -> Management {
    let step = screen.step("Starting a management cluster with kubeadm");
    let management = Management::boot().await;
    step.done("The management cluster is up");

    let step = screen.step("Installing Cluster API");
    management.install_cluster_api().await;
    step.done("Cluster API's core, bootstrap and control-plane managers run");

    let step = screen.step("Installing the host from image.tar and host.yaml");
    management.install_host().await;
    step.done("The host runs in two Pods");
    show(screen, &management, "get pods -n capwasm-system").await;
    management
}

async fn show(screen: &Screen, management: &Management, arguments: &str) {
    screen.detail(&format!("$ kubectl {arguments}"));
    screen.detail(
        &management
            .kubectl(&Vec::from_iter(arguments.split(' ')), "")
            .await,
    );
}

fn row(member: &Member) -> Row {
    let machine = &member.machine;
    let state = if member.is_ready() {
        "Ready"
    } else if !machine.holds("BootstrapConfigReady") {
        "WaitingForControlPlane"
    } else if !machine.holds("InfrastructureReady") {
        // The plugin's own reason, such as Starting.
        machine.reason("InfrastructureReady")
    } else if member.node.is_none() {
        "RunningKubeadm"
    } else {
        "Joined"
    };
    Row {
        text: line(machine.name(), member.provider_id(), state),
        is_done: member.is_ready(),
    }
}

fn line(machine: &str, provider_id: &str, state: &str) -> String {
    format!("{machine:<26}{state:<24}{provider_id}")
}

async fn explain_how_to_explore(cluster: &Workload) {
    let workload = cluster.save_kubeconfig().await;
    println!(
        "\nThe clusters stay up until Ctrl-C. They have a network of their own, which this enters:\n"
    );
    println!("  sudo {} bash", site::path("enter").display());
    println!(
        "  kubectl --kubeconfig {} get nodes,pods",
        workload.display()
    );
    println!(
        "  kubectl --kubeconfig {} get machines,lxdmachines",
        Management::kubeconfig().display()
    );
    println!("  lxc list\n");
}
