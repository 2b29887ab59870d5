"""The driver's structs that the probes fill in, with the field names of cuda.h."""

from __future__ import annotations

from ctypes import Structure, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_ushort, c_void_p

PINNED = 1
ON_DEVICE = 1
READ_WRITE = 3
FORMAT_FLOAT = 0x20
POOL_RELEASE_THRESHOLD = 4


class CUmemLocation(Structure):
    _fields_ = [("type", c_int), ("id", c_int)]


class CUmemAccessDesc(Structure):
    _fields_ = [("location", CUmemLocation), ("flags", c_int)]


class CUmemAllocationProp(Structure):
    _fields_ = [
        ("type", c_int),
        ("requestedHandleTypes", c_int),
        ("location", CUmemLocation),
        ("win32HandleMetaData", c_void_p),
        ("allocFlags", c_ubyte * 8),
    ]


class CUmemPoolProps(Structure):
    _fields_ = [
        ("allocType", c_int),
        ("handleTypes", c_int),
        ("location", CUmemLocation),
        ("win32SecurityAttributes", c_void_p),
        ("maxSize", c_size_t),
        ("usage", c_ushort),
        ("reserved", c_ubyte * 54),
    ]


class CUDA_ARRAY_DESCRIPTOR(Structure):
    _fields_ = [
        ("Width", c_size_t),
        ("Height", c_size_t),
        ("Format", c_int),
        ("NumChannels", c_uint),
    ]


class CUDA_ARRAY3D_DESCRIPTOR(Structure):
    _fields_ = [
        ("Width", c_size_t),
        ("Height", c_size_t),
        ("Depth", c_size_t),
        ("Format", c_int),
        ("NumChannels", c_uint),
        ("Flags", c_uint),
    ]


class CUDA_MEM_ALLOC_NODE_PARAMS(Structure):
    _fields_ = [
        ("poolProps", CUmemPoolProps),
        ("accessDescs", c_void_p),
        ("accessDescCount", c_size_t),
        ("bytesize", c_size_t),
        ("dptr", c_uint64),
    ]


class CUipcMemHandle(Structure):
    _fields_ = [("reserved", c_ubyte * 64)]
