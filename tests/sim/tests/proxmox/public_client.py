"""Drives the program in $SIMULATOR with `proxmoxer`, a client that others wrote."""

import hashlib
import io
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import requests
from proxmoxer import ProxmoxAPI, ResourceException
from proxmoxer.tools import Tasks

COMMON_FLAGS = ["--listen=127.0.0.1:0", "--task-duration=0s", "--resources-lag=0s"]
IMAGE = bytes(range(256)) * 1024

os.environ["no_proxy"] = "127.0.0.1"


class PublicClient(unittest.TestCase):
    def start(self, *flags):
        """Connects with what the program printed, and checks its certificate."""
        program = subprocess.Popen(
            [os.environ["SIMULATOR"], "proxmox", "--quiet", *COMMON_FLAGS, *flags],
            stdout=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(self.stop, program)
        printed = json.loads(program.stdout.readline())
        self.assertEqual(set(printed), {"url", "token", "secret", "root_ca"})
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        authority = Path(folder.name, "ca.pem")
        authority.write_text(printed["root_ca"])
        user, token = printed["token"].split("!")
        self.api = ProxmoxAPI(
            printed["url"].removeprefix("https://"),
            user=user,
            token_name=token,
            token_value=printed["secret"],
            verify_ssl=str(authority),
            timeout=60,
        )
        return self.api

    def stop(self, program):
        program.terminate()
        program.communicate(timeout=30)
        self.assertEqual(program.returncode, 0)

    def finish(self, upid):
        status = Tasks.blocking_status(self.api, upid, 60, polling_interval=0.01)
        self.assertEqual(status["exitstatus"], "OK")

    def refusal(self, call, **params):
        with self.assertRaises(ResourceException) as caught:
            call(**params)
        return caught.exception

    def upload(self, storage):
        image = io.BytesIO(IMAGE)
        image.name = "seed.iso"
        checksum = {
            "checksum-algorithm": "sha256",
            "checksum": hashlib.sha256(IMAGE).hexdigest(),
        }
        self.finish(storage.upload.post(content="iso", **checksum, filename=image))

    def test_a_vm_lives_and_leaves_nothing_behind(self):
        api = self.start("--shared-storage")
        before = api.cluster.resources.get(type="vm")
        (template,) = [guest for guest in before if guest["template"]]
        source = api.nodes(template["node"]).qemu(template["vmid"])
        vmid = api.cluster.nextid.get()
        upid = source.clone.post(newid=vmid, name="web", target="pve3", full=1)
        self.assertEqual(Tasks.decode_upid(upid)["id"], str(template["vmid"]))
        self.finish(upid)

        node = api.nodes("pve3")
        listed = {it["storage"]: it["shared"] for it in node.storage.get(content="iso")}
        self.assertEqual(listed, {"local": 0, "shared": 1})
        storage, vm = node.storage("local"), node.qemu(vmid)
        self.upload(storage)
        (iso,) = storage.content.get(content="iso")
        self.assertEqual(iso["size"], len(IMAGE))
        self.finish(vm.config.post(ide0=f"{iso['volid']},media=cdrom", tags="b;A"))
        vm.config.put(memory=4096, digest=vm.config.get()["digest"])
        self.finish(vm.resize.put(disk="scsi0", size="20G"))
        config = vm.config.get()
        self.assertEqual((config["tags"], config["memory"]), ("a;b", "4096"))
        self.assertTrue(config["scsi0"].endswith(",size=20G"))

        self.finish(vm.status.start.post())
        self.assertEqual(vm.agent("get-osinfo").get()["result"]["id"], "ubuntu")
        pid = vm.agent.exec.post(command="cloud-init status")["pid"]
        result = vm.agent("exec-status").get(pid=pid)
        # The image is no seed.
        self.assertEqual(result["out-data"], "status: disabled\n")

        self.assertIn("is running", self.refusal(vm.delete).content)
        self.finish(vm.status.stop.post())
        self.finish(vm.delete(purge=1))
        self.finish(storage.content(iso["volid"]).delete())
        self.assertEqual(storage.content.get(), [])
        self.assertEqual(api.cluster.resources.get(type="vm"), before)

    def test_errors_reach_the_client(self):
        api = self.start("--down=pve3", "--node-memory=1024")
        taken = self.refusal(api.cluster.nextid.get, vmid=101)
        self.assertEqual(taken.errors, {"vmid": "VM 101 already exists"})
        elsewhere = self.refusal(api.nodes("pve1").qemu(101).config.get)
        self.assertTrue(elsewhere.content.endswith("101.conf' does not exist"))
        self.assertEqual(self.refusal(api.nodes("pve3").status.get).status_code, 595)
        self.assertEqual(api.nodes("pve2").status.get()["memory"]["total"], 1 << 30)

    def test_an_old_server_behind_a_proxy_takes_uploads_and_explains_nothing(self):
        api = self.start("--release=old", "--lose-phrases")
        self.assertEqual(api.version.get()["release"], "7.4")
        self.upload(api.nodes("pve2").storage("local"))
        elsewhere = self.refusal(api.nodes("pve1").qemu(101).config.get)
        self.assertEqual(elsewhere.content, "Internal Server Error")

    def test_a_clone_happens_although_its_reply_is_lost(self):
        api = self.start("--fault=clone=lose-reply,times=1")
        clone = api.nodes("pve1").qemu(9000).clone.post
        with self.assertRaises(requests.ConnectionError):
            clone(newid=200)
        self.assertIn("already exists", self.refusal(clone, newid=200).content)


if __name__ == "__main__":
    unittest.main()
