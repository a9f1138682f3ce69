#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "schema/plan/change.hpp"

namespace penstock {

// The net effect of a sequence of changes. Applying the members in declaration order causes no unique violation.
struct net_changes {
  std::vector<std::string_view> deleted;     // keys
  std::vector<std::string_view> moved_from;  // keys; each corresponds to the row at the same index of `moved`
  std::vector<std::string_view> moved;
  std::vector<std::string_view> updated;
  std::vector<std::string_view> inserted;
  bool has_partial_updates = false;
};

struct compaction_rules {
  bool has_key = true;
  bool replaces_in_place = true;  // DELETE + INSERT may become UPDATE: no other unique or target-only column
  bool has_target_only_columns = false;
  bool may_insert = true;  // whether an UPDATE of a missing row becomes an INSERT
};

// Compacts the changes of one table to their net effect on each key. The bytes of the changes must outlive it.
class change_compactor {
 public:
  explicit change_compactor(compaction_rules rules) : rules_(rules) {}

  // Returns false and ignores `row_change` if it contradicts a previous change, such as a second INSERT of one key. The
  // caller must write the batch first.
  bool add(const change& row_change);
  // Sorted by the first 16 bytes of each key.
  [[nodiscard]] net_changes get_net_changes() const;

  [[nodiscard]] std::vector<std::string_view> list_keys() const;
  struct row_mismatches {
    std::uint64_t missing_count = 0;
    std::vector<std::string_view> occupied_keys;  // keys that exist although the changes expected them not to
  };
  // Replaces the assumed existence of each key by its actual state. `key_exists` has a '1' or a '0' for each of
  // list_keys().
  row_mismatches reconcile_with_target(std::string_view key_exists);
  // The keys that the changes both insert and delete. net() omits them, so no statement would notice a stored row.
  [[nodiscard]] std::vector<std::string_view> list_transient_keys() const;

  struct stored_row_count {
    std::uint64_t group = 0;  // equal for keys that are identical on the target
    std::uint64_t row_count = 0;
  };
  // For a table without a key: whether net() needs assign_stored_rows to preserve target-only values.
  [[nodiscard]] bool needs_row_counts() const;
  // Assigns each delete and update to the oldest matching row. `counts` has an element for each of keys().
  void assign_stored_rows(std::span<const stored_row_count> counts);

 private:
  static constexpr std::uint32_t no_entry = UINT32_MAX;

  struct entry {
    std::string_view key;
    std::string_view row;               // the final row; empty if the key is deleted
    std::uint32_t origin = no_entry;    // the entry whose stored row becomes this row
    std::int32_t net_insert_count = 0;  // without a key: inserts minus deletes
    bool existed = false;
    bool is_moved = false;
    bool is_partial = false;
  };

  using sort_key =
      std::tuple<std::uint64_t, std::uint64_t, std::uint32_t>;  // a key's first 16 bytes and its entry index

  [[nodiscard]] std::vector<sort_key> sort_by_key() const;
  std::uint32_t find_or_add(std::string_view key, bool exists);
  void add_keyless(const change& row_change);
  void merge_row(entry& key_entry, const change& row_change);
  [[nodiscard]] std::vector<bool> find_surviving_rows() const;

  compaction_rules rules_;
  std::vector<entry> entries_;
  boost::unordered_flat_map<std::string_view, std::uint32_t> entry_indexes_;
  std::deque<std::string> merged_rows_;
  std::vector<change> keyless_changes_;  // kept only if the table has target-only columns
  std::optional<net_changes> assigned_changes_;
};

}  // namespace penstock
