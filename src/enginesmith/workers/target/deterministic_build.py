"""Keeping the time, the current folder and the process's number out of a plan.

TensorRT compiles kernels for element-wise layers with NVRTC, which makes the names of their symbols from all three, and
has no setting against that. So those libraries, and no others, are given constant answers.
"""

import ctypes
import mmap
import os
import re
import struct
import threading
from typing import Dict, Iterator, Optional, Tuple

COMPILERS = re.compile(r"/.*/lib(?:nvinfer|nvrtc)\.so[.\d]*$", re.MULTILINE)
RTLD_DI_LINKMAP = 2
DT_PLTRELSZ, DT_STRTAB, DT_SYMTAB, DT_JMPREL = 2, 5, 6, 23
ENTRY_SIZE = 24  # of a symbol and of a relocation, in 64-bit ELF
EPOCH = ctypes.create_string_buffer(b"Thu Jan  1 00:00:00 1970\n")
LIBC = ctypes.CDLL(None)
LIBC.strdup.restype = ctypes.c_void_p

_asked = threading.local()


def _folder(room: Optional[int]) -> int:
    return int(ctypes.memmove(room, b"/", 2) if room else LIBC.strdup(b"/"))


def _time() -> int:
    _asked.time = True
    return ctypes.addressof(EPOCH)


def _process() -> int:
    """NVRTC asks straight after the time. The CUDA runtime in the same library asks too, and needs the truth."""
    return 1 if vars(_asked).pop("time", False) else os.getpid()


ANSWERS = {
    b"getcwd": ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(_folder),
    b"ctime": ctypes.CFUNCTYPE(ctypes.c_void_p)(_time),
    b"getpid": ctypes.CFUNCTYPE(ctypes.c_int)(_process),
}


def hold_still() -> None:
    """For the rest of this process, in those of the libraries that it has loaded."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        libraries = set(COMPILERS.findall(maps.read()))
    for library in libraries:
        for name, slot in _imports(library):
            page, access = ctypes.c_void_p(slot - slot % mmap.PAGESIZE), mmap.PROT_READ | mmap.PROT_WRITE
            if name in ANSWERS and not LIBC.mprotect(page, mmap.PAGESIZE, access):
                ctypes.c_void_p.from_address(slot).value = ctypes.cast(ANSWERS[name], ctypes.c_void_p).value


def _imports(library: str) -> Iterator[Tuple[bytes, int]]:
    """Each function that a loaded library calls in others, and where it keeps the function's address."""
    link_map = ctypes.POINTER(ctypes.c_size_t)()
    handle = ctypes.c_void_p(ctypes.CDLL(library, os.RTLD_NOLOAD)._handle)
    ctypes.CDLL("libdl.so.2").dlinfo(handle, RTLD_DI_LINKMAP, ctypes.byref(link_map))
    base, entry = link_map[0], link_map[2]
    dynamic: Dict[int, int] = {}
    while 0 not in dynamic:
        dynamic.update([struct.unpack("qQ", ctypes.string_at(entry, 16))])
        entry += 16
    relocations = ctypes.string_at(dynamic[DT_JMPREL], dynamic[DT_PLTRELSZ]) if DT_JMPREL in dynamic else b""
    for offset, info, _ in struct.iter_unpack("QQq", relocations):
        name = ctypes.c_uint32.from_address(dynamic[DT_SYMTAB] + (info >> 32) * ENTRY_SIZE).value
        yield ctypes.string_at(dynamic[DT_STRTAB] + name), base + offset
