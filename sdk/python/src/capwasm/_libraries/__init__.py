"""Sends the requests of HTTP client libraries through the host.

Each library gets a `Connection` where it would open a socket. Everything above that is the
library's own code, such as redirects, compression, signatures and retries.
"""
