"""On PYTHONPATH, this records each address that a Python process uses, and refuses all but loopback beforehand."""

import ipaddress
import json
import os
import socket
import sys

_ADDRESS_ARGUMENT = {
    "socket.bind": 1,
    "socket.connect": 1,
    "socket.sendto": 1,
    "socket.sendmsg": 1,
    "socket.getnameinfo": 0,
}
_HOST_EVENTS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")


def _record(**entry):
    with open(os.environ["AUDIT_LOG"], "a") as log:
        log.write(json.dumps({"pid": os.getpid(), "command": sys.orig_argv[1:4], **entry}) + "\n")


def _is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _audit(event, arguments):
    if event in _HOST_EVENTS:
        host = arguments[0]
    elif event in _ADDRESS_ARGUMENT:
        address = arguments[_ADDRESS_ARGUMENT[event]]
        if address is None or getattr(arguments[0], "family", None) == socket.AF_UNIX:
            return
        host = address[0]
    else:
        return
    _record(event=event, host=str(host), allowed=_is_loopback(host))
    if not _is_loopback(host):
        raise PermissionError(f"the audit hook refuses {event} for {host!r}")


_record(event="start", allowed=True)
sys.addaudithook(_audit)
