// What several tests need.
#pragma once

#include <gtest/gtest.h>

#include "kernelry/kernelry.h"

namespace kernelry {

template <class Work>
testing::AssertionResult fails_with(std::string_view part, const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(part) != std::string_view::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the error is: " << error.what();
  }
  return testing::AssertionFailure() << "there was no error";
}

}  // namespace kernelry
