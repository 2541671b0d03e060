//! The part of Sidero's metal manager that allocation depends on: which Servers are in use.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use capwasm_testbed::{
    Api, Object,
    standin::metal::{BINDING, SERVER, SERVER_CLASS},
};
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use crate::timeline::follow;

/// A class lists all its Servers. Writing it without a rest would keep the API server
/// busy with nothing else.
const PAUSE_PER_WRITE: u32 = 20;
const MIN_PAUSE: Duration = Duration::from_millis(500);

/// Marks a Server as soon as its binding comes or goes, and keeps the class `any`.
pub async fn start_controllers(api: &Api) -> Result<[AbortOnDropHandle<()>; 3]> {
    let servers = api.try_list(SERVER).await?;
    let books = BTreeMap::from_iter(
        servers
            .iter()
            .map(|server| (server.name().to_owned(), false)),
    );
    let class = Object::new(
        SERVER_CLASS,
        json!({"metadata": {"name": "any"}, "spec": {}}),
    );
    api.try_apply(&class).await?;
    write_class(api, &books).await;

    let (books, mut changed) = watch::channel(books);
    let (marks, mut to_mark) = mpsc::unbounded_channel();
    let note = move |name: &str, binding: Option<&Object>| {
        let is_bound = binding.is_some();
        let is_news =
            |books: &mut BTreeMap<_, _>| books.insert(name.to_owned(), is_bound) != Some(is_bound);
        if books.send_if_modified(is_news) {
            _ = marks.send((format!("{name}/status"), is_bound));
        }
    };
    let for_servers = api.clone();
    let for_class = api.clone();
    let marking = async move {
        let mark = async |(name, is_bound): (String, bool)| {
            let status = json!({"status": {"inUse": is_bound, "isClean": false}});
            report(for_servers.try_patch(SERVER, &name, status).await);
        };
        let marks = stream::poll_fn(|context| to_mark.poll_recv(context));
        marks.for_each_concurrent(10, mark).await;
    };
    let listing = async move {
        while changed.changed().await.is_ok() {
            let books = changed.borrow_and_update().clone();
            let began = Instant::now();
            write_class(&for_class, &books).await;
            sleep(MIN_PAUSE.max(began.elapsed() * PAUSE_PER_WRITE)).await;
        }
    };
    Ok([
        follow(api, BINDING, note).await,
        AbortOnDropHandle::new(tokio::spawn(marking)),
        AbortOnDropHandle::new(tokio::spawn(listing)),
    ])
}

async fn write_class(api: &Api, books: &BTreeMap<String, bool>) {
    let those = |in_use| Vec::from_iter(books.iter().filter(|it| *it.1 == in_use).map(|it| it.0));
    let status = json!({"status": {"serversAvailable": those(false), "serversInUse": those(true)}});
    report(api.try_patch(SERVER_CLASS, "any/status", status).await);
}

fn report(result: Result<Object, capwasm_testbed::ApiError>) {
    if let Err(error) = result {
        eprintln!("  keeping Sidero's books: {error}");
    }
}
