"""HTTP to a server on this machine. It asks no proxy and follows no redirect."""

from __future__ import annotations

import http.client
import json
import socket
import ssl
from contextlib import closing
from urllib.parse import urlsplit

#: All the ways in which a request can get no answer.
NO_ANSWER = (OSError, http.client.HTTPException)


def request(
    method: str,
    url: str,
    body: object = None,
    headers: dict[str, str] | None = None,
    timeout: float | None = None,
) -> tuple[int, bytes]:
    """The answer's status and body."""
    parts = urlsplit(url)
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    data = None if body is None else json.dumps(body)
    headers = {**({"Content-Type": "application/json"} if data else {}), **(headers or {})}
    with closing(_connection(url, timeout)) as connection:
        connection.request(method, target, data, headers)
        answer = connection.getresponse()
        return answer.status, answer.read()


def is_taken(url: str) -> bool:
    """Whether anything listens at the URL's port."""
    connection = _connection(url, None)
    try:
        socket.create_connection((connection.host, connection.port), timeout=5).close()
    except OSError:
        return False
    return True


def _connection(url: str, timeout: float | None) -> http.client.HTTPConnection:
    parts = urlsplit(url)
    if parts.scheme != "https":
        return http.client.HTTPConnection(parts.netloc, timeout=timeout)
    # We started this server ourselves, and no authority certifies a loopback address.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return http.client.HTTPSConnection(parts.netloc, timeout=timeout, context=context)
