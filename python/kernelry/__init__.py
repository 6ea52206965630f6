"""ONNX operators and models on any CPU, and on any GPU that WebGPU reaches."""

import importlib

from kernelry._cancellation import Cancellation
from kernelry._core import Error, Tensor, devices, instruction_sets, list_kernels
from kernelry._device import Device, TuningWarning
from kernelry._generate import Decoder, generate
from kernelry._kernel import BoundCall, Kernel, Results, get_kernel
from kernelry._session import FallbackWarning, InferenceSession, NodeArg

__all__ = [
    "BoundCall",
    "Cancellation",
    "Decoder",
    "Device",
    "Error",
    "FallbackWarning",
    "InferenceSession",
    "Kernel",
    "NodeArg",
    "Results",
    "Tensor",
    "TuningWarning",
    "devices",
    "generate",
    "get_kernel",
    "instruction_sets",
    "list_kernels",
]


def __getattr__(name: str) -> object:
    # Only when it is asked for, because it needs the package onnx.
    if name == "backend":
        return importlib.import_module("kernelry.backend")
    raise AttributeError(f"module 'kernelry' has no attribute {name!r}")
