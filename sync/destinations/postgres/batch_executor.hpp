#pragma once

#include <cstdint>
#include <span>

#include "schema/plan/routing_table.hpp"
#include "sync/pipeline/change_compactor.hpp"
#include "sync/runtime/apply_session.hpp"

namespace penstock {

// The table to which the changes of one object are applied.
struct apply_target {
  const table_plan* plan = nullptr;
  // Its rows were copied at unknown binlog positions, so they may already reflect a change.
  bool requires_idempotent_apply = false;
};

struct table_batch {
  explicit table_batch(apply_target target);

  apply_target destination;
  change_compactor changes;
};

// Writes `batches` in the session's open transaction. Returns the drift: the count of rows that did not match what the
// changes expected, and were overwritten. Throws user_error if that would overwrite a different source row.
std::uint64_t execute_batches(apply_session& session, const routing_table& routes, std::span<table_batch*> batches);

}  // namespace penstock
