#include "sync/pipeline/change_compactor.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <list>
#include <map>
#include <ranges>

namespace penstock {

std::uint32_t change_compactor::find_or_add(std::string_view key, bool exists) {
  const auto [position, is_new] = entry_indexes_.try_emplace(key, static_cast<std::uint32_t>(entries_.size()));
  if (is_new) entries_.push_back({.key = key, .origin = exists ? position->second : no_entry, .existed = exists});
  return position->second;
}

void change_compactor::merge_row(entry& key_entry, const change& row_change) {
  if (!row_change.is_partial || key_entry.row.empty()) {
    key_entry.row = row_change.row;
    key_entry.is_partial = row_change.is_partial;
    return;
  }
  std::string& merged = merged_rows_.emplace_back();
  byte_reader old_fields(key_entry.row);
  for (byte_reader new_fields(row_change.row); !new_fields.empty();) {
    const std::string_view old_field = read_field(old_fields);
    const std::string_view field = read_field(new_fields);
    merged += is_absent_field(field) ? old_field : field;
  }
  key_entry.row = merged;
}

void change_compactor::add_keyless(const change& row_change) {
  if (rules_.has_target_only_columns) keyless_changes_.push_back(row_change);
  if (row_change.kind != change_kind::insert) --entries_[find_or_add(row_change.key, false)].net_insert_count;
  if (row_change.kind == change_kind::remove) return;
  entry& added =
      entries_[find_or_add(row_change.kind == change_kind::move ? row_change.new_key : row_change.key, false)];
  ++added.net_insert_count;
  added.row = row_change.row;
}

bool change_compactor::needs_row_counts() const {
  const auto has_kind = [&](change_kind kind) { return std::ranges::contains(keyless_changes_, kind, &change::kind); };
  return has_kind(change_kind::move) || (has_kind(change_kind::insert) && has_kind(change_kind::remove));
}

void change_compactor::assign_stored_rows(std::span<const stored_row_count> counts) {
  struct pending_row {
    std::string_view stored_key;  // empty if the row was inserted by this batch
    std::string_view row;
  };
  struct row_group {
    std::uint64_t stored_count = 0;
    std::list<pending_row> pending_rows;
  };
  std::map<std::uint64_t, row_group> groups;
  for (const stored_row_count& count : counts) groups[count.group].stored_count = count.row_count;
  const auto get_group = [&](std::string_view key) -> row_group& {
    return groups.at(counts[entry_indexes_.at(key)].group);
  };
  // Without any match, the key is still sent: the statements fall back to jsonb equality, and count drift.
  const auto pop_oldest_row = [&](std::string_view key) {
    row_group& group = get_group(key);
    if (group.stored_count > 0 || group.pending_rows.empty()) {
      if (group.stored_count > 0) --group.stored_count;
      return key;
    }
    const std::string_view stored_key = group.pending_rows.front().stored_key;
    group.pending_rows.pop_front();
    return stored_key;
  };
  net_changes& result = assigned_changes_.emplace();
  for (const change& row_change : keyless_changes_) {
    if (row_change.kind == change_kind::insert) {
      get_group(row_change.key).pending_rows.push_back({.row = row_change.row});
      continue;
    }
    const std::string_view stored_key = pop_oldest_row(row_change.key);
    if (row_change.kind == change_kind::move) {
      get_group(row_change.new_key).pending_rows.push_back({stored_key, row_change.row});
    } else if (!stored_key.empty()) {
      result.deleted.push_back(stored_key);
    }
  }
  for (const row_group& group : std::views::values(groups)) {
    for (const auto& [stored_key, row] : group.pending_rows) {
      if (!stored_key.empty()) result.moved_from.push_back(stored_key);
      (stored_key.empty() ? result.inserted : result.moved).push_back(row);
    }
  }
}

std::vector<std::string_view> change_compactor::list_transient_keys() const {
  std::vector<std::string_view> transient_keys;
  for (const entry& key_entry : entries_) {
    if (!key_entry.existed && key_entry.row.empty()) transient_keys.push_back(key_entry.key);
  }
  return transient_keys;
}

bool change_compactor::add(const change& row_change) {
  if (!rules_.has_key) {
    add_keyless(row_change);
    return true;
  }
  const auto has_row = [](const entry& tested) { return !tested.row.empty() || tested.origin != no_entry; };
  const bool changes_key = row_change.kind == change_kind::move && row_change.new_key != row_change.key;
  if (changes_key) {
    const auto destination = entry_indexes_.find(row_change.new_key);
    if (destination != entry_indexes_.end() && has_row(entries_[destination->second])) return false;
  }
  const std::uint32_t entry_index = find_or_add(row_change.key, row_change.kind != change_kind::insert);
  entry& key_entry = entries_[entry_index];
  // If the server logs cascades, a multi-table DELETE logs a child row twice.
  if (has_row(key_entry) == (row_change.kind == change_kind::insert)) return row_change.kind == change_kind::remove;
  if (row_change.kind != change_kind::remove) merge_row(key_entry, row_change);
  key_entry.is_moved = key_entry.is_moved || row_change.kind == change_kind::move;
  if (row_change.kind != change_kind::remove && !changes_key) return true;

  entry moved_entry = std::exchange(key_entry, {.key = key_entry.key, .existed = key_entry.existed});
  if (changes_key) {
    entry& destination = entries_[find_or_add(row_change.new_key, false)];
    moved_entry.key = destination.key;
    moved_entry.existed = destination.existed;
    destination = moved_entry;
  }
  return true;
}

std::vector<bool> change_compactor::find_surviving_rows() const {
  std::vector<bool> survives(entries_.size());
  for (const entry& key_entry : entries_) {
    if (key_entry.origin != no_entry) survives[key_entry.origin] = true;
  }
  return survives;
}

// Encoded integers sort by their bytes, so sorted keys access the index in order. Sorting on an inline prefix avoids a
// pointer dereference per comparison.
std::vector<change_compactor::sort_key> change_compactor::sort_by_key() const {
  std::vector<sort_key> order(entries_.size());
  for (std::uint32_t entry_index = 0; entry_index < entries_.size(); ++entry_index) {
    std::array<std::uint64_t, 2> prefix{};
    const std::string_view key = entries_[entry_index].key;
    if (rules_.has_key) std::memcpy(prefix.data(), key.data(), std::min(key.size(), sizeof prefix));
    order[entry_index] = {std::byteswap(prefix[0]), std::byteswap(prefix[1]), entry_index};
  }
  if (rules_.has_key) std::ranges::sort(order);
  return order;
}

net_changes change_compactor::get_net_changes() const {
  if (assigned_changes_) return *assigned_changes_;
  const std::vector<bool> survives = find_surviving_rows();
  net_changes result;
  for (const std::uint32_t entry_index : sort_by_key() | std::views::elements<2>) {
    const entry& key_entry = entries_[entry_index];
    const bool is_deleted = key_entry.existed && !survives[entry_index];
    if (!rules_.has_key) {
      auto& list = key_entry.net_insert_count < 0 ? result.deleted : result.inserted;
      list.insert(list.end(), static_cast<std::size_t>(std::abs(key_entry.net_insert_count)),
                  key_entry.net_insert_count < 0 ? key_entry.key : key_entry.row);
    } else if (!key_entry.row.empty() && ((key_entry.origin == entry_index && !key_entry.is_moved) ||
                                          (key_entry.origin == no_entry && is_deleted && rules_.replaces_in_place))) {
      result.updated.push_back(key_entry.row);
      result.has_partial_updates = result.has_partial_updates || key_entry.is_partial;
    } else {
      if (is_deleted) result.deleted.push_back(key_entry.key);
      if (key_entry.origin != no_entry) result.moved_from.push_back(entries_[key_entry.origin].key);
      if (!key_entry.row.empty())
        (key_entry.origin == no_entry ? result.inserted : result.moved).push_back(key_entry.row);
    }
  }
  return result;
}

std::vector<std::string_view> change_compactor::list_keys() const {
  std::vector<std::string_view> all_keys;
  all_keys.reserve(entries_.size());
  for (const entry& key_entry : entries_) all_keys.push_back(key_entry.key);
  return all_keys;
}

change_compactor::row_mismatches change_compactor::reconcile_with_target(std::string_view key_exists) {
  row_mismatches mismatches;
  const std::vector<bool> survived = find_surviving_rows();
  for (std::uint32_t entry_index = 0; entry_index < entries_.size(); ++entry_index) {
    entry& key_entry = entries_[entry_index];
    const bool exists = key_exists.at(entry_index) == '1';
    if (key_entry.existed && !exists) ++mismatches.missing_count;
    if (!key_entry.existed && exists) mismatches.occupied_keys.push_back(key_entry.key);
    const bool lost_origin = key_entry.origin != no_entry && key_exists[key_entry.origin] != '1';
    if (lost_origin) key_entry.origin = no_entry;
    if (!key_entry.row.empty() && key_entry.origin == no_entry && exists && !survived[entry_index] &&
        (lost_origin || !key_entry.existed)) {
      key_entry.origin = entry_index;  // update the stored row, to keep its target-only values
    } else if (lost_origin && (key_entry.is_partial || !rules_.may_insert)) {
      key_entry.row = {};
    }
    // The stored row's unique values may differ from those of the source's old row.
    key_entry.is_moved = key_entry.origin != no_entry && (key_entry.origin != entry_index || !rules_.replaces_in_place);
    key_entry.existed = exists;
  }
  return mismatches;
}

}  // namespace penstock
