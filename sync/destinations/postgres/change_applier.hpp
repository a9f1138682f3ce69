#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "sync/destinations/postgres/cascade_executor.hpp"

namespace penstock {

// Applies changes in the session's open transaction, with the same result as applying them one at a time. Changes are
// buffered by reference, so their bytes must remain valid until `flush`.
class change_applier {
 public:
  change_applier(apply_session& session, const routing_table& routes, apply_scope scope)
      : session_(session), routes_(routes), scope_(std::move(scope)) {}

  void add(const change& row_change);
  // Returns the drift since the previous call. Statements may remain deferred in the session.
  std::uint64_t flush();

 private:
  void add_cascade(const change& row_change);
  void write_batches(const std::set<object_id>* object_filter);
  void run_cascades();
  void flush_all();

  apply_session& session_;
  const routing_table& routes_;
  apply_scope scope_;
  cascade_executor cascade_executor_{session_, routes_, scope_};
  std::unordered_map<object_id, table_batch> batches_;
  // These run after the batches of the tables that they affect. A later change to such a table must run after them.
  std::map<std::pair<const cascade_link*, change_kind>, std::vector<std::string_view>> cascades_;
  std::set<object_id> cascade_targets_;
  std::set<object_id> updated_targets_;  // affected objects whose rows the cascades may update
  binlog_coordinate last_cascade_start_;
  std::uint64_t drift_count_ = 0;
};

}  // namespace penstock
