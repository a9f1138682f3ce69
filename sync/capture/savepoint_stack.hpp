#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace penstock {

// How much of a transaction precedes a savepoint.
struct transaction_offset {
  std::uint64_t rows_event_count = 0;
  std::uint64_t change_bytes = 0;
};

// The savepoints of the open transaction, in bounded memory. The binlog omits RELEASE SAVEPOINT, and frameworks give
// each savepoint a new name, so beyond `max_count` only the oldest and the newest are kept.
class savepoint_stack {
 public:
  static constexpr std::ptrdiff_t max_count = 2000;

  void set(const std::string& name, transaction_offset offset) {
    std::erase_if(entries_, [&](const entry& existing) { return existing.name == name; });
    if (std::ssize(entries_) == max_count) {
      entries_.erase(entries_.begin() + (max_count / 4), entries_.begin() + (max_count / 2));
      has_evicted_ = true;
    }
    entries_.push_back({name, offset});
  }

  // Returns nullopt if the savepoint may have been evicted. Any other unknown savepoint is at the start of the
  // transaction, because the server does not log one that precedes the first write.
  [[nodiscard]] std::optional<transaction_offset> find_offset(const std::string& name) const {
    const auto found = std::ranges::find(entries_, name, &entry::name);
    if (found != entries_.end()) return found->offset;
    return has_evicted_ ? std::nullopt : std::optional(transaction_offset{});
  }

  void clear() {
    entries_.clear();
    has_evicted_ = false;
  }

 private:
  struct entry {
    std::string name;
    transaction_offset offset;
  };

  std::vector<entry> entries_;
  bool has_evicted_ = false;
};

}  // namespace penstock
