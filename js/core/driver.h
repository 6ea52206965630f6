// The WebGPU driver whose commands the front carries out on a GPUDevice.
#pragma once

#include "webgpu/driver.h"

namespace kernelry::js {

// What the next driver that is opened says of its device.
void offer_gpu(const Value& info);

// The front's number for an object of that driver, and the reverse.
int32_t number_of(const webgpu::Object& object);
std::unique_ptr<webgpu::Object> object_of(int32_t number);

}  // namespace kernelry::js
