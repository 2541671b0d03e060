//! The actions for locks, shared fetches, state, Nodes and operations.

use std::collections::BTreeMap;

use capwasm_sdk::http::Request;
use capwasm_sdk::operation::{self, Accepted, Operation};
use capwasm_sdk::shared::{self, Lease};
use capwasm_sdk::{Done, Error, Progress, Result, Subject, pass, ready, runtime, secs, wait};

use crate::Drill;

type Texts = BTreeMap<String, String>;

pub fn run(drill: &mut Subject<Drill>) -> Result<Progress> {
    let text = drill.spec.text.clone();
    let ask = || {
        let request = Request::new("GET", &text).header("authorization", "Bearer open-sesame");
        request.send()?.error_for_status()
    };
    drill.status.results = match drill.spec.action.as_str() {
        "lock" => {
            let _lock = ready!(Lease::acquire("drill")?);
            match text.as_str() {
                "" => {}
                "throw" => panic!("it holds the lock"),
                _ => drop(ask()?),
            }
            vec!["locked".into()]
        }
        "try" => vec![Lease::take("drill").is_some().to_string()],
        "fetch" => {
            let fetch = || ask().map(|_| Texts::from([("one".into(), "1st".into())]));
            let name = &drill.metadata.name;
            let own = ready!(shared::fetch_member(&text, name, secs(3600), fetch)?);
            let all = ready!(shared::fetch(&text, secs(3600), fetch)?);
            vec![own.unwrap_or("none".into()), all.len().to_string()]
        }
        "forget" => shared::forget(&text).map(|()| Vec::new())?,
        "state" => {
            let mut state = pass::state::<Texts>()?;
            let first = state.entry("first".into()).or_insert(text).clone();
            pass::set_state(&state)?;
            vec![first]
        }
        "node" => {
            let id = format!("drill://{text}");
            ready!(pass::set_node_provider_id(&text, &id)?);
            ready!(pass::set_node_provider_id_by_label("drill", &text, &id)?);
            vec!["paired".into()]
        }
        "operate" => {
            ready!(operate(&text)?);
            let show = |it: Operation| {
                let state = format!("{:?}", it.state).to_lowercase();
                vec![it.name, state, it.data.or(it.job).unwrap_or_default()]
            };
            drill.status.results = operation::last()?.map(show).unwrap_or_default();
            return Ok(wait("Operated").because(text));
        }
        _ => Vec::new(),
    };
    Ok(Done(()))
}

fn operate(how: &str) -> Result<Progress> {
    let request = operation::Request::new(how).data("before");
    let fail = || Err(Error::new("Drilled", "the request has failed"));
    match how {
        "finish" => {
            let data = Some("after".into());
            return request.send(|| Ok(Accepted { job: None, data }));
        }
        "refuse" => drop(request.refused_if(|_| true).send(fail)),
        "lose" => drop(request.refused_if(|_| false).send(fail)),
        "check" => return operation::check("lose"),
        "restore" => {
            operation::restore(&Operation::new(how, Some("job-9".into()), runtime::now()))?
        }
        _ => operation::forget()?,
    }
    Ok(Done(()))
}
