// Opens the device that the visitor asks for, or the CPU if the browser cannot give it.
import { getDevice, type Device, type DeviceInfo } from "kernelry";

import { messageOf } from "./format.js";

export interface OpenDevice {
  device: Device;
  info: DeviceInfo;
  /** What the visitor should know about it, or empty. */
  notice: string;
}

const SOFTWARE =
  "This adapter is a software fallback, not a GPU. It is slow, and its times say nothing of your hardware.";
const NO_GPU = "This browser offers no hardware GPU through WebGPU, so the page runs on the CPU.";

export async function openDevice(choice: "webgpu" | "cpu" | "auto"): Promise<OpenDevice> {
  let notice = "";
  const device = await getDevice(choice).catch((error: unknown) => {
    notice = `${messageOf(error)}. The page runs on the CPU instead.`;
    return getDevice("cpu");
  });
  const info = await device.info();
  if (isSoftware(info)) notice = SOFTWARE;
  if (choice === "auto" && info.kind === "cpu") notice = NO_GPU;
  return { device, info, notice };
}

export function isSoftware(info: DeviceInfo): boolean {
  return info.adapterInfo?.isFallbackAdapter ?? false;
}

export function deviceTitle(info: DeviceInfo): string {
  if (info.kind === "cpu") return "CPU (WebAssembly)";
  // The name may be no more than a PCI number.
  const { description, vendor = "", architecture = "" } = info.adapterInfo ?? {};
  return `WebGPU (${description || `${vendor} ${architecture}`.trim() || info.name})`;
}
