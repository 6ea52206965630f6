// Shows what kernelry knows of a device.
import type { DeviceInfo } from "kernelry";

import { deviceTitle } from "../device.js";
import { byId, element } from "../dom.js";

type Fact = [name: string, value: string];

function factsOf({ name, adapterInfo, features = [], withdrawnFeatures = {} }: DeviceInfo): Fact[] {
  if (!adapterInfo) return [["Runs as", "WebAssembly with SIMD, on the page's own thread"]];
  const { subgroupMinSize: least, subgroupMaxSize: most } = adapterInfo;
  const matrices = adapterInfo.subgroupMatrixConfigs.map(
    ({ M, N, K, componentType, resultComponentType }) => `${M}×${N}×${K} ${componentType} → ${resultComponentType}`,
  );
  return [
    ["Vendor", adapterInfo.vendor || "not told"],
    ["Architecture", adapterInfo.architecture || "not told"],
    ["Device", name],
    ["Fallback adapter", adapterInfo.isFallbackAdapter ? "yes" : "no"],
    ["Features in use", features.join("\n") || "none"],
    ...Object.entries(withdrawnFeatures).map(([feature, reason]): Fact => [`Without ${feature}`, reason]),
    ["Subgroup size", least === most ? String(least) : `${least} to ${most}`],
    ["Subgroup matrices", matrices.join("\n") || "none"],
  ];
}

function showFacts(id: string, facts: Fact[]): void {
  const rows = facts.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));
  byId(id, HTMLElement).replaceChildren(...rows);
}

export function showAdapter(info: DeviceInfo): void {
  const limits = Object.entries(info.limits ?? {}).map(([name, value]): Fact => [name, value.toLocaleString("en")]);
  byId("device-title", HTMLElement).textContent = deviceTitle(info);
  byId("limits-part", HTMLElement).hidden = limits.length === 0;
  showFacts("facts", factsOf(info));
  showFacts("limits", limits);
}
