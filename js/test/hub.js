// A local server that answers as the Hub does, and packages to put on it.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished, vi } from "vitest";

export const folderOf = (name) => join(import.meta.dirname, "../../tests/packages", name);

export function filesOf(name) {
  const read = (file) => [file, readFileSync(join(folderOf(name), file), "utf8")];
  return Object.fromEntries(readdirSync(folderOf(name)).map(read));
}

export function published(files) {
  const digestOf = ([name, text]) => [name, createHash("sha256").update(text).digest("base64")];
  const digest = { algorithm: "sha256", files: Object.fromEntries(Object.entries(files).map(digestOf)) };
  return { ...files, "metadata.json": JSON.stringify({ digest, webgpu: { manifestSpec: "1.0" } }) };
}

/** An empty cache until the test ends. Gives its folder. */
export function ownCache() {
  const folder = mkdtempSync(join(tmpdir(), "kernelry-cache-"));
  vi.stubEnv("KERNELRY_CACHE", folder);
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

export async function startHub() {
  const hub = { files: {}, requests: [], redirect: "", cut: "" };
  const server = createServer(({ url, headers }, response) => {
    hub.requests.push({ url, token: headers.authorization });
    const text = hub.files[url];
    response.setHeader("access-control-allow-origin", "*");
    if (hub.redirect) return response.writeHead(302, { location: hub.redirect + url }).end();
    if (text === undefined) return response.writeHead(404).end();
    response.writeHead(200, { "content-length": Buffer.byteLength(text) });
    return hub.cut && url.endsWith(hub.cut)
      ? response.write(text.slice(0, 9), () => response.destroy())
      : response.end(text);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  hub.url = `http://127.0.0.1:${server.address().port}`;
  hub.close = () => server.close().closeAllConnections();
  hub.put = (folder, files) => {
    for (const [name, text] of Object.entries(files)) hub.files[`${folder}/${name}`] = text;
    return hub.url + folder;
  };
  hub.publish = (repository, revision, files) =>
    hub.put(`/kernels/${repository}/resolve/${revision}/build/webgpu`, files);
  onTestFinished(hub.close);
  return hub;
}
