// What the TypeScript front does for the core; src/driver.ts and src/files.ts have the other side. Objects are
// numbers, sizes are doubles, and nothing throws but the fetch of a file whose bytes were taken away, which ends the
// core.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __wasm__
#define KERNELRY_IMPORT(name) extern "C" __attribute__((import_module("front"), import_name(#name)))
#define KERNELRY_EXPORT(name) extern "C" __attribute__((export_name(#name)))
#else  // for the linters
#define KERNELRY_IMPORT(name) extern "C"
#define KERNELRY_EXPORT(name) extern "C"
#endif

// Copies as much as fits of why the last function that can fail did, and gives that length.
KERNELRY_IMPORT(takeFailure) size_t front_take_failure(char* to, size_t room);

KERNELRY_IMPORT(createBuffer) int32_t front_create_buffer(double bytes, bool uniform);
// `shader` is an encoded value.
KERNELRY_IMPORT(compile) int32_t front_compile(const char* shader);
// 1 when it is ready, 0 while it compiles, and -1 if that has failed.
KERNELRY_IMPORT(pipelineState) int32_t front_pipeline_state(int32_t pipeline);
// An entry is a buffer, an offset and a size.
KERNELRY_IMPORT(bind) int32_t front_bind(int32_t pipeline, const double* entries, size_t count);
KERNELRY_IMPORT(release) void front_release(int32_t object);
KERNELRY_IMPORT(isRecorded) bool front_is_recorded(int32_t buffer);

KERNELRY_IMPORT(dispatch) void front_dispatch(int32_t pipeline, int32_t group, uint32_t x, uint32_t y, uint32_t z);
// False if it fails.
KERNELRY_IMPORT(copy) bool front_copy(int32_t from, double from_offset, int32_t to, double to_offset, double bytes);
KERNELRY_IMPORT(write) void front_write(int32_t to, double offset, const void* data, double bytes);
// The bytes have arrived when the front next says so. False if it fails.
KERNELRY_IMPORT(read) bool front_read(int32_t from, double offset, void* to, double bytes);

// `text` is an encoded value.
KERNELRY_IMPORT(warn) void front_warn(const char* text);

KERNELRY_IMPORT(fetchFile) void front_fetch_file(int32_t file, double offset, void* to, double bytes);
KERNELRY_IMPORT(releaseFile) void front_release_file(int32_t file);
