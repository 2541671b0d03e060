import unittest
from urllib.parse import unquote

from capwasm import Permissions
from capwasm.http import Request, Response
from capwasm.testing import FakeHost, ReplyLostError
from plugin import plugin

KIND = "ExampleMachine"
WEB = "default/web"
MARK = "default/web/5eed"
BOOTING = b'[{"id": "vm-7", "label": "default/web/5eed"}]'


def host_with(*answers: bytes | Exception) -> tuple[FakeHost, list[str]]:
    """Returns a fake host with one machine, whose service gives these responses in order.

    The list collects the method of each request.
    """
    host = FakeHost(plugin)
    host.grant(Permissions(http=["https://vms.test"]))
    add = host.management.add
    add(
        "infrastructure.cluster.x-k8s.io/v1alpha1",
        KIND,
        WEB,
        metadata={
            "annotations": {"capwasm.cluster.x-k8s.io/mark": MARK},
            "ownerReferences": [{"kind": "Machine", "name": "web"}],
        },
        spec={"image": "debian-13", "credentials": {"name": "service"}},
    )
    add("cluster.x-k8s.io/v1beta2", "Machine", WEB, spec={"bootstrap": {"dataSecretName": "web"}})
    add("v1", "Secret", WEB, data={"value": b"join"})
    add("v1", "Secret", "default/service", data={"url": b"https://vms.test", "token": b"t0k"})
    methods: list[str] = []

    def service(request: Request) -> Response:
        answer = answers[len(methods)]
        methods.append(request.method)
        assert (f"label={MARK}" in unquote(request.url)) == (request.method == "POST")
        if isinstance(answer, Exception):
            raise answer
        return Response(200, answer, headers=[("x-installation", "north")])

    host.serve(service)
    return host, methods


class MachineTest(unittest.TestCase):
    def test_a_machine_is_provisioned_once_its_vm_has_an_address(self) -> None:
        running = b'[{"id": "vm-7", "label": "default/web/5eed", "ip": "10.0.0.7"}]'
        host, _ = host_with(b"[]", b'{"id": "vm-7"}', running)
        self.assertEqual(host.reconcile(KIND, WEB).reason, "Booting")
        self.assertIsNone(host.reconcile(KIND, WEB).raised)

        machine = host.management.get(KIND, WEB)
        self.assertEqual(machine["spec"]["providerID"], "example://vm-7")
        self.assertEqual(machine["status"]["addresses"][0]["address"], "10.0.0.7")

    def test_a_lost_reply_makes_no_second_vm(self) -> None:
        host, methods = host_with(b"[]", ReplyLostError(), BOOTING)
        self.assertEqual(host.reconcile(KIND, WEB).reason, "UnknownOutcome")
        self.assertEqual(host.reconcile(KIND, WEB).reason, "Booting")
        self.assertEqual(methods, ["GET", "POST", "GET"])

    def test_a_machine_is_removed_once_its_vm_is_gone(self) -> None:
        host, _ = host_with(BOOTING, BOOTING, b"", b"[]")
        host.reconcile(KIND, WEB)
        host.management.delete(KIND, WEB)
        self.assertEqual(host.reconcile(KIND, WEB).reason, "Destroying")
        self.assertIsNone(host.reconcile(KIND, WEB).raised)
        self.assertEqual(host.management.keys(KIND), [])

    def test_a_vm_without_the_mark_is_left_alone(self) -> None:
        host, methods = host_with(b'[{"id": "vm-3"}]', b'[{"id": "vm-3"}]')
        self.assertEqual(host.reconcile(KIND, WEB).reason, "NotOwner")
        host.management.delete(KIND, WEB)
        self.assertIsNone(host.reconcile(KIND, WEB).raised)
        self.assertEqual(methods, ["GET", "GET"])
