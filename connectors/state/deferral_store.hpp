#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "connectors/state/load_store.hpp"
#include "schema/catalog/catalog_edit.hpp"

// A deferral is stored as a load without members, whose backlog holds edits between the blocks of row changes.
// Writes are deferred into the session's open transaction.
namespace penstock::state {

load_id create_deferral(postgres::session& target, const std::string& task);
void append_deferred_edit(postgres::session& target, load_id load, const deferred_edit& edit);
// Moves the backlog of `from` to `into`, keeping the order of both, and deletes `from`. No worker may be running.
void move_deferred_backlog(postgres::session& target, load_id from, load_id into);

// The entries that the oldest row changes of the backlog are encoded for.
deferred_edit read_deferral_snapshot(postgres::session& target, load_id load);
void save_deferral_snapshot(postgres::session& target, load_id load, const deferred_edit& snapshot);

// An edit, or consecutive blocks of row changes.
struct backlog_item {
  std::optional<deferred_edit> edit;
  std::string changes;
  bool ends_transaction = true;  // if false, the next item continues its last source transaction
};

// Removes and returns the oldest item, of about `max_bytes`. Empty if the backlog is.
std::optional<backlog_item> pop_deferred_item(postgres::session& target, load_id load, std::size_t max_bytes);

struct backlog_size {
  std::uint64_t bytes = 0;
  bool has_edits = false;
};

backlog_size read_backlog_size(postgres::session& target, load_id load);
bool has_deferred_operations(postgres::session& target, load_id load);

// Records why the latest attempt at a load or a deferral failed. `is_blocked` is false if it only waited for a lock.
void save_load_error(postgres::session& target, load_id load, const error_info& error, bool is_blocked,
                     std::chrono::duration<double> attempt_duration);
void clear_load_error(postgres::session& target, load_id load);

}  // namespace penstock::state
