"""The real host, behind the generated bindings."""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Generic, ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world.imports import http, kube, operation, pass_, runtime, shared

from .._errors import host_error
from .._host import Phase, Query
from .._json import dumps
from .._mark import Mark
from .._reader import Reader
from ..capi import Address, Bootstrap, FailureDomain
from ..http import Request, Response
from ..kube import Condition

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound=AbstractContextManager[object])

_PHASES: dict[pass_.Phase, Phase] = {
    pass_.Phase.NORMAL: "normal",
    pass_.Phase.DELETE: "delete",
    pass_.Phase.PAUSED: "paused",
}
_OPERATORS = {
    "In": kube.Operator.IN,
    "NotIn": kube.Operator.NOT_IN,
    "Exists": kube.Operator.EXISTS,
    "DoesNotExist": kube.Operator.DOES_NOT_EXIST,
}


def milliseconds(seconds: float) -> int:
    """Converts seconds to a `u64` of milliseconds.

    It rounds up, because zero often has a special meaning.
    """
    return math.ceil(min(max(seconds * 1000, 0), 2**63))


class _Released(Generic[R]):
    """Drops a resource at the end of a `with` block.

    Unlike the resource's own context manager, it never swallows an exception.
    """

    def __init__(self, resource: R) -> None:
        self._resource = resource

    def __enter__(self) -> R:
        return self._resource

    def __exit__(self, *_: object) -> None:
        self._resource.__exit__(None, None, None)


def _fallible(call: Callable[P, T]) -> Callable[P, T]:
    """Converts the host's error to the SDK's exception, and drops the error's resource."""

    @functools.wraps(call)
    def translated(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return call(*args, **kwargs)
        except Err as failure:
            error = failure.value
        with _Released(error):
            raise host_error(error.code(), error.message(), error.status(), error.reason())

    return translated


def _query(query: Query) -> kube.Query:
    built = kube.Query(query.kind.group, query.kind.name)
    if query.kind.version:
        built.set_version(query.kind.version)
    if query.namespace:
        built.set_namespace(query.namespace)
    if query.all_namespaces:
        built.set_all_namespaces()
    if query.name is not None:
        built.set_name(query.name)
    if query.workload:
        built.set_workload()
    if query.live:
        built.set_live()
    if query.only_shared:
        built.only_shared()
    for label in query.labels:
        built.where_label(label.key, _OPERATORS[label.operator], list(label.values))
    for test in query.where:
        built.where_field(test.path, _OPERATORS[test.operator], [*map(dumps, test.values)])
    if query.fields:
        built.select_fields(list(query.fields))
    if query.limit is not None:
        built.set_limit(query.limit)
    if query.cursor is not None:
        built.set_cursor(query.cursor)
    if query.subresource is not None:
        built.set_subresource(query.subresource)
    if query.uid:
        built.require_uid(query.uid)
    if query.resource_version is not None:
        built.require_resource_version(query.resource_version)
    return built


class Imports:
    """Implements `Host` by calling the real host."""

    subject = staticmethod(pass_.subject)
    settings = staticmethod(pass_.settings)
    lane = staticmethod(pass_.lane)
    set_backend = staticmethod(_fallible(pass_.set_backend))
    check_backend = staticmethod(_fallible(pass_.check_backend))
    report_backend_unavailable = staticmethod(pass_.report_backend_unavailable)
    last_operation = staticmethod(_fallible(operation.last))
    check_operation = staticmethod(_fallible(operation.check))
    begin_operation = staticmethod(_fallible(operation.begin))
    accept_operation = staticmethod(_fallible(operation.accept))
    abort_operation = staticmethod(_fallible(operation.abort))
    report_job = staticmethod(_fallible(operation.report))
    restore_operation = staticmethod(_fallible(operation.restore))
    lock = staticmethod(_fallible(shared.lock))
    try_lock = staticmethod(_fallible(shared.try_lock))
    unlock = staticmethod(shared.unlock)
    get_fetched = staticmethod(_fallible(shared.get))
    provider_state = staticmethod(_fallible(pass_.state))
    set_provider_state = staticmethod(_fallible(pass_.set_state))
    claim_address = staticmethod(_fallible(pass_.claim_address))
    set_node_provider_id = staticmethod(_fallible(pass_.set_node_provider_id))
    stage_edit = staticmethod(_fallible(pass_.stage_edit))
    save = staticmethod(_fallible(pass_.save))
    remove_condition = staticmethod(pass_.remove_condition)
    set_provisioned = staticmethod(_fallible(pass_.set_provisioned))
    set_failure_domain = staticmethod(_fallible(pass_.set_failure_domain))
    set_control_plane_endpoint = staticmethod(_fallible(pass_.set_control_plane_endpoint))
    set_terminal_failure = staticmethod(_fallible(pass_.set_terminal_failure))
    block_move = staticmethod(pass_.block_move)
    random = staticmethod(runtime.random)
    memo_get = staticmethod(runtime.memo_get)

    def phase(self) -> Phase:
        return _PHASES[pass_.current_phase()]

    @_fallible
    def cluster(self, fields: Sequence[str]) -> str | None:
        return pass_.cluster([*fields])

    @_fallible
    def machine(self, fields: Sequence[str]) -> str | None:
        return pass_.machine([*fields])

    @_fallible
    def bootstrap_data(self) -> Bootstrap | None:
        found = pass_.bootstrap_data()
        return None if found is None else Bootstrap(data=found.data, format=found.format)

    @_fallible
    def mark(self) -> Mark:
        found = pass_.mark()
        return Mark(text=found.text, name=found.name)

    @_fallible
    def check_owner(self, what: str, mark: str | None, provider_id: str | None) -> None:
        pass_.check_owner(what, mark, provider_id)

    @_fallible
    def set_reader(self, reader: Reader | None) -> None:
        if reader is None:
            pass_.set_reader(None)
        else:
            pass_.set_reader(pass_.Reader(reader.user, bool(reader.subject), [*reader.secrets]))

    @_fallible
    def put_fetched(self, key: str, value: str, lifetime: float) -> None:
        shared.put(key, value, milliseconds(lifetime))

    def fail_fetch(self, key: str, reason: str, message: str, lifetime: float) -> None:
        shared.fail(key, reason, message, milliseconds(lifetime))

    @_fallible
    def set_condition(self, condition: Condition) -> None:
        pass_.set_condition(
            pass_.Condition(
                condition.type,
                condition.status,
                condition.reason,
                condition.message,
                condition.severity,
            )
        )

    @_fallible
    def set_provider_id(self, provider_id: str) -> None:
        pass_.set_provider_id(provider_id)

    @_fallible
    def set_addresses(self, addresses: Sequence[Address]) -> None:
        pass_.set_addresses([pass_.Address(one.type, one.address) for one in addresses])

    @_fallible
    def set_failure_domains(self, domains: Sequence[FailureDomain]) -> None:
        pass_.set_failure_domains(
            [
                pass_.FailureDomain(one.name, one.control_plane, [*one.attributes.items()])
                for one in domains
            ]
        )

    def requeue_after(self, delay: float) -> None:
        pass_.requeue_after(milliseconds(delay))

    @_fallible
    def get(self, query: Query) -> str | None:
        with _Released(_query(query)) as built:
            return kube.get(built)

    @_fallible
    def list(self, query: Query) -> tuple[Sequence[str], str | None]:
        with _Released(_query(query)) as built:
            page = kube.list(built)
            return page.items, page.cursor

    @_fallible
    def create(self, query: Query, document: str) -> str:
        with _Released(_query(query)) as built:
            return kube.create(built, document)

    @_fallible
    def patch(self, query: Query, patch: str) -> str:
        with _Released(_query(query)) as built:
            return kube.patch(built, patch)

    @_fallible
    def update(self, query: Query, stored: str, before: str, after: str) -> str:
        with _Released(_query(query)) as built:
            return kube.update(built, stored, before, after)

    @_fallible
    def delete(self, query: Query) -> bool:
        with _Released(_query(query)) as built:
            return kube.delete(built)

    @_fallible
    def send(self, request: Request) -> Response:
        built = http.Request(request.method, request.url)
        for name, value in request.headers:
            built.add_header(name, value)
        built.set_body(request.body)
        if request.timeout is not None:
            built.set_timeout(milliseconds(request.timeout))
        if request.ca is not None:
            (built.trust_only_ca if request.only_ca else built.trust_ca)(request.ca)
        if not request.verify:
            built.skip_tls_verification()
        if certificate := request.client_certificate:
            built.set_client_certificate(certificate.chain, certificate.key)
        if request.server_name is not None:
            built.set_server_name(request.server_name)
        if request.pinned_certificate is not None:
            built.pin_certificate(request.pinned_certificate)
        # Sending consumes the request.
        with _Released(http.send(built)) as answer:
            return Response(
                answer.status(),
                answer.body(),
                reason_phrase=answer.reason_phrase(),
                headers=answer.headers(),
            )

    @_fallible
    def event(self, on: Query | None, reason: str, message: str, warning: bool) -> None:
        type = runtime.EventType.WARNING if warning else runtime.EventType.NORMAL
        if on is None:
            runtime.event(type, reason, message)
        else:
            with _Released(_query(on)) as built:
                runtime.event_on(built, type, reason, message)

    def now(self) -> float:
        return runtime.now() / 1000

    def memo_set(self, key: str, value: bytes, lifetime: float) -> None:
        runtime.memo_set(key, value, milliseconds(lifetime))

    def memo_add(self, key: str, value: bytes, lifetime: float) -> bool:
        return runtime.memo_add(key, value, milliseconds(lifetime))
