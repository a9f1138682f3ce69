#pragma once

#include <chrono>
#include <memory>
#include <set>

#include "connectors/state/deferral_store.hpp"
#include "schema/catalog/catalog_editor.hpp"
#include "sync/destination.hpp"
#include "sync/runtime/apply_session.hpp"

namespace penstock {

// One attempt to replay a deferral's backlog, on a worker.
struct deferral_attempt {
  state::load_lease lease;
  std::chrono::milliseconds lock_timeout{};
  std::set<object_id> discarded_tables;       // they will be reloaded, so their row changes are skipped
  std::set<target_name> hashed_index_tables;  // their indexes are replaced later in the backlog

  // Results, which are valid also after an exception.
  std::shared_ptr<const routing_table> routes;  // for the oldest row changes of the backlog
  std::uint64_t drift = 0;
};

// Replays the backlog until it is short. Each edit commits separately, and row changes commit at the ends of source
// transactions. Throws user_error if the target rejects one, or if a lock is not granted in time.
void replay_deferral(const task_context& task, apply_session& session, destination& output, deferral_attempt& attempt);

// Replays the rest in the session's open transaction. The backlog must hold no edit.
std::uint64_t drain_deferral(apply_session& session, destination& output, const deferral_attempt& attempt);

}  // namespace penstock
