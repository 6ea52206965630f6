// Where tuning tables are kept.
#pragma once

#include "plan/tuning.h"

namespace kernelry {

// For DeviceOptions::tuning. Empty for "none", or if the user has no cache folder.
std::string tuning_path(const std::string& option);

// Whatever is wrong is a warning. So is a table that was asked for by name and has nothing for the device.
void read_tuning(const std::string& option, const Value& device, Tuning& tuning);

// Into what the file holds by now. One that cannot be read is set aside, not overwritten.
void save_tuning(const std::string& path, const List& entries);

}  // namespace kernelry
