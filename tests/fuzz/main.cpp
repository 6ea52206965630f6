// kernelry_fuzz --target=NAME [libFuzzer's flags] CORPUS, or in its place a finding to replay.
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <map>

#include "core/files.h"
#include "core/text.h"
#include "core/warn.h"
#include "package/files.h"
#include "target.h"

namespace kernelry::fuzz {
namespace {

// Inputs may ask for any amount of work. What goes on long after this cannot be cancelled, which is a finding.
constexpr double kSecondsForInput = 0.5;

struct Entry {
  std::function<void(std::string_view)> run;
  std::function<Seeds()> seeds;
};

std::map<std::string, Entry, std::less<>>& targets() {
  static std::map<std::string, Entry, std::less<>> all;
  return all;
}

const Entry* chosen = nullptr;
bool replaying = false;

void choose(std::span<char*> arguments) {
  constexpr std::string_view kFlag = "--target=";
  const std::string_view flag = arguments.size() > 2 ? arguments[1] : "";
  const auto found = flag.starts_with(kFlag) ? targets().find(flag.substr(kFlag.size())) : targets().end();
  if (found == targets().end()) {
    for (const auto& [name, entry] : targets()) std::cout << name << '\n';
    std::exit(arguments.size() == 1 ? 0 : 2);  // NOLINT(concurrency-mt-unsafe)
  }
  chosen = &found->second;
  on_warning([](const std::string&) {});
  replaying = !std::filesystem::is_directory(arguments.back());
  int count = 0;
  for (const std::string& seed : replaying ? Seeds() : chosen->seeds())
    write_file(formatted("{}/seed-{}", arguments.back(), count++), seed);
}

}  // namespace

Target::Target(std::string_view name, std::function<void(std::string_view)> run, std::function<Seeds()> seeds) {
  targets().emplace(name, Entry{std::move(run), std::move(seeds)});
}

const Device& cpu_device() {
  static const Device kDevice("cpu", {.threads = 1, .tuning = "none"});
  return kDevice;
}

Seeds embedded_texts(std::string_view ending) {
  Seeds texts;
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.path.ends_with(ending)) texts.emplace_back(file.text);
  }
  return texts;
}

void attempt(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    show(error.what());
  } catch (const std::bad_alloc&) {  // which the public interface turns into an Error
    show("out of memory");
  } catch (const std::length_error&) {
    show("out of memory");
  }
}

void show(const std::string& text) {
  if (replaying) std::cerr << text << '\n';
}

}  // namespace kernelry::fuzz

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  kernelry::fuzz::choose({*arguments, static_cast<size_t>(*count)});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const kernelry::Cancellation limit(kernelry::fuzz::kSecondsForInput);
  kernelry::fuzz::attempt([&] { kernelry::fuzz::chosen->run({data, size}); });
  return 0;
}
// NOLINTEND(readability-identifier-naming)
