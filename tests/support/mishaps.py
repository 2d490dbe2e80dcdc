"""A disk that fills and connections that drop, for a test's own folders and processes. Both need Linux."""

import ctypes
import errno
import os
import socket
import struct
import subprocess
from contextlib import contextmanager, suppress

import psutil

_PIDFD_GETFD = 438  # on every architecture
_SO_ATTACH_FILTER = 26
_DROP_EVERYTHING = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))  # one BPF instruction: return 0


@contextmanager
def small_disk(folder):
    """Whether `folder` could be made a file system of its own, which takes root."""
    folder.mkdir(mode=0o700)
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m,mode=700", "tmpfs", folder]
    mounted = subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", folder], check=True)


def fill(folder):
    """Returns the file to remove."""
    assert folder.is_mount()
    with (folder / "ballast").open("ab", buffering=0) as ballast:
        try:
            while True:
                ballast.write(bytes(1 << 16))
        except OSError as error:
            assert error.errno == errno.ENOSPC
    return folder / "ballast"


def can_cut():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        try:
            os.close(_borrow(child.pid, 0))
        except (OSError, AttributeError):
            return False
    return True


def cut_connections(pids, *, silently=False):
    """Shuts every TCP connection of these processes, or makes each deaf for good, and returns how many."""
    count = 0
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            for each in psutil.Process(pid).net_connections("tcp"):
                if each.status == psutil.CONN_ESTABLISHED:
                    with suppress(OSError), open(_borrow(pid, each.fd), "rb", buffering=0) as borrowed:
                        count += _shut(borrowed.fileno(), each, silently)
    return count


def _shut(descriptor, listed, silently):
    connection = socket.socket(fileno=descriptor)
    try:
        same = connection.getpeername()[:2] == tuple(listed.raddr)  # the number may have been reused
        if same and silently:
            program = struct.pack("HP", 1, ctypes.addressof(_DROP_EVERYTHING))
            connection.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
        elif same:
            connection.shutdown(socket.SHUT_RDWR)
        return same
    finally:
        connection.detach()


def _borrow(pid, descriptor):
    with open(os.pidfd_open(pid), "rb", buffering=0) as process:
        copy = ctypes.CDLL(None, use_errno=True).syscall(_PIDFD_GETFD, process.fileno(), descriptor, 0)
    if copy < 0:
        raise OSError(ctypes.get_errno(), "pidfd_getfd")
    return copy
