// All of kernelry's public interface.
#pragma once

#include "kernelry/cancellation.h"
#include "kernelry/cpu_kernel.h"
#include "kernelry/device.h"
#include "kernelry/error.h"
#include "kernelry/kernel.h"
#include "kernelry/sequence.h"
#include "kernelry/session.h"
