#include "sync/capture/source_schema.hpp"

#include <algorithm>

namespace penstock {

source_listing read_source_objects(mysql::session& source, const selection& rules, const dialect& server) {
  source_listing listing;
  for (const auto& [database, collation] : mysql::list_databases(source)) {
    if (!rules.may_select_from(database)) continue;
    listing.collations[server.normalize_name({database, ""}).database] = collation;
    const auto objects = mysql::list_objects(source, database);
    for (const listed_object& object : objects) {
      const auto original = rules.find_shadowed_table(object.name);
      if (!original || !std::ranges::binary_search(objects, *original, {}, &listed_object::name))
        listing.objects.push_back(object);
    }
  }
  return listing;
}

bool has_source_table(mysql::session& source, const source_name& name) {
  return !mysql::read_sizes(source, {&name, 1}).empty();
}

definition_map read_definitions_with_parents(mysql::session& source, std::vector<source_name> names,
                                             const dialect& server,
                                             const std::function<bool(const source_name&)>& is_known,
                                             const std::function<void()>& keep_alive) {
  definition_map definitions;
  for (const source_name& name : names) definitions[name];
  while (!names.empty()) {
    auto tables = mysql::read_definitions(source, names, server, keep_alive);
    std::vector<source_name> parents;
    for (std::size_t i = 0; i < names.size(); ++i) {
      const auto& table = definitions[names[i]] = std::move(tables[i]);
      if (!table) continue;
      for (const foreign_key& key : table->foreign_keys) {
        if (key.cascades() && !is_known(key.parent) && definitions.try_emplace(key.parent).second)
          parents.push_back(key.parent);
      }
    }
    names = std::move(parents);
  }
  return definitions;
}

source_schema_snapshot introspect_source(mysql::session& source, const mysql::server_info& source_info,
                                         const selection& rules, bool has_binlog,
                                         const std::function<void()>& keep_alive) {
  source_schema_snapshot source_schema;
  if (has_binlog) source_schema.start = mysql::read_binlog_end_with_gtids(source, source_info);
  source_schema.listing = read_source_objects(source, rules, source_info.sql_dialect);
  std::vector<source_name> names;
  for (const auto& [name, is_view] : source_schema.listing.objects) {
    if (!is_view && rules.selects(name)) names.push_back(name);
  }
  source_schema.definitions = read_definitions_with_parents(
      source, std::move(names), source_info.sql_dialect, [&](const source_name&) { return !has_binlog; }, keep_alive);
  if (has_binlog) source_schema.high_watermark = mysql::read_binlog_end(source, source_info);
  return source_schema;
}

}  // namespace penstock
