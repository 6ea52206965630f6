export { deviceDescriptor, type DeviceInfo } from "./adapter.js";
export type { DType, HostInput, HostTensor, TypedArray } from "./arrays.js";
export { Device, disposeSharedKernelRuntime, getDevice, type DeviceChoice } from "./device.js";
export { KernelryError } from "./error.js";
export type { Output, TensorInput } from "./inputs.js";
export { getKernel, listKernels } from "./kernel.js";
export type {
  CallOptions,
  Explanation,
  Inputs,
  Kernel,
  KernelOptions,
  Outlines,
  OutputRequest,
  Scalar,
} from "./kernel.js";
export type { Recording } from "./recording.js";
export { InferenceSession } from "./session.js";
export type { FileSource, NodeInfo, RunOptions, SessionOptions, TensorInfo } from "./session.js";
export { DeviceTensor, type BufferInput } from "./tensor.js";
