// Finds a GPUDevice, and describes one the way that manifests see it.
import { dropsChecks, findGpu } from "#platform";

import { KernelryError, messageOf } from "./error.js";

const FEATURES = ["shader-f16", "subgroups", "chromium-experimental-subgroup-matrix"] as GPUFeatureName[];

// Each with the most that the core uses: shaders index with 32 bits, which some drivers take for signed bytes.
const LIMITS = {
  maxBufferSize: 2 ** 48,
  maxStorageBufferBindingSize: 2 ** 31 - 256,
  maxStorageBuffersPerShaderStage: Infinity,
  maxUniformBuffersPerShaderStage: Infinity,
  maxUniformBufferBindingSize: 2 ** 31 - 256,
  maxComputeWorkgroupStorageSize: Infinity,
  maxComputeInvocationsPerWorkgroup: Infinity,
  maxComputeWorkgroupSizeX: Infinity,
  maxComputeWorkgroupSizeY: Infinity,
  maxComputeWorkgroupSizeZ: Infinity,
  maxComputeWorkgroupsPerDimension: Infinity,
};

export interface SubgroupMatrixConfig {
  componentType: string;
  resultComponentType: string;
  M: number;
  N: number;
  K: number;
}

/** What manifests see as `device`. All but the kind and the name is a GPU's alone. */
export interface DeviceInfo {
  kind: "cpu" | "webgpu";
  name: string;
  adapterInfo?: {
    vendor: string;
    architecture: string;
    description: string;
    isFallbackAdapter: boolean;
    subgroupMinSize: number;
    subgroupMaxSize: number;
    subgroupMatrixConfigs: SubgroupMatrixConfig[];
  };
  features?: string[];
  wgslLanguageFeatures?: string[];
  /** False where kernelry has turned them off, for its own shaders. */
  boundsChecks?: boolean;
  /** Experimental features that a shader did not compile with, and the compiler's message. */
  withdrawnFeatures?: Record<string, string>;
  limits?: Record<string, number>;
}

// Older browsers lack parts of it, or all.
type AdapterInfo = Partial<GPUAdapterInfo> & { subgroupMatrixConfigs?: Iterable<SubgroupMatrixConfig> };

// In Node only the adapter tells them, and its devices do not.
const configsSeen = new Map<string, SubgroupMatrixConfig[]>();

const unchecked = new WeakSet<GPUDevice>();
let languageFeatures: Iterable<string> | undefined;

function identityOf({ vendor, device, description }: AdapterInfo): string {
  return JSON.stringify([vendor, device, description]);
}

function configsIn(info: AdapterInfo): SubgroupMatrixConfig[] {
  return [...(info.subgroupMatrixConfigs ?? [])].map(({ componentType, resultComponentType, M, N, K }) => ({
    componentType,
    resultComponentType,
    M,
    N,
    K,
  }));
}

function limitsOf(limits: GPUSupportedLimits): Record<string, number> {
  const names = Object.keys(LIMITS) as (keyof typeof LIMITS)[];
  return Object.fromEntries(names.map((name) => [name, Math.min(limits[name], LIMITS[name])]));
}

/** What to ask of an adapter, so that a GPUDevice of your own runs kernelry at full speed. */
export function deviceDescriptor(adapter: GPUAdapter): GPUDeviceDescriptor {
  const info: AdapterInfo = adapter.info ?? {};
  configsSeen.set(identityOf(info), configsIn(info));
  return {
    requiredFeatures: FEATURES.filter((feature) => adapter.features.has(feature)),
    requiredLimits: limitsOf(adapter.limits),
  };
}

/** @internal */
export async function requestGpuDevice(checked: boolean): Promise<GPUDevice> {
  try {
    const gpu = await findGpu(checked);
    languageFeatures = gpu.wgslLanguageFeatures;
    const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
    if (!adapter) throw new Error("it found no adapter");
    const device = await adapter.requestDevice(deviceDescriptor(adapter));
    if (!checked && dropsChecks()) unchecked.add(device);
    return device;
  } catch (error) {
    throw new KernelryError(`WebGPU is not available: ${messageOf(error)}`, { cause: error });
  }
}

/** @internal */
export function describe(device: GPUDevice): DeviceInfo {
  const info: AdapterInfo = device.adapterInfo ?? {};
  const { vendor = "", architecture = "", description = "", subgroupMinSize = 4, subgroupMaxSize = 128 } = info;
  const own = configsIn(info);
  const subgroupMatrixConfigs = own.length > 0 ? own : (configsSeen.get(identityOf(info)) ?? []);
  const isFallbackAdapter = info.isFallbackAdapter ?? false;
  return {
    kind: "webgpu",
    name: info.device || `${vendor} ${architecture}`.trim() || "GPU",
    adapterInfo: {
      vendor,
      architecture,
      description,
      isFallbackAdapter,
      subgroupMinSize,
      subgroupMaxSize,
      subgroupMatrixConfigs,
    },
    features: FEATURES.filter((feature) => device.features.has(feature)),
    wgslLanguageFeatures: [
      ...(languageFeatures ??
        (globalThis.navigator as Partial<Navigator> | undefined)?.gpu?.wgslLanguageFeatures ??
        []),
    ],
    boundsChecks: !unchecked.has(device),
    limits: limitsOf(device.limits),
  };
}
