// The tuning table: for calls that were measured on a device, the variant and the tunables that won.
#pragma once

#include <atomic>
#include <set>

#include "package/bind.h"

namespace kernelry {

// The fields of an entry that say what it is for: "adapter", "driver", "operator", "digest" and "call".
Dict tuning_key(const Request& request);

// Thread-safe. It holds the entries of all devices, so that saving it loses none.
class Tuning {
 public:
  // Adds a table's entries. Throws, and adds none, if it is damaged or of a newer format.
  void load(std::string_view table);
  // The same for a user's table, which `read` gives, with a warning instead of an error. Given a `device`, it also
  // warns if there is nothing for its adapter. True if it did not warn.
  bool take(const std::string& place, const std::function<std::string()>& read, const Value& device);
  // Replaces the entry with the same key. It has also "variant", "tunables", "seconds" and "defaultSeconds".
  void add(const Value& entry);
  std::string table() const;

  // Undefined if there is none. Warns, once for each package, if all its entries are stale.
  Value find(const Request& request);

  // It changes with the entries, so it belongs in the keys of prepared calls.
  uint32_t edition() const { return edition_.load(std::memory_order_relaxed); }

 private:
  mutable Mutex mutex_;
  std::map<std::string, Value> entries_;  // by their keys' fields, a line each
  std::set<std::string> warned_;
  std::atomic<uint32_t> edition_ = 0;
};

}  // namespace kernelry
