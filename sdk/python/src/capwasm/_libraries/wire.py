"""Reads the request that a library has written, and writes the host's response for it to read."""

from dataclasses import dataclass

from ..http import Response

# The host frames each request itself, and sends the body without waiting to be asked.
_FRAMING = ("connection", "content-length", "expect", "keep-alive", "te", "transfer-encoding")


@dataclass
class Message:
    """A whole request, without the headers that only concern one connection."""

    method: str
    target: str
    host: str | None
    headers: list[tuple[str, str]]
    body: bytes


def parse_request(written: bytearray) -> Message | None:
    """Returns the request once it is whole. Raises `ValueError` if it is not HTTP/1."""
    end = written.find(b"\r\n\r\n")
    if end < 0:
        return None
    try:
        first, *lines = written[:end].decode().split("\r\n")
    except UnicodeDecodeError:
        raise ValueError("a request's headers must be UTF-8") from None
    words = first.split(" ")
    if len(words) != 3 or not words[2].startswith("HTTP/1."):
        raise ValueError("a plugin can speak only HTTP/1.1")
    fields = (line.partition(":") for line in lines)
    headers = [(name.lower(), value.strip(" \t")) for name, _, value in fields]
    by_name, start = dict(headers), end + 4
    if "transfer-encoding" in by_name:
        if by_name["transfer-encoding"].lower() != "chunked":
            raise ValueError("a request's only transfer encoding can be chunked")
        body = _join_chunks(written, start)
    else:
        stop = start + int(by_name.get("content-length", 0))
        body = bytes(written[start:stop]) if len(written) >= stop else None
    if body is None:
        return None
    kept = [(name, value) for name, value in headers if name not in (*_FRAMING, "host")]
    return Message(words[0], words[1], by_name.get("host"), kept, body)


def _join_chunks(written: bytearray, position: int) -> bytes | None:
    if not written.endswith(b"\r\n\r\n"):
        return None
    body = bytearray()
    while (end := written.find(b"\r\n", position)) >= 0:
        size = int(written[position:end].partition(b";")[0], 16)
        if size == 0:
            return bytes(body)
        body += written[end + 2 : end + 2 + size]
        position = end + size + 4
    return None


def format_response(response: Response, method: str) -> bytes:
    """Returns the response as a server would send it before it closes the connection."""
    dropped = {"connection", "keep-alive", "transfer-encoding"}
    added = [("connection", "close")]
    if method != "HEAD" and response.status not in (204, 304):
        dropped.add("content-length")
        added.append(("content-length", str(len(response.body))))
    kept = [(name, value) for name, value in response.headers if name.lower() not in dropped]
    lines = [f"{name}: {value}\r\n" for name, value in kept + added]
    head = f"HTTP/1.1 {response.status} {response.reason_phrase}\r\n{''.join(lines)}\r\n"
    return head.encode() + response.body
