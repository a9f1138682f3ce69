#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "schema/catalog/catalog_editor.hpp"

namespace penstock {

// The names of a table, its indexes and its sequences.
std::vector<std::string> list_relation_names(const target_table& table);

// The relation names in the target's schemas, including the effects of the operations planned so far. Tables, indexes,
// sequences and views share one namespace. Each schema is read once, so use one registry for each transaction.
class name_registry {
 public:
  explicit name_registry(const catalog_editor& editor) : editor_(editor) {}

  // Returns false if the schema exists already.
  bool add_schema(const std::string& schema);
  // Whether a relation or type of this name, which belongs to none of the task's tables, is a table.
  std::optional<bool> find_foreign_relation(const target_name& name);
  // The task's table that has this name, or an index or a sequence of this name.
  table_id find_owner(const target_name& name);
  // Whether an index or a sequence of `table` must avoid this name.
  bool is_taken(const target_name& name, table_id table);

  void reserve_names(const target_table_entry& table);
  void release_names(const target_table_entry& table);
  // For a relation that a planned operation drops or renames.
  void release_name(const target_name& name);
  // Reads the schema again on next use. With `replaced_table`, a user has replaced that table and its indexes.
  void refresh(const std::string& schema, const target_table* replaced_table = nullptr);

 private:
  struct schema_names {
    bool exists = false;
    catalog_lookups::relation_names foreign;
    std::map<std::string, table_id> owned;
    std::set<std::string> views;  // also those that are not created yet
  };

  schema_names& get_names(const std::string& schema);

  const catalog_editor& editor_;
  std::map<std::string, schema_names> schemas_;
  std::set<target_name> released_names_;
};

}  // namespace penstock
