//! Commands for load balancer rules and their members.

use std::num::NonZeroU16;

use super::*;

const ALGORITHMS: [&str; 3] = ["roundrobin", "leastconn", "source"];
const PROTOCOLS: [&str; 4] = ["tcp", "udp", "tcp-proxy", "ssl"];

pub fn list(cx: &Context) -> Result<Value> {
    let scope = cx.scope()?;
    let address = cx.id::<Address>("publicipid")?;
    let network = cx.id::<Network>("networkid")?;
    let found = cx.select::<BalancerRule>(Names::Substring)?.filter(|rule| {
        owner(cx.cloud, rule).is_some_and(|owner| scope.has(owner))
            && matches_filter(address, &rule.address)
            && matches_filter(network, &rule.network)
    });
    cx.page("loadbalancerrule", found, |rule| render(cx.cloud, rule))
}

/// Creates a rule. The first rule on an address of a VPC ties the address to one tier.
pub fn create(cx: &mut Context) -> Result<Work> {
    let address: Address = cx.required("publicipid")?;
    let port = |name| parse(name, cx.params.required(name)?).map(NonZeroU16::get);
    let rule = BalancerRule {
        id: new_id(),
        name: cx.params.required("name")?.into(),
        algorithm: cx.params.required("algorithm")?.into(),
        protocol: cx
            .params
            .non_empty("protocol")
            .unwrap_or("tcp")
            .to_lowercase(),
        public_port: port("publicport")?,
        private_port: port("privateport")?,
        network: served_network(cx, &address)?,
        address: address.id,
        members: Vec::new(),
    };
    require!(
        ALGORITHMS.contains(&&*rule.algorithm),
        "Invalid algorithm {}",
        rule.algorithm
    );
    require!(
        PROTOCOLS.contains(&&*rule.protocol),
        "Invalid protocol {}",
        rule.protocol
    );
    let mut rules = cx.cloud.balancer_rules.iter();
    if let Some(other) =
        rules.find(|it| it.address == rule.address && it.public_port == rule.public_port)
    {
        let text = format!("Port {} conflicts with rule {}", rule.public_port, other.id);
        return Err(Error::new(537, text));
    }

    if let Some(address) = cx.cloud.get_mut::<Address>(&rule.address) {
        address.network = Some(rule.network.clone());
    }
    let id = cx.cloud.insert(rule);
    let created = id.clone();
    let work = Work::new(move |cloud| {
        Ok(json!({"loadbalancer": render(cloud, cloud.existing(&created)?)}))
    });
    Ok(work.creating(&id, Cloud::delete_balancer_rule))
}

fn served_network(cx: &Context, address: &Address) -> Result<Id> {
    let ip = address.ip;
    require!(
        address.network.is_some() || address.vpc.is_some(),
        "The ip address {ip} is not associated with a network"
    );
    cx.caller.check(cx.cloud, address.owner.as_ref())?;
    let Some(network) = cx.optional::<Network>("networkid")? else {
        return address.network.clone().ok_or_else(|| missing("networkid"));
    };
    require!(
        network.vpc == address.vpc && matches_filter(address.network.as_deref(), &network.id),
        "The ip address {ip} is associated with another network"
    );
    require!(
        network.vpc.is_none() || !address.source_nat,
        "The ip address {ip} is the source nat of a VPC, and takes no rules"
    );
    Ok(network.id)
}

pub fn delete(cx: &mut Context) -> Result<Work> {
    let id = own_rule(cx)?.id;
    Ok(Work::plain(move |cloud| {
        cloud.existing::<BalancerRule>(&id)?;
        cloud.delete_balancer_rule(&id);
        Ok(())
    }))
}

/// Lists a rule's VMs or, with `applied=false`, the VMs that could be added.
pub fn members(cx: &Context) -> Result<Value> {
    let rule = own_rule(cx)?;
    let applied = cx.params.flag("applied") != Some(false);
    let found = cx.cloud.vms.iter().filter(|vm| {
        vm.is_on(&rule.network) && !vm.is_destroyed() && rule.members.contains(&vm.id) == applied
    });
    cx.page("loadbalancerruleinstance", found, |vm| {
        vms::render(cx.cloud, vm, cx.options.release)
    })
}

pub fn assign(cx: &mut Context) -> Result<Work> {
    let id = own_rule(cx)?.id;
    let vms = cx.ids::<Vm>("virtualmachineids")?;
    Ok(Work::plain(move |cloud| {
        require!(!vms.is_empty(), "Give the VMs in virtualmachineids");
        let rule: &BalancerRule = cloud.existing(&id)?;
        for vm in &vms {
            let found: &Vm = cloud.existing(vm)?;
            require!(
                found.is_on(&rule.network) && !found.is_destroyed(),
                "VM {vm} is not in the network of the rule"
            );
            require!(
                !rule.members.contains(vm),
                "VM {vm} is already mapped to load balancer"
            );
        }
        if let Some(rule) = cloud.get_mut::<BalancerRule>(&id) {
            rule.members.extend(vms);
        }
        Ok(())
    }))
}

pub fn remove_members(cx: &mut Context) -> Result<Work> {
    let id = own_rule(cx)?.id;
    let vms = cx.ids::<Vm>("virtualmachineids")?;
    Ok(Work::plain(move |cloud| {
        require!(!vms.is_empty(), "Give the VMs in virtualmachineids");
        cloud.existing::<BalancerRule>(&id)?;
        if let Some(rule) = cloud.get_mut::<BalancerRule>(&id) {
            rule.members.retain(|member| !vms.contains(member));
        }
        Ok(())
    }))
}

fn own_rule(cx: &Context) -> Result<BalancerRule> {
    let rule = cx.required("id")?;
    cx.caller.check(cx.cloud, owner(cx.cloud, &rule))?;
    Ok(rule)
}

fn owner<'a>(cloud: &'a Cloud, rule: &BalancerRule) -> Option<&'a Id> {
    cloud.get::<Address>(&rule.address)?.owner.as_ref()
}

fn render(cloud: &Cloud, rule: &BalancerRule) -> Value {
    let address = cloud.get::<Address>(&rule.address);
    let fields = json!({
        "id": rule.id,
        "name": rule.name,
        "state": if rule.members.is_empty() { "Add" } else { "Active" },
        "publicipid": rule.address,
        "publicip": address.map(|address| address.ip),
        "networkid": rule.network,
        "algorithm": rule.algorithm,
        "protocol": rule.protocol,
        "publicport": rule.public_port.to_string(),
        "privateport": rule.private_port.to_string(),
    });
    cloud.with_common_fields(
        fields,
        address.map_or("", |address| &address.zone),
        owner(cloud, rule),
    )
}
