// Says where in a package's JSON file the cause of an error stands. Values do not know their lines, so the line is
// found afterwards, from the fields and the expression that the message names.
#pragma once

#include "core/text.h"
#include "jinja/budget.h"
#include "package/files.h"

namespace kernelry {

enum class Blame : uint8_t {
  file,        // whatever goes wrong is the file's fault
  expression,  // only if one of its expressions fails; else it may be the call's
};

// The message with the file and the line before it, as far as they are known, unless it has them already.
std::string blamed(const PackageFiles& files, const std::string& name, Blame blame, const std::string& message);

template <class Work>
auto blaming(const PackageFiles& files, const std::string& name, Blame blame, const Work& work) {
  try {
    return work();
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    throw Error(blamed(files, name, blame, error.what()));
  }
}

// For the steps of a call, whose work it also bounds. Built-in packages have no file that a user could mend.
template <class Work>
auto blaming_manifest(const PackageFiles& files, Blame blame, const Work& work) {
  if (files.embedded()) return work();
  const jinja::Budget budget;
  return blaming(files, "manifest.json", blame, work);
}

}  // namespace kernelry
