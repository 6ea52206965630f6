"""ONNX operators on any CPU, and on any GPU that WebGPU reaches."""

from kernelry._core import Error, Tensor, devices, instruction_sets, list_kernels
from kernelry._device import Device
from kernelry._kernel import Kernel, Results, get_kernel

__all__ = [
    "Device",
    "Error",
    "Kernel",
    "Results",
    "Tensor",
    "devices",
    "get_kernel",
    "instruction_sets",
    "list_kernels",
]
