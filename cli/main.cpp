// The `kernelry` command. It exits with 0, with 1 for a failure, or with 2 for a wrong call.
#include <CLI/CLI.hpp>
#include <iostream>

#include "options.h"
#include "plain_text.h"

namespace kernelry::cli {
namespace {

void add_model_options(CLI::App& command, Options& options) {
  command.add_flag("--no-optimize", options.no_optimize, "Leave a model's nodes as they are");
  command.add_flag("--no-fallback", options.no_fallback, "Refuse a model's node that WebGPU cannot run");
  command.add_option("--package", options.packages, "The folder of a package for a model's nodes")
      ->allow_extra_args(false);
}

void add_call_options(CLI::App& command, Options& options) {
  add_model_options(command, options);
  command.add_option("operator", options.op, "An operator's name, a package's folder, or a model's file")->required();
  command.add_option("inputs", options.inputs,
                     "KEY=FILE (.npy, .pb, .safetensors or .safetensors:NAME); KEY=TYPE[SHAPE] for seeded numbers; "
                     "KEY=NUMBER or KEY=[LIST] for a scalar or a shape; or a .safetensors whose names are keys");
  command.add_option("-a,--attr", options.attrs, "NAME=VALUE")->allow_extra_args(false);
  command.add_option("--tunable", options.tunables, "NAME=VALUE")->allow_extra_args(false);
  command.add_option("--variant", options.variant, "Force this variant");
  command.add_option("--declare", options.declared, "KEY=TYPE[SHAPE], for an output that the package does not derive")
      ->allow_extra_args(false);
}

void add_dims(CLI::App& command, Options& options) {
  add_model_options(command, options);
  command.add_option("--dim", options.dims, "SYMBOL=SIZE, for the inputs of a model that are not given; 1 by default")
      ->allow_extra_args(false);
}

void add_case_options(CLI::App& command, Options& options) {
  command.add_option("operators", options.ops, "Names or package folders; all operators by default");
  command.add_option("--case", options.filter, "Only the cases whose names contain this");
}

int run(int argc, char** argv) {
  Options options;
  CLI::App app("Runs ONNX operators and models on the CPU and on WebGPU.", "kernelry");
  app.set_version_flag("--version", KERNELRY_VERSION);
  app.require_subcommand(0, 1);
  int (*chosen)(const Options&) = nullptr;
  const auto add = [&](const char* name, const char* description, int (*command)(const Options&)) -> CLI::App& {
    CLI::App& sub = *app.add_subcommand(name, description)->callback([&chosen, command] { chosen = command; });
    sub.add_option("-d,--device", options.device, "auto takes a hardware GPU if there is one")
        ->check(CLI::IsMember({"auto", "cpu", "webgpu"}));
    sub.add_option("--threads", options.device_options.threads, "CPU threads")->check(CLI::Range(1, 1024));
    sub.add_option("--isa", options.device_options.isa, "The CPU's instruction set; see `devices`");
    sub.add_option("--limits", options.device_options.limits,
                   "default asks WebGPU for no more than a plain browser gives")
        ->check(CLI::IsMember({"adapter", "default"}));
    sub.add_option("--tuning", options.device_options.tuning,
                   "The tuning table's file, or none; by default the user's");
    sub.add_flag("--json", options.json, "Print JSON");
    return sub;
  };
  add("devices", "Show the CPU and the GPU, or why there is none", devices_command);
  add("list", "List the operators", list_command);
  add("show", "Print an operator's card, or the reference of all", show_command).add_option("operator", options.op);
  CLI::App& run = add("run", "Run an operator or a model", run_command);
  add_call_options(run, options);
  run.add_option("-o,--output", options.outputs, "FILE or KEY=FILE; without it the results are printed")
      ->allow_extra_args(false);
  add_call_options(
      add("explain",
          "Show a call's variant, why not the others, and its shaders; or a model's nodes, and with inputs its kernels",
          explain_command),
      options);
  CLI::App& test =
      add("test", "Run test.json with every variant; by default on all devices and instruction sets", test_command);
  add_case_options(test, options);
  test.add_flag("--quick", options.quick, "Each case in one type and with one variant, in turn");
  CLI::App& bench =
      add("bench", "Time the cases of bench.json; or, given a model and perhaps its inputs, it and its nodes",
          bench_command);
  add_case_options(bench, options);
  add_dims(bench, options);
  bench.add_option("--variant", options.variant, "Force this variant");
  bench.add_option("--seconds", options.seconds, "The time for each case")->check(CLI::Range(0.001, 3600.0));
  CLI::App& tune =
      add("tune", "Find the fastest variants and tunables for bench.json, or for a model and its inputs", tune_command);
  add_case_options(tune, options);
  add_dims(tune, options);
  tune.add_option("--seconds", options.budget, "The time for all; 60 by default")->check(CLI::Range(0.001, 1e6));
  CLI::App& make = add("new", "Make a working package to start from", new_command);
  make.add_option("name", options.op, "DOMAIN.NAME")->required();
  make.add_option("folder", options.folder)->required();
  CLI::App& pack = add("pack", "Write a package as it is published, with its card and digests", pack_command);
  pack.add_option("package", options.op, "A package's folder, or an operator's name")->required();
  pack.add_option("folder", options.folder)->required();

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (chosen != nullptr) return chosen(options);
  std::cerr << app.help();
  return 2;
}

}  // namespace
}  // namespace kernelry::cli

int main(int argc, char** argv) {
  const kernelry::cli::PlainText output(std::cout);
  const kernelry::cli::PlainText errors(std::cerr);
  try {
    return kernelry::cli::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "kernelry: " << error.what() << '\n';
    return dynamic_cast<const kernelry::cli::UsageError*>(&error) != nullptr ? 2 : 1;
  }
}
