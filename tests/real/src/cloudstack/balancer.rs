//! A load balancer rule. Like the real router's HAProxy it is a proxy, so a member reaches itself
//! through it.

use std::{io, net::SocketAddrV4};

use capwasm_sim::cloudstack::Router;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

/// Gives connections to the rule's members in turn.
pub async fn serve(listener: TcpListener, endpoint: SocketAddrV4, config: watch::Receiver<Router>) {
    let mut connections = JoinSet::new();
    for turn in 0_usize.. {
        let (client, _) = listener.accept().await.expect("accepting a connection");
        while connections.try_join_next().is_some() {}
        let members = config.borrow().balancers.get(&endpoint).cloned();
        if let Some(mut members) = members.filter(|members| !members.is_empty()) {
            let first = turn % members.len();
            members.rotate_left(first);
            connections.spawn(forward(client, members));
        }
    }
}

/// Connects the client to the first member that accepts it, which stands for a health check.
async fn forward(mut client: TcpStream, members: Vec<SocketAddrV4>) -> io::Result<()> {
    for member in members {
        if let Ok(mut server) = TcpStream::connect(member).await {
            client.set_nodelay(true)?;
            server.set_nodelay(true)?;
            copy_bidirectional(&mut client, &mut server).await?;
            break;
        }
    }
    Ok(())
}
