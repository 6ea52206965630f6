// `new`.
#include <filesystem>
#include <iostream>

#include "core/files.h"
#include "core/text.h"
#include "options.h"
#include "package/files.h"

namespace kernelry::cli {
namespace {

// Words with dots between them.
bool is_operator_name(const std::string& name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.'; };
  return std::ranges::all_of(name, allowed) && name.find('.') != std::string::npos &&
         formatted(".{}.", name).find("..") == std::string::npos;
}

}  // namespace

int new_command(const Options& options) {
  const std::string& name = options.op;
  const std::string& folder = options.folder;
  if (!is_operator_name(name))
    throw UsageError(formatted("the name is '{}', but must be DOMAIN.NAME, such as com.example.Softsign", name));
  const PackageFiles starter(PackageFiles::Origin::embedded, "starter");
  const size_t dot = name.rfind('.');
  const jinja::Scope names(nullptr, {{"domain", name.substr(0, dot)}, {"name", name.substr(dot + 1)}});
  PackageFiles::Texts texts{{"manifest.json", starter.render("manifest.json.jinja", names) + "\n"}};
  for (const char* file : {"kernel.wgsl.jinja", "test.json", "bench.json"}) texts[file] = starter.read(file);

  for (const auto& [file, text] : texts) {
    std::error_code ignored;
    if (std::filesystem::exists(formatted("{}/{}", folder, file), ignored)) fail("{}/{} exists already", folder, file);
  }
  make_folder(folder);
  for (const auto& [file, text] : texts) write_file(formatted("{}/{}", folder, file), text);
  std::cout << (options.json ? to_json(Dict{{"operator", name}, {"folder", folder}})
                             : formatted("Made {} in {}. Try: kernelry test {}", name, folder, folder))
            << '\n';
  return 0;
}

}  // namespace kernelry::cli
