//! The commands of `pveum` with which an administrator prepares a token.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::{Token, acl::normalised, roles};
use crate::proxmox::{Datacenter, Release, properties};

pub fn pveum(dc: &mut Datacenter, release: Release, line: &str) -> Result<()> {
    let words = words(line)?;
    let mut words = words.iter().map(String::as_str).peekable();
    words.next_if_eq(&"pveum");
    let mut command = Vec::new();
    let mut flags = Flags::default();
    while let Some(word) = words.next() {
        if word.starts_with('-') {
            let (name, value) = (word.split_once('='))
                .or_else(|| Some((word, words.next()?)))
                .with_context(|| format!("{word} needs a value"))?;
            flags.0.insert(name.trim_start_matches('-'), value);
        } else {
            command.push(word);
        }
    }
    flags.take(&["comment"]);

    match command[..] {
        ["role", verb @ ("add" | "modify"), name] => set_role(dc, release, verb, name, &mut flags)?,
        ["user", "add", name] => ensure!(dc.users.insert(name.into()), "{name} already exists"),
        ["user", "token", "add", user, name] => {
            let id = format!("{user}!{name}");
            ensure!(dc.users.contains(user), "there is no user {user}");
            ensure!(!dc.tokens.contains_key(&id), "{id} already exists");
            let separated = flags.take(&["privsep"]) != ["0"];
            dc.tokens.entry(id).or_insert_with(Token::new).separated = separated;
        }
        ["acl", verb @ ("modify" | "delete"), path] => set_acl(dc, verb, path, &mut flags)?,
        ["pool", "add", name] => ensure!(dc.pools.insert(name.into()), "{name} already exists"),
        ["pool", "modify", name] => fill_pool(dc, name, &mut flags)?,
        _ => bail!("the simulator has no command {:?}", command.join(" ")),
    }
    ensure!(flags.0.is_empty(), "unknown options: {:?}", flags.0.keys());
    Ok(())
}

#[derive(Default)]
struct Flags<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Flags<'a> {
    /// Removes the flags with these names, and returns the items of their values.
    fn take(&mut self, names: &[&str]) -> Vec<&'a str> {
        let values = names.iter().filter_map(|name| self.0.remove(*name));
        values.flat_map(properties::list).collect()
    }
}

fn set_role(
    dc: &mut Datacenter,
    release: Release,
    verb: &str,
    name: &str,
    flags: &mut Flags,
) -> Result<()> {
    let is_reserved = name.to_uppercase().starts_with("PVE") || roles::is_built_in(name);
    ensure!(!is_reserved, "the name {name} is reserved");
    let exists = dc.roles.contains_key(name);
    ensure!(exists == (verb == "modify"), "cannot {verb} role {name}");
    let privileges = flags.take(&["privs"]);
    for privilege in &privileges {
        let is_known = roles::privileges(release).any(|known| known == *privilege);
        ensure!(is_known, "invalid privilege '{privilege}'");
    }
    let role = dc.roles.entry(name.into()).or_default();
    if flags.take(&["append"]) != ["1"] {
        role.clear();
    }
    role.extend(privileges.into_iter().map(String::from));
    Ok(())
}

fn set_acl(dc: &mut Datacenter, verb: &str, path: &str, flags: &mut Flags) -> Result<()> {
    let path = normalised(path);
    let roles = flags.take(&["role", "roles"]);
    let propagates = flags.take(&["propagate"]) != ["0"];
    let users = flags.take(&["user", "users"]);
    let tokens = flags.take(&["token", "tokens"]);
    if let Some(user) = users.iter().find(|it| !dc.users.contains(**it)) {
        bail!("there is no user {user}");
    }
    if let Some(token) = tokens.iter().find(|it| !dc.tokens.contains_key(**it)) {
        bail!("there is no token {token}");
    }
    let holders = [users, tokens].concat();
    ensure!(!holders.is_empty(), "--users or --tokens is required");
    ensure!(!roles.is_empty(), "--roles is required");
    for role in roles {
        ensure!(dc.has_role(role), "there is no role {role}");
        for holder in &holders {
            dc.grant(&path, holder, role).propagates = propagates;
            if verb == "delete" {
                // The grant has replaced any entry for this role, and is the last one.
                dc.acl.pop();
            }
        }
    }
    Ok(())
}

fn fill_pool(dc: &mut Datacenter, pool: &str, flags: &mut Flags) -> Result<()> {
    ensure!(dc.pools.contains(pool), "there is no pool {pool}");
    for id in flags.take(&["vms"]) {
        let guest = dc.guests.get_mut(&id.parse()?);
        guest.with_context(|| format!("there is no VM {id}"))?.pool = Some(pool.into());
    }
    for name in flags.take(&["storage"]) {
        let storage = dc.storages.get_mut(name);
        let storage = storage.with_context(|| format!("there is no storage {name}"))?;
        storage.pools.insert(pool.into());
    }
    Ok(())
}

/// Splits a line as a shell does, with quotes and continued lines but no expansion.
fn words(line: &str) -> Result<Vec<String>> {
    let mut words = vec![String::new()];
    let mut quote = None;
    for c in line.replace("\\\n", "").chars() {
        match (c, quote) {
            ('\'' | '"', None) => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            (_, None) if c.is_whitespace() => words.push(String::new()),
            _ => words.last_mut().expect("there is one").push(c),
        }
    }
    ensure!(quote.is_none(), "a quote is not closed");
    words.retain(|word| !word.is_empty());
    Ok(words)
}
