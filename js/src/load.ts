// Finds the package that getKernel() is asked for: built in, in a folder, at a URL or on the Hub.
import { readFolder, setting } from "#platform";

import { digestOf, EMPTY_BUNDLE, withFile } from "./bundle.js";
import { getDevice, withBoundsChecks, type Device, type DeviceChoice } from "./device.js";
import { checkOptions, KernelryError, kindOf, messageOf } from "./error.js";
import { Operator, type OperatorFinder, type Origin } from "./operator.js";
import { fetchPackage, isCommit, type Source } from "./remote.js";

export interface KernelOptions {
  /** Of the contract. On the Hub, version N is the branch vN. */
  version?: number;
  /** A commit of 40 digits on the Hub. It wins over the version. */
  revision?: string;
  /** Fetches even a built-in operator. */
  source?: "hub";
  /** It goes to the Hub's host alone. */
  token?: string;
  /** The Hub's address; by default HF_ENDPOINT, or else https://huggingface.co. */
  endpoint?: string;
  /** Whether a published package's files must have the digests that it lists; true by default. */
  verifyHashes?: boolean;
  /** The name that the package must have, such as "ai.onnx.Gemm". */
  expectedOpId?: string;
  /** Needed for a remote package outside webgpu-kernels. */
  trustRemoteCode?: boolean;
  device?: DeviceChoice;
}

interface Loaded {
  device: Device;
  of: OperatorFinder;
  operator: string;
}

const TRUSTED_OWNER = "webgpu-kernels/";
const REPOSITORY = /^\w[\w.-]*\/\w[\w.-]*$/;

const isText = (value: unknown): boolean => typeof value === "string";
const isFlag = (value: unknown): boolean => typeof value === "boolean";

const RULES: Record<string, [holds: (value: unknown) => boolean, wanted: string]> = {
  version: [(value) => value === ((value as number) | 0) && value > 0, "a whole number from 1"],
  revision: [isCommit, "a commit of 40 hexadecimal digits"],
  source: [(value) => value === "hub", '"hub"'],
  token: [(value) => isText(value) && /^[!-~]+$/.test(value as string), "a string without spaces"],
  endpoint: [(value) => isText(value) && /^https?:\/\/./.test(value as string), "a URL"],
  verifyHashes: [isFlag, "true or false"],
  expectedOpId: [isText, "a string"],
  trustRemoteCode: [isFlag, "true or false"],
};

function checkLoadOptions(name: string, options: KernelOptions): void {
  checkOptions(name, options, [...Object.keys(RULES), "device"]);
  for (const [option, [holds, wanted]] of Object.entries(RULES)) {
    const value = options[option as keyof KernelOptions];
    if (value === undefined || (typeof value !== "bigint" && holds(value))) continue;
    const shown = option === "token" ? "" : `is ${kindOf(value)}, but `;
    throw new KernelryError(`${name}: the ${option} ${shown}must be ${wanted}`);
  }
}

/** It asks nothing of the network. */
function remoteSource(name: string, isUrl: boolean, options: KernelOptions): Source {
  const { version, revision, trustRemoteCode } = options;
  const endpoint = (options.endpoint ?? setting("HF_ENDPOINT") ?? "https://huggingface.co").replace(/\/+$/, "");
  const token = options.token ?? setting("HF_TOKEN");
  const repository = name.includes("/") ? name : TRUSTED_OWNER + name;
  if (isUrl && (revision ?? options.source))
    throw new KernelryError(`${name}: revision and source are for the Hub's repositories, not for URLs`);
  if (!isUrl && !REPOSITORY.test(repository))
    throw new KernelryError(`'${name}' is not the name of a repository, which is owner/name`);
  if (!isUrl && revision === undefined && version === undefined)
    throw new KernelryError(
      `there is no operator or package folder '${name}', and the Hub needs a version or a revision`,
    );
  if (!trustRemoteCode && !repository.startsWith(TRUSTED_OWNER))
    throw new KernelryError(`${name} is remote code from outside webgpu-kernels; pass trustRemoteCode: true to run it`);
  if (isUrl) return { url: name.replace(/\/+$/, ""), label: name.replace(/\/+$/, ""), endpoint, token };
  const wanted = revision?.toLowerCase() ?? `v${version}`;
  const url = `${endpoint}/kernels/${repository}/resolve/${wanted}`;
  return { url, label: `${repository}@${wanted}`, endpoint, token, repository, revision: wanted };
}

async function loaded(device: Device, origin: Origin, bytes?: Uint8Array): Promise<Loaded> {
  const of = Operator.finder({ ...origin, bundle: bytes && { bytes, digest: await digestOf(bytes) } });
  return { device, of, operator: (await device.line.run(of)).name };
}

async function fromFolder(device: Device, origin: Origin): Promise<Loaded | undefined> {
  const files = await readFolder(origin.name).catch((error: unknown) => {
    throw new KernelryError(`cannot read ${origin.name}: ${messageOf(error)}`, { cause: error });
  });
  if (!files) return undefined;
  let bundle = EMPTY_BUNDLE;
  for (const [name, bytes] of files) bundle = withFile(bundle, name, bytes);
  // Sources have no digests.
  const verifyHashes = origin.verifyHashes && files.has("metadata.json");
  return loaded(await withBoundsChecks(device), { ...origin, verifyHashes }, bundle);
}

export async function loadOperator(given: string | URL, options: KernelOptions): Promise<Loaded> {
  if (typeof given !== "string" && !(given instanceof URL))
    throw new KernelryError(`a kernel's name must be a string, but is ${kindOf(given)}`);
  const name = String(given);
  checkLoadOptions(name, options);
  const { version = 0, verifyHashes = true, expectedOpId = "" } = options;
  const origin = { name, version, verifyHashes, expectedOpId };
  const device = await getDevice(options.device);
  const isUrl = /^https?:\/\//i.test(name);
  if (!isUrl && (options.revision ?? options.source) === undefined) {
    const builtIn = await device.line.run(({ runtime }) => runtime.ask<string[]>("listKernels"));
    if (builtIn.some((one) => name === one || name === TRUSTED_OWNER + one)) return loaded(device, origin);
    const found = await fromFolder(device, origin);
    if (found ?? !REPOSITORY.test(name)) return found ?? loaded(device, origin); // for the core's error
  }
  const source = remoteSource(name, isUrl, options);
  const checked = await withBoundsChecks(device);
  return fetchPackage(source, {
    verify: verifyHashes,
    filesToFetch: (bundle) =>
      checked.line.run(({ runtime }) =>
        runtime.ask<string[]>("filesToFetch", source.label, runtime.files.offer(bundle), verifyHashes),
      ),
    // A branch's name is its version, whatever its files say.
    load: (bundle) => loaded(checked, { ...origin, name: source.label, version: isUrl ? version : 0 }, bundle),
  });
}
