// TypeScript has its own declarations of WebGPU from version 6, which contradict these.
/// <reference types="@webgpu/types" />
export * from "../dist/index.js";
