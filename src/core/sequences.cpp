#include "core/sequences.h"

#include <typeinfo>

#include "core/storage.h"
#include "core/text.h"

namespace kernelry {
namespace {

// All that uses a tensor's memory first asks where it is, so throwing there keeps these away from kernels.
class NoElements : public Storage {
 public:
  void read(const Tensor& /*tensor*/, void* /*destination*/) const override { on_host(); }
};

// A sequence is as many of the first items as its tensor's shape says.
class Items final : public NoElements {
 public:
  explicit Items(std::vector<Tensor> given) : all(std::move(given)) {}
  bool on_host() const override { fail("a tensor is needed, but this is a sequence"); }
  std::vector<Tensor> all;
};

class Nothing final : public NoElements {
 public:
  bool on_host() const override { fail("a tensor is needed, but this is an optional without a value"); }
};

// A run asks this of many pairs of its tensors, and a dynamic_cast would compare names. Both classes are this file's
// own, so each has one type_info.
template <class Kind>
bool is_held_in(const Tensor& value) {
  const Storage* storage = value.storage().get();
  return storage != nullptr && &typeid(*storage) == &typeid(Kind);
}

}  // namespace

Tensor make_sequence(DType dtype, std::vector<Tensor> items) {
  for (const Tensor& item : items) {
    item.on_host();
    if (item.dtype() != dtype) fail("a sequence of {} cannot hold {}", name_of(dtype), name_of(item.dtype()));
  }
  const Layout layout(dtype, {std::ssize(items)});
  return {std::make_shared<Items>(std::move(items)), layout};
}

Tensor make_nothing() { return {std::make_shared<Nothing>(), Layout()}; }

bool is_sequence(const Tensor& value) { return is_held_in<Items>(value); }
bool is_nothing(const Tensor& value) { return is_held_in<Nothing>(value); }

std::span<const Tensor> items_of(const Tensor& sequence) {
  if (!is_sequence(sequence))
    fail("a sequence is needed, but this is {}", is_nothing(sequence) ? "an optional without a value" : "a tensor");
  return std::span(static_cast<const Items&>(*sequence.storage()).all).first(sequence.shape()[0]);
}

Tensor appended(const Tensor& sequence, Tensor item) {
  const std::span<const Tensor> items = items_of(sequence);
  item.on_host();
  const bool last = static_cast<const Items&>(*sequence.storage()).all.size() == items.size();
  const Tensor list = last ? sequence : make_sequence(sequence.dtype(), {items.begin(), items.end()});
  static_cast<Items&>(*list.storage()).all.push_back(std::move(item));
  return {list.storage(), {list.dtype(), {list.shape()[0] + 1}}};
}

}  // namespace kernelry
