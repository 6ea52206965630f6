// A bounded map from byte strings that forgets what was used least recently. Not thread-safe.
#pragma once

#include <list>
#include <string>
#include <string_view>
#include <unordered_map>

#include "core/cache_key.h"

namespace kernelry {

template <class T>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // Valid until the next insert().
  T* find(std::string_view key) {
    // A repeated call, the common case, needs no hash.
    if (!entries_.empty() && entries_.front().first == key) return &entries_.front().second;
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &entries_.front().second;
  }

  // Keeps the present value if the key has one.
  T& insert(std::string_view key, T value) {
    if (T* present = find(key)) return *present;
    if (entries_.size() == capacity_) {
      index_.erase(entries_.back().first);
      entries_.pop_back();
    }
    entries_.emplace_front(key, std::move(value));
    index_.emplace(entries_.front().first, entries_.begin());
    return entries_.front().second;
  }

  void erase(std::string_view key) {
    if (find(key) == nullptr) return;
    index_.erase(key);
    entries_.pop_front();
  }

  size_t size() const { return entries_.size(); }

  void clear() {
    index_.clear();
    entries_.clear();
  }

 private:
  using Entries = std::list<std::pair<const std::string, T>>;
  size_t capacity_;
  Entries entries_;  // most recent first
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace kernelry
