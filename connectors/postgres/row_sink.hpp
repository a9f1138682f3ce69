#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "connectors/postgres/session.hpp"
#include "schema/plan/table_plan.hpp"

namespace penstock::postgres {

// Inserts any number of rows in bounded memory, with binary COPY, or with array parameters if the server must cast a
// field. The session cannot be used for anything else between the first `send` and `finish`.
class row_sink {
 public:
  row_sink(session& target, const table_plan& plan);

  // The caller appends one row's fields to the returned buffer.
  byte_buffer& begin_row();
  [[nodiscard]] std::size_t get_buffered_bytes() const { return buffer_.size(); }
  void send();
  void finish();

  // Like finish, but defers a small buffer to the session's next round trip.
  void finish_deferred();

 private:
  [[nodiscard]] std::vector<std::string_view> get_buffered_rows() const;
  session& target_;
  const table_plan& plan_;
  bool can_copy_;
  bool is_copying_ = false;
  byte_buffer buffer_;
};

}  // namespace penstock::postgres
