#include "sync/capture/merge_table_detector.hpp"

#include <fmt/format.h>

namespace penstock {

bool is_merge_table(mysql::session& source, const source_name& name) {
  const std::string engine = source.query_value(
      fmt::format("SELECT engine FROM information_schema.tables WHERE table_schema = {} AND table_name = {}",
                  quote_mysql_string(name.database), quote_mysql_string(name.table)));
  return equal_ignoring_case(engine, "mrg_myisam");
}

void merge_table_detector::set_routes(const routing_table& routes) {
  myisam_tables_.clear();
  base_tables_.clear();
  for (const auto& [id, table] : routes.get_routes()) {
    if (table.accepts_changes() && table.plan->source.engine == "myisam") myisam_tables_.push_back(table.plan);
  }
}

std::vector<object_id> merge_table_detector::find_base_tables(std::uint64_t binlog_table_id,
                                                              const table_binding& binding) {
  if (myisam_tables_.empty()) return {};
  constexpr std::size_t max_cached_tables = 10'000;
  if (base_tables_.size() > max_cached_tables) base_tables_.clear();
  const auto [cached, is_new] = base_tables_.try_emplace(binlog_table_id);
  std::vector<object_id>& base_tables = cached->second;
  if (!is_new) return base_tables;
  const mysql::event::table_map map{.description = binding.description};
  for (const auto& plan : myisam_tables_) {
    try {
      std::ignore = mysql::row_decoder(map, plan->source, server_);
      base_tables.push_back(plan->id);
    } catch (const mysql::definition_mismatch_error&) {
      continue;  // a MERGE table has the columns of its base tables
    }
  }
  if (!base_tables.empty() && !is_merge_table(source_, mysql::get_table_name(map))) base_tables.clear();
  return base_tables;
}

}  // namespace penstock
