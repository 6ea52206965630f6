// Writes and prints what `run` has computed.
#pragma once

#include "formats/tensor_files.h"
#include "options.h"

namespace kernelry::cli {

// Throws for an --output whose format is unknown, which is best found before the work is done.
void check_outputs(const Options& options);

// `find` gives the result that the KEY of an --output names.
void report_results(const Options& options, const std::vector<formats::NamedTensor>& all,
                    const std::function<formats::NamedTensor(const std::string&)>& find);

}  // namespace kernelry::cli
