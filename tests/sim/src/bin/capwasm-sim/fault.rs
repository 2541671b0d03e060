//! The flag `--fault CALLS=EFFECT[,NAME=VALUE]...`, for a service with the effects `E`.

use std::{str::FromStr, time::Duration};

use anyhow::{Context, Error, Result, bail};
use capwasm_sim::{Calls, Fault};

#[derive(Clone)]
pub struct FaultFlag<E> {
    calls: Calls,
    effect: E,
    /// Counted from its first hit.
    lifetime: Option<Duration>,
}

impl<E: FromStr<Err = Error>> FromStr for FaultFlag<E> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut pairs = text.split(',').map(|pair| {
            let malformed = || format!("{pair:?} does not look like NAME=VALUE");
            pair.split_once('=').with_context(malformed)
        });
        let (calls, effect) = pairs.next().context("it is empty")??;
        let mut calls = match calls {
            "all" => Calls::all(),
            "changing" => Calls::changing(),
            command => Calls::to(command),
        };
        let mut lifetime = None;
        for pair in pairs {
            match pair? {
                ("after", count) => calls = calls.after(count.parse()?),
                ("times", count) => calls = calls.times(count.parse()?),
                ("for", time) => lifetime = Some(humantime::parse_duration(time)?),
                (name, value) => match name.strip_prefix("with.") {
                    Some(parameter) => calls = calls.with(parameter, value),
                    None => bail!("{name:?} is not after, times, for or with.PARAMETER"),
                },
            }
        }
        Ok(Self {
            calls,
            effect: effect.parse()?,
            lifetime,
        })
    }
}

impl<E> FaultFlag<E> {
    pub fn check(&self, has_command: fn(&str) -> bool) -> Result<()> {
        match self.calls.command() {
            Some(command) if !has_command(command) => {
                bail!("--fault: there is no command {command:?}")
            }
            _ => Ok(()),
        }
    }

    /// Keeps the fault in force for its lifetime, or else for that of the program.
    pub fn start(self, inject: impl FnOnce(Calls, E) -> Fault) {
        let fault = inject(self.calls, self.effect);
        let lifetime = self.lifetime;
        tokio::spawn(async move {
            fault.reach(1).await;
            match lifetime {
                Some(lifetime) => tokio::time::sleep(lifetime).await,
                None => std::future::pending().await,
            }
            fault.lift();
        });
    }
}
