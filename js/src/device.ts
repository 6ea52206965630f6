// Where kernels run: a GPU through WebGPU, or the CPU through WebAssembly.
import { describe, requestGpuDevice, type DeviceInfo } from "./adapter.js";
import { checkedHostTensor, isBits, type DType, type HostInput } from "./arrays.js";
import { KernelryError, kindOf } from "./error.js";
import { checkedRecord } from "./inputs.js";
import { Line } from "./line.js";
import { Recording } from "./recording.js";
import { DeviceTensor } from "./tensor.js";

/** "auto" takes a hardware GPU or else the CPU. Leaving it out takes any WebGPU adapter, or else the CPU. */
export type DeviceChoice = "webgpu" | "cpu" | "auto" | GPUDevice | Device;

/** Calls run in the order in which they were made, awaited or not. */
export class Device {
  readonly kind: "cpu" | "webgpu";
  /** @internal */
  readonly line: Line;

  /** @internal */
  constructor(gpuDevice: GPUDevice | undefined, owned: boolean, checked = false) {
    this.kind = gpuDevice ? "webgpu" : "cpu";
    this.line = new Line(gpuDevice, owned, checked);
  }

  /** For buffers and passes of your own. One that kernelry opened is replaced after a loss or dispose(). */
  get gpuDevice(): GPUDevice | undefined {
    return this.line.gpuDevice;
  }

  info(): Promise<DeviceInfo> {
    return this.line.run(({ runtime }) => runtime.ask<DeviceInfo>("info"));
  }

  /** Since it was last opened. */
  shadersCompiled(): Promise<number> {
    return this.line.run(({ runtime }) => runtime.ask<number>("shadersCompiled"));
  }

  /** Copies a tensor to the device. On the CPU, kernels pack such a tensor once. */
  async tensor(input: HostInput): Promise<DeviceTensor> {
    checkedRecord("a tensor's data and shape", input);
    const host = checkedHostTensor("the tensor", input);
    return this.line.run(
      (opening) => new DeviceTensor(this.line, [opening, opening.transfers.upload(host)], isBits(host)),
    );
  }

  /** A tensor over a buffer of this device's, which stays yours. */
  wrap(buffer: GPUBuffer, layout: { shape: readonly number[]; dtype?: DType }): DeviceTensor {
    return new DeviceTensor(this.line, { ...layout, buffer }, false);
  }

  /** Puts the calls that `record` makes into one submit. A result that goes to the host submits those before it. */
  async batch<T>(record: () => T | Promise<T>): Promise<T> {
    if (typeof record !== "function") throw new KernelryError(`batch takes a function, not ${kindOf(record)}`);
    void this.line.hold(1);
    try {
      return await record();
    } finally {
      await this.line.hold(-1);
    }
  }

  /** Runs `calls`, and keeps all that kernels do on this device meanwhile, but for uploads, to be repeated. */
  async record(calls: () => unknown): Promise<Recording> {
    if (typeof calls !== "function") throw new KernelryError(`record takes a function, not ${kindOf(calls)}`);
    return Recording.of(this.line, calls);
  }

  /** Adds the entries of a table that tuning has written. False, with a warning, if it is damaged or for another. */
  async loadTuning(table: string): Promise<boolean> {
    if (typeof table !== "string") throw new KernelryError(`a tuning table is its text, not ${kindOf(table)}`);
    return this.line.run(({ runtime }) => {
      const taken = runtime.ask<boolean>("loadTuning", "that was given", table, true);
      this.line.tuning = runtime.ask<string>("tuningTable", undefined);
      return taken;
    });
  }

  /** The text of its tuning table, to be saved. */
  tuning(): Promise<string> {
    return this.line.run(({ runtime }) => runtime.ask<string>("tuningTable", undefined));
  }

  /** Waits until all calls so far have finished. */
  synchronize(): Promise<void> {
    return this.line.run(({ runtime }) => runtime.idle());
  }

  /** Frees all its memory and tensors, after the calls so far. Kernels and sessions work again afterwards. */
  dispose(): Promise<void> {
    return this.line.dispose();
  }
}

let cpu: Device | undefined;
let gpu: Promise<Device> | undefined;
let openGpu: Device | undefined;
let checkedGpu: Promise<Device> | undefined;
let openCheckedGpu: Device | undefined;
let gpuOrCpu: Promise<Device> | undefined;
const brought = new WeakMap<GPUDevice, Device>();

function sharedCpu(): Device {
  return (cpu ??= new Device(undefined, true));
}

function sharedGpu(): Promise<Device> {
  return (gpu ??= requestGpuDevice(false).then(
    (gpuDevice) => (openGpu = new Device(gpuDevice, true)),
    (error: unknown) => {
      gpu = undefined;
      throw error;
    },
  ));
}

async function chosen(choice: DeviceChoice | undefined): Promise<Device> {
  if (choice instanceof Device) return choice;
  if (choice === "cpu") return sharedCpu();
  if (choice === "webgpu") return sharedGpu();
  if (choice === undefined || choice === "auto") {
    const best = await (gpuOrCpu ??= sharedGpu().catch(sharedCpu));
    const software = best.gpuDevice && describe(best.gpuDevice).adapterInfo?.isFallbackAdapter;
    return choice === "auto" && software ? sharedCpu() : best;
  }
  if (typeof (choice as Partial<GPUDevice> | null)?.createComputePipelineAsync !== "function") {
    throw new KernelryError(`the device is ${kindOf(choice)}, but must be "webgpu", "cpu", "auto" or a GPUDevice`);
  }
  for (const own of [openGpu, openCheckedGpu]) if (own?.gpuDevice === choice) return own;
  const device = brought.get(choice) ?? new Device(choice, false);
  brought.set(choice, device);
  return device;
}

/** The shared device of that choice, open. A GPUDevice of your own is never destroyed. */
export async function getDevice(choice?: DeviceChoice): Promise<Device> {
  const device = await chosen(choice);
  await device.line.run(() => {});
  return device;
}

/** @internal For shaders from outside: that device, or where it lacks bounds checks the same GPU with them. */
export async function withBoundsChecks(device: Device): Promise<Device> {
  if (!device.gpuDevice || describe(device.gpuDevice).boundsChecks) return device;
  checkedGpu ??= requestGpuDevice(true).then(
    (gpuDevice) => {
      openCheckedGpu = new Device(gpuDevice, true, true);
      [openCheckedGpu.line.sibling, device.line.sibling] = [device.line, openCheckedGpu.line];
      return openCheckedGpu;
    },
    (error: unknown) => {
      checkedGpu = undefined;
      throw error;
    },
  );
  return checkedGpu;
}

/** Disposes of the devices that kernelry has opened itself. */
export async function disposeSharedKernelRuntime(): Promise<void> {
  await Promise.all([cpu?.dispose(), openGpu?.dispose(), openCheckedGpu?.dispose()]);
}
