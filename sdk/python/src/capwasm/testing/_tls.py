"""Refuses the combinations of TLS options that the real host refuses."""

from urllib.parse import urlsplit

from .._errors import HostError
from ..http import Request


def check_tls_options(request: Request) -> None:
    options = [request.client_certificate, request.server_name, request.pinned_certificate]
    if any(option is not None for option in options) and urlsplit(request.url).scheme != "https":
        message = "a client certificate, a server name or a pinned certificate needs an https URL"
        raise HostError("invalid", message)
    if request.pinned_certificate is not None and (request.ca is not None or not request.verify):
        message = "a request with a pinned certificate cannot also trust a CA or skip verification"
        raise HostError("invalid", message)
