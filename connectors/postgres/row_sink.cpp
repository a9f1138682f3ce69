#include "connectors/postgres/row_sink.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "connectors/postgres/field_arrays.hpp"
#include "connectors/postgres/row_statements.hpp"

namespace penstock::postgres {
namespace {

using namespace std::string_view_literals;

constexpr auto copy_header = "PGCOPY\n\xFF\r\n\0\0\0\0\0\0\0\0\0"sv;
constexpr auto copy_trailer = "\xFF\xFF"sv;

}  // namespace

row_sink::row_sink(session& target, const table_plan& plan)
    : target_(target), plan_(plan), can_copy_(std::ranges::none_of(plan.fields, [](const field_plan& field) {
        return field.column.type.format == wire_format::cast;
      })) {}

byte_buffer& row_sink::begin_row() {
  buffer_.append_big_endian(static_cast<std::int16_t>(plan_.fields.size()));
  return buffer_;
}

std::vector<std::string_view> row_sink::get_buffered_rows() const {
  std::vector<std::string_view> rows;
  for (byte_reader reader(buffer_.view()); !reader.empty();) {
    reader.read_bytes(2);
    const std::string_view start = reader.get_remaining();
    for (std::size_t i = 0; i < plan_.fields.size(); ++i) read_field(reader);
    rows.push_back(start.substr(0, start.size() - reader.get_remaining().size()));
  }
  return rows;
}

void row_sink::send() {
  if (buffer_.empty()) return;
  if (can_copy_) {
    if (!std::exchange(is_copying_, true)) {
      target_.begin_copy(fmt::format("COPY {} ({}) FROM STDIN (FORMAT binary)", plan_.table.name.to_sql(),
                                     format_column_names(get_all_fields(plan_))));
      target_.write_copy(copy_header);
    }
    target_.write_copy(buffer_.view());
  } else {
    const std::vector<std::string_view> rows = get_buffered_rows();
    try {
      target_.run({{"SAVEPOINT inserting"}, insert_rows(plan_, rows), {"RELEASE inserting"}});
    } catch (const server_error& error) {
      target_.execute({"ROLLBACK TO inserting"});
      if (error.is_invalid_value()) throw_uncastable_value(target_, plan_, rows);
      throw;
    }
  }
  buffer_.clear();
}

void row_sink::finish_deferred() {
  constexpr std::size_t max_deferred_bytes = std::size_t{64} * 1024;
  if (!can_copy_ || is_copying_ || buffer_.empty() || buffer_.size() > max_deferred_bytes) return finish();
  statement insert = insert_rows(plan_, get_buffered_rows());
  insert.is_reused = false;
  target_.defer(std::move(insert));
  buffer_.clear();
}

void row_sink::finish() {
  send();
  if (!std::exchange(is_copying_, false)) return;
  target_.write_copy(copy_trailer);
  target_.end_copy();
}

}  // namespace penstock::postgres
