#include "sync/capture/table_bindings.hpp"

#include <algorithm>

namespace penstock {

void table_bindings::set_routes(std::shared_ptr<const routing_table> routes) {
  routes_ = std::move(routes);
  for (auto& [id, binding] : bindings_by_id_) compile(binding);
}

void table_bindings::compile(table_binding& binding) const {
  const mysql::event::table_map map{.description = binding.description};
  const route* found = routes_->find(server_.normalize_name(mysql::get_table_name(map)));
  const bool is_needed = found != nullptr && found->plan && (found->accepts_changes() || !found->children.empty());
  binding.to = is_needed ? found : nullptr;
  binding.decoder.reset();
  try {
    if (is_needed) binding.decoder.emplace(map, found->plan->source, server_);
  } catch (const mysql::definition_mismatch_error& mismatch) {
    binding.mismatch = mismatch.what();
  }
}

void table_bindings::add(const mysql::event::table_map& map) {
  table_binding& binding = bindings_by_id_[map.id];
  if (binding.description == map.description) return;
  binding.description = map.description;
  compile(binding);
}

const table_binding& table_bindings::at(std::uint64_t id) const {
  const auto found = bindings_by_id_.find(id);
  if (found == bindings_by_id_.end()) throw malformed_data_error("rows event without a preceding table map");
  return found->second;
}

void table_bindings::evict_obsolete_ids() {
  constexpr std::size_t max_obsolete_id_count = 2000;
  if (bindings_by_id_.size() > routes_->get_routes().size() + max_obsolete_id_count) bindings_by_id_.clear();
}

void for_each_row(const mysql::event::rows& rows, const mysql::row_decoder& decoder,
                  std::array<mysql::row_image, 2>& images,
                  const std::function<bool(mysql::row_image* before, mysql::row_image* after)>& on_row) {
  if (rows.columns != decoder.get_logged_column_count())
    throw malformed_data_error("the column count of a rows event differs from its table map");
  std::string inflated;
  if (rows.is_compressed) mysql::inflate_mariadb(rows.data, inflated);
  mysql::row_image* before = rows.before_columns.empty() ? nullptr : images.data();
  mysql::row_image* after = rows.after_columns.empty() ? nullptr : &images[1];
  // An INSERT that names no column logs a row of zero bytes.
  byte_reader data(rows.is_compressed ? inflated : rows.data);
  do {
    const std::size_t remaining_bytes = data.get_remaining().size();
    if (before != nullptr) decoder.decode(data, rows.before_columns, *before);
    if (after != nullptr) decoder.decode(data, rows.after_columns, *after, rows.has_partial_json ? before : nullptr);
    if (remaining_bytes != 0 && remaining_bytes == data.get_remaining().size())
      throw malformed_data_error("rows event with row data but no columns");
    if (before != nullptr && after != nullptr && !after->is_complete) {
      for (std::size_t i = 0; i < after->values.size(); ++i) {
        if (after->present[i] != 0 || before->present[i] == 0) continue;
        after->values[i] = before->values[i];
        after->present[i] = 1;
      }
    }
    if (!on_row(before, after)) return;
  } while (!data.empty());
}

}  // namespace penstock
