// Damage, under the sanitizers. tests/python/test_cli.py checks the formats against their own libraries.
#include "formats/tensor_files.h"
#include "support.h"

namespace kernelry::formats {
namespace {

void expect_robust(const std::string& bytes, Tensor (*parse)(std::string_view)) {
  EXPECT_EQ(parse(bytes).to_vector<float>(), std::vector<float>({1, 2, 3, 4, 5, 6}));
  for (size_t i = 0; i < bytes.size(); ++i) {
    EXPECT_THROW(parse(bytes.substr(0, i)), Error) << "cut at " << i;
    for (const char byte : {'\0', '9', '\xFF'}) {
      std::string changed = bytes;
      changed[i] = byte;
      try {
        EXPECT_LE(bytes_in(parse(changed)).size(), bytes.size());
      } catch (const Error& error) {
        EXPECT_STRNE(error.what(), "");
      }
    }
  }
}

TEST(Formats, ReadWhatTheyWriteAndSurviveDamage) {
  const std::vector<float> numbers{1, 2, 3, 4, 5, 6};
  const Tensor tensor = Device::shared("cpu").tensor(View(numbers.data(), {2, 3}));
  expect_robust(encode_npy(tensor), parse_npy);
  expect_robust(encode_tensor_proto({"x", tensor}),
                [](std::string_view bytes) { return parse_tensor_proto(bytes).tensor; });
  expect_robust(encode_safetensors({{"x", tensor}}),
                [](std::string_view bytes) { return parse_safetensors(bytes, "x")[0].tensor; });
}

}  // namespace
}  // namespace kernelry::formats
