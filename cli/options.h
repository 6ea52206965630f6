// What the command line says, and the commands that act on it.
#pragma once

#include <string>
#include <vector>

#include "kernelry/kernelry.h"

namespace kernelry::cli {

struct Options {
  std::string device;  // empty leaves it to the command
  DeviceOptions device_options;
  bool json = false;
  bool quick = false;

  std::string op;
  std::vector<std::string> ops;
  std::vector<std::string> inputs;
  std::vector<std::string> attrs;
  std::vector<std::string> tunables;
  std::vector<std::string> outputs;
  std::vector<std::string> packages;
  std::string folder;  // to write to
  std::string variant;
  std::string filter;
  std::vector<std::string> dims;
  std::vector<std::string> declared;
  double seconds = 0.3;
  double budget = 60;  // seconds
  bool no_optimize = false;
  bool no_fallback = false;

  Device open_device() const { return Device(device.empty() ? "auto" : device, device_options); }
};

// A command line that is wrong in itself, which exits with 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

// Each returns the exit code.
int devices_command(const Options& options);
int list_command(const Options& options);
int show_command(const Options& options);
int run_command(const Options& options);
int explain_command(const Options& options);
int test_command(const Options& options);
int bench_command(const Options& options);
int tune_command(const Options& options);
int new_command(const Options& options);
int pack_command(const Options& options);

// A file, or what is named like a model, as opposed to an operator's name or a package's folder.
bool is_model(const std::string& name);
// For a command that is given an operator.
void refuse_model_options(const Options& options);
int run_model(const Options& options);
int explain_model(const Options& options);
int bench_model(const Options& options);

}  // namespace kernelry::cli
