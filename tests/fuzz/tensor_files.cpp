// The readers of tensors. What one of them takes must be readable whole.
#include "formats/tensor_files.h"

#include "core/copy.h"
#include "target.h"

namespace kernelry::fuzz {
namespace {

void read_whole(const formats::NamedTensor& named) { dense_copy(named.tensor.view()); }

template <class Encode>
Seeds encoded_samples(const Encode& encode) {
  static constexpr std::array<int64_t, 6> kBytes{1, 2, 3, 4, 5, 6};
  Seeds seeds;
  for (const DType dtype : {DType::float32, DType::float16, DType::int64, DType::boolean, DType::uint8}) {
    for (const Shape& shape : {Shape(), Shape{0}, Shape{2, 3}})
      seeds.push_back(encode(formats::NamedTensor{"x", dense_copy(View(kBytes.data(), Layout(dtype, shape)))}));
  }
  return seeds;
}

const Target kNpy(
    "npy", [](std::string_view bytes) { read_whole({"", formats::parse_npy(bytes)}); },
    [] { return encoded_samples([](const auto& named) { return formats::encode_npy(named.tensor); }); });

const Target kSafetensors(
    "safetensors",
    [](std::string_view bytes) { std::ranges::for_each(formats::parse_safetensors(bytes, ""), read_whole); },
    [] {
      return encoded_samples(
          [](const auto& named) { return formats::encode_safetensors({named, {"y", named.tensor}}); });
    });

const Target kTensorProto(
    "pb", [](std::string_view bytes) { read_whole(formats::parse_tensor_proto(bytes)); },
    [] { return encoded_samples(formats::encode_tensor_proto); });

}  // namespace
}  // namespace kernelry::fuzz
