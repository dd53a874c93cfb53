"""The system calls that the sandbox refuses, as a classic BPF program.

Linux does not hold root to its limit on processes, and CI is often root. So a program gets
threads and no second process, which also makes its limits on time and memory count for all of it.
"""

import errno
import struct

MACHINES = ("x86_64", "aarch64")
"""Each pair of numbers below is for these, in this order."""

_ARCHITECTURE = (0xC000003E, 0xC00000B7)
_CLONE = (56, 220)
_CLONE3 = 435
_REFUSED = {
    "fork": (57, None),
    "vfork": (58, None),
    "unshare": (272, 97),
    "socket": (41, 198),  # some families reach past a network namespace
    "ptrace": (101, 117),
    "process_vm_writev": (311, 271),
    "add_key": (248, 217),  # the user's keyring is inherited
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "memfd_create": (319, 279),  # these hold memory that no limit counts
    "shmget": (29, 194),
    "msgget": (68, 186),
    "semget": (64, 190),
    "io_uring_setup": (425, 425),  # it makes calls that no filter sees
}
_X32_CALLS, _CLONE_THREAD = 0x40000000, 0x10000

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_CALL_AT, _ARCHITECTURE_AT, _FIRST_ARGUMENT_AT = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000


def program(machine: str) -> bytes:
    index = MACHINES.index(machine)
    refuse = _step(_RETURN, _FAIL | errno.EPERM)
    steps = [
        _step(_LOAD, _ARCHITECTURE_AT),
        _step(_IF_EQUAL, _ARCHITECTURE[index], skip_if_so=1),
        refuse,
        _step(_LOAD, _CALL_AT),
        _step(_IF_AT_LEAST, _X32_CALLS, skip_if_not=1),
        refuse,
        _step(_IF_EQUAL, _CLONE3, skip_if_not=1),  # its flags cannot be read: have libc use clone
        _step(_RETURN, _FAIL | errno.ENOSYS),
    ]
    for numbers in _REFUSED.values():
        if (number := numbers[index]) is not None:
            steps += [_step(_IF_EQUAL, number, skip_if_not=1), refuse]
    steps += [
        _step(_IF_EQUAL, _CLONE[index], skip_if_not=3),
        _step(_LOAD, _FIRST_ARGUMENT_AT),
        _step(_IF_ANY_BIT, _CLONE_THREAD, skip_if_so=1),
        refuse,
        _step(_RETURN, _ALLOW),
    ]
    return b"".join(steps)


def _step(operation: int, value: int, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack("=HBBI", operation, skip_if_so, skip_if_not, value)
