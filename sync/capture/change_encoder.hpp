#pragma once

#include <optional>
#include <string>

#include "connectors/mysql/binlog/row_decoder.hpp"
#include "schema/plan/routing_table.hpp"

namespace penstock {

// A change of one row, in source values, after filtering. An insert has no `before`, and a delete no `after`.
struct row_change {
  const route& table;
  const mysql::row_image* before;
  const mysql::row_image* after;
  binlog_coordinate transaction_start;
};

// A foreign key action that a parent row's change caused, and that the binlog omits.
struct cascade_change {
  const route& child;
  const cascade_link& link;
  change_kind action;
  const mysql::row_image& parent_before;
  const mysql::row_image* parent_after;  // null for a delete
  binlog_coordinate transaction_start;
};

// Why a change cannot be replayed, so that `object` must be reloaded.
struct reload_cause {
  object_id object{};
  std::string cause;
  bool invalidates_definition = false;
  bool has_ambiguous_key = false;  // the reload needs a consistent snapshot
};

// Appends changes to a buffer, in a form that only the destination interprets. It performs no I/O. For one thread.
class change_encoder {
 public:
  virtual ~change_encoder() = default;

  // Both throw user_error for a value that the target cannot represent.
  virtual std::optional<reload_cause> encode_change(const row_change& row, byte_buffer& out) = 0;
  virtual std::optional<reload_cause> encode_cascade(const cascade_change& cascade, byte_buffer& out) = 0;
};

}  // namespace penstock
