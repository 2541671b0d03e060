"""Drives the program in $SIMULATOR with `cs`, a client that others wrote."""

import base64
import json
import os
import subprocess
import tempfile
import unittest

import requests
from cs import CloudStack, CloudStackApiException

COMMON_FLAGS = ["--listen=127.0.0.1:0", "--job-duration=10ms"]
ISOLATED = "DefaultIsolatedNetworkOfferingWithSourceNatService"
TIER = "DefaultIsolatedNetworkOfferingForVpcNetworks"


def only(items):
    (item,) = items
    return item


def find(lister, **filters):
    return only(lister(fetch_list=True, **filters))["id"]


def small_vm(cloud, **changes):
    zone = find(cloud.listZones, name="zone1")
    return {
        "zoneid": zone,
        "serviceofferingid": find(cloud.listServiceOfferings, name="Small Instance"),
        "templateid": find(
            cloud.listTemplates, templatefilter="executable", zoneid=zone
        ),
        "networkids": [find(cloud.listNetworks, keyword="shared1")],
        **changes,
    }


class PublicClient(unittest.TestCase):
    def start(self, *flags, **settings):
        """Returns a client with the keys that the program printed."""
        self.program = subprocess.Popen(
            [os.environ["SIMULATOR"], "cloudstack", *COMMON_FLAGS, *flags],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(self.stop, self.program)
        self.printed = json.loads(self.program.stdout.readline())
        return self.client(**settings)

    def stop(self, program):
        program.terminate()
        program.communicate(timeout=30)
        self.assertEqual(program.returncode, 0)

    def client(self, **settings):
        session = requests.Session()
        session.trust_env = False  # No proxy comes between.
        self.addCleanup(session.close)
        usual = {
            "endpoint": self.printed["api-url"],
            "key": self.printed["api-key"],
            "secret": self.printed["secret-key"],
            "session": session,
            "fetch_result": True,
            "poll_interval": 0.01,
            "job_timeout": 60,
            "timeout": 60,
        }
        return CloudStack(**(usual | settings))

    def refusal(self, command, **params):
        with self.assertRaises(CloudStackApiException) as caught:
            command(**params)
        return caught.exception.error["errorcode"]

    def test_signatures_agree_by_get_and_by_post(self):
        self.start("--api-key=Key", "--secret-key=Secret")
        for method in ["get", "post"]:
            cloud = self.client(method=method, key="Key", secret="Secret")
            name = f"{method} *+/&=%é[]'"
            made = cloud.createAffinityGroup(name=name, type="host affinity")
            self.assertEqual(made["affinitygroup"]["name"], name)
        for wrong in [{"key": "key"}, {"secret": "secret"}]:
            self.assertEqual(self.refusal(self.client(**wrong).listZones), 401)
        expired = {"signatureVersion": "3", "expires": "2020-01-01T00:00:00+0000"}
        self.assertEqual(self.refusal(cloud.listZones, **expired), 401)

    def test_a_balanced_vm_comes_and_goes(self):
        cloud = self.start("--enforce-post", method="post")
        network = cloud.createNetwork(
            name="net",
            zoneid=find(cloud.listZones, name="zone1"),
            networkofferingid=find(cloud.listNetworkOfferings, name=ISOLATED),
        )["network"]["id"]
        tagged = {"resourceids": [network], "resourcetype": "Network"}
        cloud.createTags(tags=[{"key": k, "value": "1"} for k in "ab"], **tagged)
        cloud.createEgressFirewallRule(networkid=network, protocol="tcp")
        wanted = small_vm(
            cloud,
            name="web",
            networkids=None,
            iptonetworklist=[{"networkid": network, "ip": "10.1.1.77"}],
            diskofferingid=find(cloud.listDiskOfferings, name="Custom"),
            size=7,
            keypair="default",
            details={"rootDiskController": "scsi"},
            userdata=base64.b64encode(bytes(range(256)) * 40).decode(),
        )
        vm = cloud.deployVirtualMachine(**wanted)["virtualmachine"]
        self.assertEqual(vm["state"], "Running")
        self.assertEqual(only(vm["nic"])["ipaddress"], "10.1.1.77")
        self.assertEqual(vm["details"], {"rootDiskController": "scsi"})

        address = cloud.associateIpAddress(networkid=network)["ipaddress"]["id"]
        rule = cloud.createLoadBalancerRule(
            name="api",
            algorithm="roundrobin",
            publicipid=address,
            publicport=6443,
            privateport=6443,
        )["loadbalancer"]["id"]
        self.assertEqual(find(cloud.listLoadBalancerRules, publicipid=address), rule)
        cloud.assignToLoadBalancerRule(id=rule, virtualmachineids=[vm["id"]])
        self.assertEqual(find(cloud.listLoadBalancerRuleInstances, id=rule), vm["id"])
        self.assertEqual(cloud.listTags(resourceid=network)["count"], 2)
        self.assertEqual(self.refusal(cloud.deleteNetwork, id=network), 530)

        disk = find(cloud.listVolumes, virtualmachineid=vm["id"], type="DATADISK")
        cloud.destroyVirtualMachine(id=vm["id"], expunge=True, volumeids=[disk])
        cloud.deleteTags(**tagged)
        cloud.disassociateIpAddress(id=address)
        self.assertEqual(cloud.deleteNetwork(id=network), {"success": True})
        for lister in [
            cloud.listVirtualMachinesMetrics,
            cloud.listVolumes,
            cloud.listPublicIpAddresses,
            cloud.listLoadBalancerRules,
            cloud.listEgressFirewallRules,
            cloud.listTags,
        ]:
            self.assertEqual(lister(), {})

    def test_a_vpc_comes_and_goes_on_an_old_release(self):
        cloud = self.start("--release=old")
        common = {"displaytext": "x", "zoneid": find(cloud.listZones, name="zone2")}
        vpc = cloud.createVPC(
            name="outer",
            cidr="10.0.0.0/16",
            vpcofferingid=find(cloud.listVPCOfferings, name="Default VPC offering"),
            **common,
        )["vpc"]["id"]
        tier = cloud.createNetwork(
            name="tier",
            vpcid=vpc,
            gateway="10.0.1.1",
            netmask="255.255.255.0",
            networkofferingid=find(cloud.listNetworkOfferings, name=TIER),
            **common,
        )["network"]["id"]
        self.assertEqual(find(cloud.listVPCs, name="out"), vpc)
        self.assertEqual(cloud.listNetworks(name="tier")["count"], 3)
        self.assertEqual(cloud.listPublicIpAddresses(issourcenat=True)["count"], 1)
        cloud.deleteNetwork(id=tier)
        cloud.deleteVPC(id=vpc)
        self.assertEqual(cloud.listPublicIpAddresses(), {})

    def test_pages_add_up(self):
        cloud = self.start("--page-size=7")
        lister = cloud.listPublicIpAddresses
        found = lister(allocatedonly=False, pagesize=7, fetch_list=True)
        self.assertEqual(len({address["id"] for address in found}), 40)
        self.assertEqual(self.refusal(lister, fetch_list=True), 431)

    def test_an_admin_finds_a_tenant_whose_limits_bind(self):
        admin = self.start(
            "--tenant=a/b/dave",
            "--project=dave/shop",
            "--quota=shop:vms=1",
            "--role=dave:listZones,listServiceOfferings,listTemplates,listNetworks,"
            "listProjects,listCapabilities,deployVirtualMachine,destroyVirtualMachine,"
            "queryAsyncJobResult",
            "--max-user-data=4",
        )
        domain = only(admin.listDomains(name="b", level=2, fetch_list=True))
        self.assertEqual(domain["path"], "ROOT/a/b")
        account = admin.listAccounts(name="dave", domainid=domain["id"])
        self.assertEqual(only(account["account"])["vmavailable"], "Unlimited")
        user = find(admin.listUsers, account="dave", domainid=domain["id"])
        keys = admin.getUserKeys(id=user)["userkeys"]

        dave = self.client(key=keys["apikey"], secret=keys["secretkey"])
        deploy = dave.deployVirtualMachine
        wanted = small_vm(dave, projectid=find(dave.listProjects, name="shop"))
        self.assertEqual(self.refusal(deploy, userdata="AAAAAAAA", **wanted), 431)
        vm = deploy(**wanted)["virtualmachine"]["id"]
        self.assertEqual(self.refusal(deploy, **wanted), 535)
        self.assertEqual(self.refusal(dave.listVolumes), 432)
        capability = dave.listCapabilities()["capability"]
        self.assertFalse(capability["allowuserexpungerecovervm"])
        destroy = dave.destroyVirtualMachine
        self.assertEqual(self.refusal(destroy, id=vm, expunge=True), 530)

    def test_https_needs_the_authority_that_was_written(self):
        with tempfile.NamedTemporaryFile() as authority:
            cloud = self.start("--tls", authority.name, verify=authority.name)
            self.assertEqual(cloud.listZones()["count"], 2)
        with self.assertRaises(requests.exceptions.SSLError):
            self.client().listZones()

    def test_faults_come_from_flags(self):
        cloud = self.start(
            "--fault=listVPCs=throttle,after=1,times=1",
            "--fault=deployVirtualMachine=lose-reply,with.name=lost",
            "--fault=changing=fail-job:533,with.name=failed",
            "--fault=listTags=hold-reply,for=50ms",
        )
        self.assertEqual(cloud.listVPCs(), {})
        self.assertEqual(self.refusal(cloud.listVPCs), 429)
        self.assertEqual(cloud.listVPCs(), {})
        lines = [self.program.stderr.readline() for _ in range(2)]
        self.assertEqual(lines[0], "admin GET listVPCs: ok\n")
        self.assertIn("listVPCs: 429", lines[1])

        deploy = cloud.deployVirtualMachine
        with self.assertRaises(requests.exceptions.ConnectionError):
            deploy(**small_vm(cloud, name="lost"))
        self.assertEqual(self.refusal(deploy, **small_vm(cloud, name="failed")), 533)
        self.assertEqual(cloud.listVirtualMachines()["count"], 2)
        self.assertEqual(cloud.listTags(), {})


if __name__ == "__main__":
    unittest.main()
