// cycles MODEL DEVICE COUNT...: loads, runs and releases the model, and prints the process's MiB after each count.
import { disposeSharedKernelRuntime, InferenceSession } from "kernelry";

const [model = "", device, ...counts] = process.argv.slice(2);
let done = 0;
for (const count of counts) {
  for (; done < Number(count); ++done) {
    const session = await InferenceSession.create(model, { device: device as "cpu" | "webgpu" });
    await session.run({ x: { data: new Float32Array(16).fill(1), shape: [2, 8] } });
    await session.release();
    // Or the collector would first let its heap grow, which is no memory of ours.
    if (done % 20 === 19) globalThis.gc?.();
  }
  console.log(process.memoryUsage.rss() / 2 ** 20);
}
await disposeSharedKernelRuntime();
